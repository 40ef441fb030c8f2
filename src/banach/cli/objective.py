"""From flags to an objective."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

import banach
from banach.cli import options
from banach.errors import ModelError

if TYPE_CHECKING:
    from banach.models.objectives import Objective

_CHOICES = "--discount 0.95, --horizon 20, --total or --average"


@dataclass(frozen=True)
class ObjectiveFlags:
    """The flags that say what to optimise."""

    discount: options.Discount = None
    horizon: options.Horizon = None
    total: options.Total = False
    must_end: options.MustEnd = False
    average: options.Average = False

    def __post_init__(self) -> None:
        flags = {
            "--discount": self.discount is not None and self.horizon is None,
            "--horizon": self.horizon is not None,
            "--total": self.total,
            "--average": self.average,
        }
        if len(given := [flag for flag, present in flags.items() if present]) > 1:
            raise ModelError(f"{' and '.join(given)} are different objectives. Choose one.")
        if self.must_end and not self.total:
            raise ModelError("--must-end goes with --total.")
        self.named()  # a wrong number is refused before the model is loaded

    def named(self, discount: float = 1.0) -> "Objective | None":
        """The objective that the flags name, if any. `discount` is a horizon's default."""
        if self.horizon is not None:
            chosen = discount if self.discount is None else self.discount
            return banach.FiniteHorizon(self.horizon, chosen)
        if self.discount is not None:
            return banach.Discounted(self.discount)
        if self.total:
            return banach.Total(self.must_end)
        return banach.Average() if self.average else None

    def for_model(self, model: object) -> "Objective":
        """The model's own discount stands in for a missing `--discount`."""
        from banach.models.objectives import stated_objective

        own = getattr(model, "discount", None)
        objective: Objective | None = stated_objective(model, self.named(1 if own is None else own))
        if objective is None:
            raise ModelError(f"Say what to optimise, with one of {_CHOICES}.")
        return objective


@dataclass(frozen=True)
class LearnerObjectiveFlags(ObjectiveFlags):
    """The help leaves out --average, which is read only so that a learner can say why not."""

    average: Annotated[bool, Option("--average", hidden=True)] = False
