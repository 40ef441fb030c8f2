"""The finite horizon, by backward induction in any home."""

import math
import zlib
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from banach.formats.archive.container import Record
from banach.kernels.arrays import Floats, Indices
from banach.kernels.bounds.rounding import LARGEST, UNIT
from banach.models.memory import require_memory
from banach.planning.bellman.protocol import Pay, Span, Vector
from banach.planning.bounds.accuracy import Bounds, carried_on
from banach.planning.horizon import future_weight
from banach.planning.result import OVERFLOW, ROUNDING, Outcome, Result, look_ahead
from banach.planning.sweeps import rules
from banach.planning.sweeps.job import SLOW, Finding, Job, around, suffice, unbounded

_BETWEEN_CHECKS = 1 << 26  # bytes of rules


class Course(NamedTuple):
    horizon: int
    discount: float
    final: Floats
    held: Callable[[int], Indices] | None = None
    """The rule to follow with so many steps left, if a policy is given."""
    same_from: int = 1
    """From this many steps left on, that is one rule."""


class Timetable(Sequence[Indices]):
    """`timetable[k - 1]` is the rule with k steps left. Each new rule is kept compressed."""

    def __init__(self, horizon: int, saved: Record | None = None) -> None:
        self._horizon, self._unchecked = horizon, 0
        self._firsts: list[int] = saved["firsts"].tolist() if saved else []
        self._packed: list[bytes] = []
        if saved and self._firsts:
            self._packed = [x.tobytes() for x in np.split(saved["packed"], saved["cuts"])]

    @property
    def recorded(self) -> int:
        """From this many steps left on, the last rule repeats."""
        return self._firsts[-1] + 1

    def note(self, stage: int, rule: Indices) -> None:
        shifted = rule + np.uint32(1)  # NONE wraps round to 0
        narrow = shifted.astype(np.min_scalar_type(shifted.max()))
        packed = bytes([narrow.itemsize]) + zlib.compress(narrow.data, level=1)
        if not self._packed or packed != self._packed[-1]:
            self._firsts.append(stage)
            self._packed.append(packed)
            self._unchecked += len(packed)
        if self._unchecked > _BETWEEN_CHECKS:  # how well rules compress is not known beforehand
            self._unchecked = 0
            require_memory(
                _BETWEEN_CHECKS + 56 * len(rule),  # and the bounds at the end
                f"Going on past step {stage + 1:,} of {self._horizon:,}, with a rule for each,",
                "Shorten the horizon, or use a discount.",
            )

    def record(self) -> Record:
        return {
            "firsts": np.array(self._firsts, np.int64),
            "cuts": np.cumsum([len(packed) for packed in self._packed[:-1]], dtype=np.int64),
            "packed": np.frombuffer(b"".join(self._packed), np.uint8),
        }

    def __len__(self) -> int:
        return self._horizon

    def __getitem__(self, stage: Any) -> Any:
        packed = self._packed[bisect_right(self._firsts, range(self._horizon)[stage]) - 1]
        narrow = np.frombuffer(zlib.decompress(packed[1:]), f"u{packed[0]}")
        return narrow.astype(np.uint32) - np.uint32(1)


@dataclass
class _Notes:
    steps: int = 0
    error: float = 0.0
    relative: float = 0.0
    statewise: bool = False


