"""One algorithm's steps on one model, as something that can be wound to any of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from banach.kernels.arrays import Floats
from banach.lab.scene import Method
from banach.lab.solved import SolvedMDP
from banach.models.policies import Rule

_POINTS = 64


@dataclass(frozen=True)
class Snapshot:
    """An algorithm after some step. Numbers are in the model's own sign."""

    values: Floats
    q: Floats
    policy: Rule
    basis: Floats
    """The values that a backup reads."""
    averaged: bool
    """Whether a backup takes the policy's mean of Q, and not the best."""
    details: dict[str, Any] = field(default_factory=dict)
    """What only this kind of algorithm has to show."""


class Track(ABC):
    title: ClassVar[str]
    unit: ClassVar[str]
    """What one of its steps is called."""
    settings: ClassVar[tuple[str, ...]] = ()
    """The fields of `Method` that it reads."""
    greedy: ClassVar[bool] = False
    """Whether its policy is just the best of its Q."""
    limit: int
    """The last step. A planner lowers it when it settles."""

    def __init__(self, solved: SolvedMDP, method: Method) -> None:
        self.solved, self.method = solved, method
        self.evaluates = "policy" in self.settings
        self.truth = solved.truth(method.policy if self.evaluates else None)
        self.step, self.settled = 0, False
        self.errors: dict[int, float] = {}

    @abstractmethod
    def seek(self, target: int, spacing: int, deadline: float) -> None:
        """Go to a step, noting the error at multiples of `spacing` at least.

        On new ground, stop short once `time.perf_counter` passes the deadline; but make progress.
        """

    @abstractmethod
    def snapshot(self) -> Snapshot: ...

    def curve(self, span: int) -> list[tuple[int, float]]:
        """The errors that are known up to a step, thinned to what a chart can show."""
        steps = range(0, span + 1, spacing_for(span))
        return [(step, self.errors[step]) for step in steps if step in self.errors]


def spacing_for(span: int) -> int:
    """A power of two, so that a longer chart's points are among a shorter one's."""
    return 1 << (span // _POINTS).bit_length()
