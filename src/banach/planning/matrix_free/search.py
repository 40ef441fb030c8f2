"""Modified policy iteration, in rounds of one certified pass and some sweeps of its policy."""

import math
from dataclasses import asdict, dataclass

import numpy as np

from banach.formats.archive.container import Record
from banach.kernels.arrays import Floats, Indices
from banach.planning.bellman.protocol import Span, Vector
from banach.planning.bounds.accuracy import Bounds
from banach.planning.result import Outcome, Result
from banach.planning.sweeps import rules
from banach.planning.sweeps.job import SLOW, Job, Stalled

DAMPED = 0.7
"""A partial step quiets the oscillations of a model that is periodic, or nearly so."""

PATIENCE = 1000
"""Sweeps without progress that are put up with, beyond those to cross the model."""

_MOST_FOLLOWED = 200


@dataclass
class Notes:
    """With the values, all that decides the rounds to come: a checkpoint holds just these."""

    passes: int = 0
    sweeps: int = 0
    """Passes included."""
    phase: int = 0
    """The driver's own."""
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
    plain: bool = False
    """Whether following policies has been given up."""


class Search:
    """After `bound`, the residuals `below` and `above` belong to `values` and `policy`."""

    def __init__(
        self, job: Job, discount: float, guess: Floats | None, held: Indices | None
    ) -> None:
        self.job, self.home, self.discount, self.fixed = job, job.home, discount, held is not None
        self.notes, n_states = Notes(), job.home.n_states
        self.patience = PATIENCE + 4 * job.home.breadth
        saved = job.saved()
        if saved is not None:
            guess, self.notes = saved.pop("values"), Notes(**saved["notes"])
            if saved["tolerance"] != job.accuracy.tolerance:
                self.notes.attempt = 0
                self.expect_afresh()
        self.values = job.zeros() if guess is None else self.home.put(guess)
        self.policy = self.home.put(np.zeros(n_states, np.uint32) if held is None else held.copy())
        self.below, self.above = job.zeros(), job.zeros()
        if saved is None:
            self.save(now=True)  # a file that cannot be written should fail before the work

    def save(self, now: bool = False) -> None:
        self.job.save(self._progress, now)

    def _progress(self) -> Record:
        values, tolerance = self.home.fetch(self.values), self.job.accuracy.tolerance
        return {"values": values, "notes": asdict(self.notes), "tolerance": tolerance}

    def bound(self) -> Span:
        """Begin a round. It changes neither the values nor the notes, so it can be repeated."""
        self.save()
        residuals = self.below, self.above
        return self.home.bound(
            self.values, self.policy, *residuals, self.discount, fixed=self.fixed
        )

    def measure(self, shift: float = 0.0) -> tuple[float, float, float]:
        """The least and the greatest size of `T v + shift`, and the noise in a residual."""
        arguments = self.policy, self.values, self.below, self.above, shift, 0.0
        least, top, noise = self.home.each(rules.measure, *arguments)
        return -least, max(top, 0.0), max(noise, 0.0)

    def move(self, stride: float = 1.0, shift: float = 0.0) -> None:
        """Towards `T v`."""
        self.home.each(rules.move, self.policy, self.values, self.below, self.above, stride, shift)
        self.notes.passes += 1
        self.notes.sweeps += 1

    def shift(self, shift: float) -> None:
        self.home.each(rules.move, self.policy, self.values, self.values, self.values, 0.0, shift)

    def follow(self, residual: float, goal: float, damped: bool = False) -> None:
        """Evaluate the policy: more finely, the faster that the rounds are converging."""
        notes, survey = self.notes, self.home.survey
        gained, notes.previous = residual / notes.previous, residual
        if notes.plain:
            return
        choices = 1 if self.fixed else survey.pairs / (self.home.n_states - survey.terminal)
        enough = max(goal / 2, residual * min(0.2, max(gained, 0.01)) * (choices > 1))
        damped |= notes.rate > 0.9 and notes.damped_rate < notes.rate
        widths = []
        for _ in range(min(_MOST_FOLLOWED, round(notes.passes * max(choices, 4)))):
            arguments = self.values, self.policy, self.below, self.discount
            widths.append(self.home.follow(*arguments, stride=DAMPED if damped else 1.0).width)
            self.values, self.below = self.below, self.values
            notes.sweeps += 1
            if not widths[-1] > enough or self.job.late():
                break
        if (half := len(widths) // 2) >= 4:  # the first half is led by what fades fast anyway
            rate = (widths[-1] / widths[-1 - half]) ** (1 / half)
            setattr(notes, "damped_rate" if damped else "rate", rate)

    def flag_the_ends(self) -> Vector:
        """0 in terminal states, and -1 in the others."""
        flags = self.job.zeros()
        self._bound_unpaid(flags)  # it shows which are terminal
        self.home.each(rules.doom, self.policy, flags, flags, flags, 0.0, 0.0)
        return flags

    def spread(self, flags: Vector) -> bool:
        """Give a 0 to each state that may step to one. Returns whether any state gained it."""
        self._bound_unpaid(flags)
        return self.home.each(rules.reach, self.policy, flags, self.below, self.above, 0, 0)[0] > 0

    def _bound_unpaid(self, flags: Vector) -> None:
        residuals = self.below, self.above
        self.home.bound(flags, self.policy, *residuals, 1.0, fixed=self.fixed, paid=False)

    def expect_afresh(self) -> None:
        self.notes.record, self.notes.record_at = math.inf, self.notes.sweeps

    def watch(self, residual: float, goal: float, sure: bool = False) -> None:
        """Report progress, and stop when there is none, unless convergence is `sure`."""
        notes, scale = self.notes, 1 / (1 - self.discount) if self.discount < 1 else 1.0
        self.job.budget.report_gap(residual * scale, goal * scale)
        if notes.sweeps > self.job.most_sweeps:
            raise Stalled(SLOW)
        if residual < 0.99 * notes.record:
            notes.record, notes.record_at = residual, notes.sweeps
        elif notes.sweeps - notes.record_at > self.patience:
            if notes.plain and not sure:
                raise Stalled(SLOW)
            notes.plain = True  # following policies can go round in circles
            self.expect_afresh()

    def answer(self, bounds: Bounds, outcome: Outcome) -> Result:
        passes, followed = self.notes.passes + 1, self.notes.sweeps - self.notes.passes
        method = f"sweeps: {passes:,} over all actions, and {followed:,} of a policy"
        if self.fixed:
            method = f"sweeps: {passes + followed:,} of the policy"
        return Result(bounds, self.home.fetch(self.policy), outcome, method)