class _Induction:
    """First with one error bound for all states. If that is too wide, again with a lower and an
    upper sequence apart, and with the absolute rewards collected."""

    def __init__(self, job: Job, course: Course) -> None:
        self.job, self.home, self.course = job, job.home, course
        self.policy = self.home.put(np.zeros(self.home.n_states, np.uint32))
        self.below, self.above, self._holding = job.zeros(), job.zeros(), False
        survey = job.home.survey
        ends = course.final.min(), course.final.max(), survey.least, survey.greatest
        self.one_sign = not min(ends) < 0 < max(ends)
        if (saved := job.saved()) is None:
            self.restart(statewise=False)
            job.save(self.progress, now=True)
        else:
            self.notes, self.table = _Notes(**saved["notes"]), Timetable(course.horizon, saved)
            self.vectors: list[Vector] = list(map(self.home.put, saved["vectors"]))

    def restart(self, statewise: bool) -> None:
        final = self.course.final
        self.notes, self.table = _Notes(statewise=statewise), Timetable(self.course.horizon)
        arrays = [final.copy(), final.copy(), np.abs(final)] if statewise else [final.copy()]
        self.vectors = list(map(self.home.put, arrays))

    def progress(self) -> Record:
        vectors = list(map(self.home.fetch, self.vectors))
        return {"notes": asdict(self.notes), "vectors": vectors, **self.table.record()}

    def bound(self, values: Vector, anchored: bool = True) -> Span:
        _, discount, _, held, same_from = self.course
        if held is not None and (self.notes.steps < same_from or not self._holding):
            self.policy, self._holding = self.home.put(held(self.notes.steps + 1).copy()), True
        residuals = self.below, self.above
        return self.home.bound(
            values, self.policy, *residuals, discount, fixed=held is not None, anchored=anchored
        )

    def run(self) -> Finding:
        job, horizon = self.job, self.course.horizon
        while True:
            job.save(self.progress)
            notes = self.notes
            late, slow = job.late(), notes.steps > job.most_sweeps
            last = notes.steps == horizon - 1 or late or slow
            if last:
                job.save(self.progress, now=True)
            finding = (self._apart if notes.statewise else self._together)(last)
            if finding is None:
                job.budget.report(notes.steps / horizon, math.inf)
            elif finding.answer.outcome == Outcome.CONVERGED:
                return finding
            elif late:
                return finding._replace(answer=finding.answer._replace(outcome=Outcome.OUT_OF_TIME))
            elif slow or notes.statewise or finding.answer.bounds.widest == math.inf:
                return finding._replace(obstacle=SLOW if slow else finding.obstacle)
            else:
                finding = None
                self.restart(statewise=True)

    def _together(self, last: bool) -> Finding | None:
        """One stage. Gives bounds for the whole horizon if it is the `last`, or if they will do."""
        home, notes, (horizon, discount, *_, same_from) = self.home, self.notes, self.course
        (values,), accuracy = self.vectors, self.job.accuracy
        span, left = self.bound(values), horizon - notes.steps - 1
        self.table.note(notes.steps, home.fetch(self.policy))
        arguments = self.policy, values, self.below, self.above
        future = future_weight(discount, left)
        shift = future * (span.least / 2 + span.greatest / 2)
        smallest, top, noise = home.each(rules.measure, *arguments, shift, 0.0)
        steady = notes.steps + 1 >= same_from
        wanted = accuracy.tolerance or accuracy.relative * -smallest
        radius = future * span.width / 2 + notes.error + noise + 32 * UNIT * top
        at_rest = span.width <= 4 * noise and left > 20 * notes.steps
        last |= steady and (at_rest or (radius <= 0.9 * wanted and left > 100))
        before = self._spread(values, notes) if last and not left else None
        slip, relative, size = home.each(rules.next_stage, *arguments, 0.0, 0.0)
        grow = 1 + 4 * UNIT
        error = notes.error
        notes.error = (discount * error + slip) * grow
        notes.relative = (notes.relative + relative * (1 + notes.relative)) * grow
        notes.steps += 1
        if not size < LARGEST:
            nothing = unbounded(home.fetch(self.policy), home.fetch(values))
            return self._finding(nothing, nothing, False, OVERFLOW)
        if not last:
            return None
        span = span if steady else Span(-math.inf, math.inf)
        bounds = self._spread(values, notes, span, left)
        before = before or self._spread(values, notes, span, left - 1)
        return self._finding(bounds, before, suffice(bounds, accuracy))

    def _spread(
        self, vector: Vector, notes: _Notes, span: Span | None = None, left: int = 0
    ) -> Bounds:
        """Bounds, `left` steps on. No later change lies outside the range of the last."""
        values = self.home.fetch(vector)
        radius, down, up = np.full(len(values), notes.error), 0.0, 0.0
        if span is not None and left:
            down, up = carried_on(future_weight(self.course.discount, left), *span)
        elif self.one_sign and notes.relative < 1:
            np.minimum(radius, notes.relative * np.abs(values), out=radius)
        return around(self.home.fetch(self.policy), values, -radius, radius, down, up)

    def _apart(self, last: bool) -> Finding | None:
        home, notes, (horizon, discount, *_, same_from) = self.home, self.notes, self.course
        lower, upper, collected = self.vectors
        left, steady = horizon - notes.steps - 1, notes.steps + 1 >= same_from
        # Differences give the smaller absolute error; plain sums keep small values' own digits.
        anchored = self.job.accuracy.tolerance is not None
        after = [] if left else [home.fetch(lower).copy(), home.fetch(upper).copy()]
        moves = []
        for side, vector in ((1.0, upper), (-1.0, lower)):
            self.bound(vector, anchored)
            step = self.above if side > 0 else self.below
            move = home.each(rules.step_outward, self.policy, vector, step, step, side, anchored)[0]
            moves.append(side * (max(move, 0.0) if home.survey.terminal else move))
        self.table.note(notes.steps, policy := home.fetch(self.policy))
        home.follow(collected, self.policy, self.above, discount, pay=Pay.SIZES)
        self.vectors[2], self.above = self.above, collected
        notes.steps += 1
        if not last and not (steady and left > notes.steps and notes.steps.bit_count() == 1):
            return None

        def bounds_after(steps: int) -> Bounds:
            span = Span(moves[1], moves[0]) if steady else Span(-math.inf, math.inf)
            down, up = carried_on(future_weight(discount, steps), *span)
            ends = home.fetch(lower).copy(), home.fetch(upper).copy()
            return around(policy, np.zeros(len(policy)), *ends, down, up)

        bounds = bounds_after(left)
        met = suffice(bounds, self.job.accuracy, home.fetch(self.vectors[2]))
        # An action that ties may collect more than the one chosen. Plain sums lose so little of
        # that in a stage that a short horizon stays within the floor.
        lost = (2 * home.survey.outcomes / home.survey.pairs + 24) * UNIT * horizon
        met |= (
            not (anchored or left) and lost <= self.job.accuracy.floor and bounds.widest < math.inf
        )
        if not (met or last):
            return None
        if left:
            return self._finding(bounds, bounds_after(left - 1), met)
        return self._finding(bounds, around(policy, np.zeros(len(policy)), after[0], after[1]), met)

    def _finding(self, bounds: Bounds, after: Bounds, met: bool, why: str = ROUNDING) -> Finding:
        method = "backward induction by sweeps"
        if self.notes.steps < self.course.horizon:
            method += f" to step {self.notes.steps:,}, then the same rule"
        outcome = Outcome.CONVERGED if met else Outcome.OUT_OF_DIGITS
        answer = Result(bounds, self.table, outcome, method, lambda x: look_ahead(x, after))
        return Finding(answer, "" if met else why, lambda: after)


def sweep_horizon(job: Job, course: Course) -> Finding:
    return _Induction(job, course).run()
