"""Modified policy iteration, in rounds of one certified pass and some sweeps of its policy."""

import math
from dataclasses import asdict, dataclass

import numpy as np

from banach.formats.archive.container import Record
from banach.kernels.arrays import Floats
from banach.kernels.bellman import elementwise
from banach.kernels.bounds.rounding import LARGEST
from banach.planning.bellman.protocol import (
    REWARDS,
    BellmanOperator,
    Elementwise,
    Iterate,
    Span,
    Summary,
    Vector,
)
from banach.planning.bounds.intervals import Bounds
from banach.planning.budget import OutOfTime
from banach.planning.request import Request
from banach.planning.result import OVERFLOW, SLOW, Outcome, Result, Stalled

DAMPED = 0.7
"""A partial step quiets the oscillations of a model that is periodic, or nearly so."""

SPARING = 0.99
"""The share of the accuracy that a search aims at. The rest is for the certificate's rounding."""

NOISES = 4
"""A residual within so many times its own rounding will fall no further."""

PATIENCE = 1000
"""Sweeps without progress that are put up with, beyond those to cross the model."""

_MOST_SWEEPS = 200  # of one policy
_LEAST_SHARE, _MOST_SHARE = 0.01, 0.2  # of a round's residual, that its sweeps may leave
_RECORD = 0.99  # of the least residual so far, below which it counts as progress
_SLOW_RATE = 0.9  # above which partial steps are tried


@dataclass
class Notes:
    """With the values, all that decides the rounds to come: a checkpoint holds just these."""

    passes: int = 0
    sweeps: int = 0
    """Passes included."""
    phase: int = 0
    """The solver's own."""
    attempt: int = 0
    """At bounds for each state."""
    previous: float = math.inf
    """The residual of the round before."""
    record: float = math.inf
    record_at: int = 0
    """The least residual so far, and the sweep that reached it."""
    rate: float = 0.0
    damped_rate: float = 0.0
    """By how much a sweep of a policy last shrank its residual, with a whole and a partial step."""
    first_width: float = math.inf
    """Under `Average`: the range of the first residuals, which are the best rewards."""
    plain: bool = False
    """Whether it has fallen back on value iteration."""


class ModifiedPolicyIteration:
    """After `bound`, the iterate's policy and residuals belong to its values."""

    def __init__(self, request: Request, operator: BellmanOperator | None = None) -> None:
        self.request, self.accuracy, self.budget = request, request.accuracy, request.budget
        self.operator = operator = operator or request.operator(request.rule)
        self.vectors, self.stats = operator.vectors, operator.stats
        self.patience = PATIENCE + 4 * operator.diameter
        self.choices = self.stats.pairs / (operator.n_states - self.stats.terminal)
        """The mean number of actions in a state."""
        self.notes, values = Notes(), request.values
        if (saved := request.checkpoint.load()) is not None:
            values, self.notes = saved.pop("values"), Notes(**saved["notes"])
            if saved["tolerance"] != request.accuracy.tolerance:
                self.notes.attempt = 0
                self.expect_afresh()
        values = np.zeros(operator.n_states) if values is None else values
        self.iterate = Iterate.of(self.vectors, values)
        if saved is None:
            self.save(now=True)  # a file that cannot be written should fail before the work

    def save(self, now: bool = False) -> None:
        self.request.checkpoint.save(self._progress, now)

    def _progress(self) -> Record:
        notes, tolerance = asdict(self.notes), self.accuracy.tolerance
        return {"values": self.values(), "notes": notes, "tolerance": tolerance}

    def values(self) -> Floats:
        return self.vectors.fetch(self.iterate.values)

    def zeros(self) -> Vector:
        return self.vectors.put(np.zeros(self.operator.n_states))

    def map(self, function: Elementwise, a: float = 0, b: float = 0, on: Vector = None) -> Summary:
        """Over the values, or another vector, and the residuals."""
        values, _, policy, below, above = self.iterate
        return self.vectors.map(
            function, policy, (values if on is None else on, below, above), a, b
        )

    def bound(self) -> Span:
        """Begin a round. It changes neither the values nor the notes, so it can be repeated."""
        self.save()
        return self.operator.residual_bounds(self.iterate)

    def measure(self, shift: float = 0.0) -> tuple[float, float, float]:
        """The least and the greatest size of `T v + shift`, and the noise in a residual."""
        smallest, top, noise, _ = self.map(elementwise.measure, shift)
        if not top < LARGEST:
            raise Stalled(OVERFLOW)
        return smallest, max(top, 0.0), noise

    def move(self, stride: float = 1.0, shift: float = 0.0) -> None:
        """Towards `T v`."""
        self.map(elementwise.move, stride, shift)
        self.notes.passes += 1
        self.notes.sweeps += 1

    def shift(self, shift: float) -> None:
        values = self.iterate.values
        self.vectors.map(elementwise.move, self.iterate.policy, (values,) * 3, 0, shift)

    def follow(self, residual: float, goal: float, damped: bool = False) -> None:
        """Evaluate the policy: more finely, the faster that the rounds are converging."""
        notes = self.notes
        gained, notes.previous = residual / notes.previous, residual
        if notes.plain:
            return
        share = min(_MOST_SHARE, max(gained, _LEAST_SHARE)) if self.choices > 1 else 0.0
        damped |= notes.rate > _SLOW_RATE and notes.damped_rate < notes.rate
        enough, stride, widths = max(goal / 2, residual * share), DAMPED if damped else 1.0, []
        for _ in range(min(_MOST_SWEEPS, round(notes.passes * max(self.choices, 4)))):
            values, _, policy, out, above = self.iterate
            widths.append(self.operator.apply_policy(self.iterate, out, stride, REWARDS).width)
            self.iterate = Iterate(out, out, policy, values, above)
            notes.sweeps += 1
            if not widths[-1] > enough or self.budget.spent():
                break
        if (half := len(widths) // 2) >= 4:  # the first half is led by what fades fast anyway
            rate = (widths[-1] / widths[-1 - half]) ** (1 / half)
            setattr(notes, "damped_rate" if damped else "rate", rate)

    def expect_afresh(self) -> None:
        self.notes.record, self.notes.record_at = math.inf, self.notes.sweeps

    def watch(self, residual: float, goal: float, sure: bool = False) -> None:
        """Report progress. Stop when time is up, or there is none and convergence is not `sure`."""
        notes, steps = self.notes, 1 / (1 - self.operator.discount or 1)
        self.budget.check()
        self.budget.report_gap(residual * steps, goal * steps)
        if notes.sweeps > self.request.patience:
            raise Stalled(SLOW)
        if residual < _RECORD * notes.record:
            notes.record, notes.record_at = residual, notes.sweeps
        elif notes.sweeps - notes.record_at > self.patience:
            if notes.plain and not sure:
                raise Stalled(SLOW)
            notes.plain = True  # following policies can go round in circles
            self.expect_afresh()

    def result(self, bounds: Bounds, stop: OutOfTime | Stalled | None = None) -> Result:
        passes, followed = self.notes.passes + 1, self.notes.sweeps - self.notes.passes
        method = f"sweeps: {passes:,} over all actions, and {followed:,} of a policy"
        if self.request.policy is not None:
            method = f"sweeps: {passes + followed:,} of the policy"
        outcome = Outcome.CONVERGED if stop is None else stop.outcome
        policy, decode = self.vectors.fetch(self.iterate.policy), self.operator.decode
        return Result(bounds, policy, outcome, method, str(stop or ""), decode=decode)
