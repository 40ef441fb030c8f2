"""What a planner returns for a POMDP."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from banach.display import Displayed
from banach.kernels.arrays import Floats
from banach.models.numbers import read_only
from banach.models.objectives import Objective
from banach.models.pomdp.alpha import AlphaPolicy
from banach.models.pomdp.controller import Controller
from banach.models.pomdp.model import POMDP
from banach.planning.solution import Interval

if TYPE_CHECKING:
    import pandas as pd

NOUGHT = 1e-70
"""Bounds this near to 0 differ from it only by the allowance for underflow."""


@dataclass(frozen=True, eq=False, repr=False)
class BeliefSolution(Displayed):
    """Proven bounds at the start belief, and a policy. Numbers are in the model's own sign."""

    model: POMDP
    objective: Objective
    start: Interval
    """After `solve` it holds the optimum, and the policy does at least as well as its worse end.
    After `evaluate` it holds the value of the policy given."""
    policy: AlphaPolicy | Controller
    converged: bool
    """Whether the bounds are as tight as was asked."""
    method: str
    trace: Floats = field(kw_only=True)
    """The rows of `history`."""
    _loss: Callable[[], float] = field(kw_only=True)

    def __post_init__(self) -> None:
        read_only(self.trace)

    @property
    def gap(self) -> float:
        _, lower, upper = self.start
        return 0.0 if lower == upper else upper - lower  # both may be infinite

    @property
    def is_zero(self) -> bool:
        """Whether the value is 0, but for rounding."""
        return self.start.value == 0 and self.gap < NOUGHT

    @cached_property
    def loss(self) -> float:
        """From the start, the policy falls short of the optimum by no more than this."""
        return self._loss()

    @property
    def history(self) -> "pd.DataFrame":
        """The bounds at the start as the search went on: seconds, lower, upper."""
        import pandas as pd

        return pd.DataFrame(self.trace, columns=["seconds", "lower", "upper"], copy=True)

    def to_frame(self) -> "pd.DataFrame":
        """The policy as a table: its alpha vectors, or a controller's links."""
        return self.policy.to_frame()

    def __repr__(self) -> str:
        state = "" if self.converged else "NOT CONVERGED, "
        error = "" if self.is_zero else f" ± {self.gap / 2:.1e}"
        return (
            f"BeliefSolution({state}{self.objective}, start value {self.start.value:.7g}"
            f"{error}, {self.policy!r})"
        )
