"""From flags to an objective."""

from typing import TYPE_CHECKING

from banach.errors import ModelError

if TYPE_CHECKING:
    from banach.models.objectives import Objective

_CHOICES = "--discount 0.95, --horizon 20, --total or --average"


def flagged_objective(
    discount: float | None, horizon: int | None, total: bool, must_end: bool, average: bool
) -> "Objective | None":
    """The one objective that the flags name, if they name any."""
    from banach.models.objectives import Average, Discounted, FiniteHorizon, Total

    flags = {
        "--discount": discount is not None and horizon is None,
        "--horizon": horizon is not None,
        "--total": total,
        "--average": average,
    }
    given = [flag for flag, present in flags.items() if present]
    if len(given) > 1:
        raise ModelError(f"{' and '.join(given)} are different objectives. Choose one.")
    if must_end and not total:
        raise ModelError("--must-end goes with --total.")
    if horizon is not None:
        return FiniteHorizon(horizon, 1.0 if discount is None else discount)
    if discount is not None:
        return Discounted(discount)
    if total:
        return Total(must_end)
    return Average() if average else None


def objective_for(
    model: object, flagged: "Objective | None", discount: float | None = None
) -> "Objective":
    """What the flags named. The model's own discount stands in for a missing `--discount`."""
    from banach.models.objectives import FiniteHorizon, stated_objective

    own = getattr(model, "discount", None)
    if isinstance(flagged, FiniteHorizon) and discount is None and own is not None:
        return FiniteHorizon(flagged.horizon, own)
    objective: Objective | None = stated_objective(model, flagged)
    if objective is None:
        raise ModelError(f"Say what to optimise, with one of {_CHOICES}.")
    return objective
