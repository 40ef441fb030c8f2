"""The finite horizon, by backward induction on any `BellmanOperator`.

It runs first with one error bound for all states. If that is too wide, it runs again, with a lower
and an upper sequence apart. Either stops early once it can bound the stages that are left.
"""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from banach.formats.archive.container import Record
from banach.kernels.arrays import EPSILON, Floats, Mask
from banach.kernels.bellman.elementwise import choose_anchor, greater
from banach.kernels.bounds.elementwise import next_stage, step_outward
from banach.kernels.bounds.stored import run_stages
from banach.linalg.krylov import largest
from banach.models.computed.checking import ModelStats
from banach.models.policies import Rule
from banach.models.policies.stage_rules import StageRules
from banach.planning.arguments import final_values
from banach.planning.bellman.protocol import SIZES, BellmanOperator, Iterate, Span, Summary, Vector
from banach.planning.bellman.select import by_stage
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.horizon import UNKNOWN, Stage
from banach.planning.bounds.intervals import Bounds, around
from banach.planning.request import Request
from banach.planning.result import OVERFLOW, SLOW, Outcome, Result

_WORTH_SKIPPING = 2_000_000  # outcomes; a shorter remainder is simply run
_STAGE_OVERHEAD = 5000  # the outcomes that the calls of one stage are worth
_TWO_SEQUENCES_COST = 20  # of one of their stages, in plain stages
_TRIES_PER_DOUBLING = 16
_SMALL, _LONG, _MOST_AT_ONCE = 50_000, 32, 1 << 15  # outcomes, stages and choices, in `run_ahead`
_KEPT_STATES = 1 << 24  # with more, the first bounds make room for the second run

OperatorFor = Callable[[Rule | None], BellmanOperator]


def solve_horizon(request: Request, operator_for: OperatorFor | None = None) -> Result:
    operator_for = operator_for or request.operator
    operator_at = by_stage(request.policy, operator_for)
    stats = (operator_at(1) if request.policy is None else operator_for(None)).stats
    saved, first = request.checkpoint.load(), None
    if saved is None or not saved["notes"]["statewise"]:
        induction = _OneRadius(request, operator_at, stats, saved)
        first = induction.run()
        hopeless = first.obstacle or request.accuracy.unreachable(first.bounds)
        if first.outcome != Outcome.STALLED or hopeless:
            return first
        # By then only rounding will still move the bounds, and it may go round in circles.
        saved = {"notes": {"widen_from": 2 * induction.stage.steps}}
        del induction
        first = first if len(request.model.states) <= _KEPT_STATES else None
    second = _TwoSequences(request, operator_at, stats, saved).run()
    if (
        first is None
        or second.bounds.widest <= first.bounds.widest
        or second.outcome == Outcome.CONVERGED
    ):
        return second
    return first._replace(outcome=second.outcome, obstacle=second.obstacle)


class _Induction(ABC):
    """The loop over the stages, with their rules and checkpoints."""

    def __init__(
        self,
        request: Request,
        operator_at: Callable[[int], BellmanOperator],
        stats: ModelStats,
        saved: Record | None,
    ) -> None:
        assert request.objective.horizon is not None
        self.request, self.operator_at, self.stats = request, operator_at, stats
        self.horizon, self.discount = request.objective.horizon, request.objective.discount
        self._last_try = self.horizon - _WORTH_SKIPPING / (stats.outcomes + _STAGE_OVERHEAD)
        self.same_from = getattr(request.policy, "same_from", 1)
        self.final = final_values(request.model, request.objective)
        ends = self.final.min(), self.final.max(), stats.least, stats.greatest
        self.one_sign = not min(ends) < 0 < max(ends)
        self.operator = operator_at(1)
        self.vectors = self.operator.vectors
        self.rules = StageRules(self.horizon, len(request.model.actions))
        notes = saved["notes"] if saved else {}
        self.stage = Stage(**{name: notes[name] for name in Stage._fields if name in notes})
        self.widen_from = notes.get("widen_from", self.horizon)
        self._resumed = bool(saved and "vectors" in saved)
        if saved and self._resumed:
            _restore(self.rules, saved)
        arrays = saved["vectors"] if saved and self._resumed else self.first_arrays()
        self.iterate = Iterate.of(self.vectors, arrays[0])
        self.sequences = [self.iterate.values, *map(self.vectors.put, arrays[1:])]
        self.anchors = self.vectors.put(np.zeros(len(self.final)))

    @abstractmethod
    def first_arrays(self) -> list[Floats]:
        """The sequences with no step left."""

    @abstractmethod
    def step(self) -> Stage:
        """Back up the sequences."""

    @abstractmethod
    def bounds(self, arrays: list[Floats], stage: Stage, horizon: int) -> Bounds:
        """With `horizon` steps left, from the sequences at an earlier stage or at that one."""

    @abstractmethod
    def can_stop(self, before: list[Floats]) -> bool:
        """Whether later stages would gain nothing."""

    def excess(self, bounds: Bounds) -> float:
        return self.request.accuracy.excess(bounds)

    def run_ahead(self, count: int) -> None:  # noqa: B027
        """Take up to so many stages at once, if that is quicker. None of them tries to stop."""

    def run(self) -> Result:
        request, checkpoint = self.request, self.request.checkpoint
        checkpoint.save(self._progress, now=not self._resumed)
        while True:
            earlier, steps = self.stage, self.stage.steps + 1
            self.operator = self.operator_at(steps)
            trying = steps == self._next_try(earlier.steps)
            before = [array.copy() for array in self.arrays()] if trying else []
            self.stage = self.step()
            if request.policy is None:
                self.rules.append(earlier.steps, self.vectors.fetch(self.iterate.policy))
            if not self.stage.error < math.inf:
                return self._result(Outcome.STALLED, before, earlier)._replace(obstacle=OVERFLOW)
            if trying and (steps == self.horizon or self.can_stop(before)):
                # From before the last stage, so that the same solve can give the same result.
                checkpoint.save(partial(self._progress, before, earlier), now=True)
                return self._result(Outcome.STALLED, before, earlier)
            request.budget.report(steps / self.horizon, math.inf)
            late = request.budget.spent()
            checkpoint.save(self._progress, now=late)
            if late:
                return self._result(Outcome.STOPPED, before, earlier)
            if steps > request.patience:
                return self._result(Outcome.STALLED, before, earlier)._replace(obstacle=SLOW)
            room = _MOST_AT_ONCE // len(self.final)
            self.run_ahead(min(self._next_try(steps) - steps - 1, steps, room))

    def _next_try(self, steps: int) -> int:
        """The next stage that may be the last. A try costs a few passes, so they grow rarer."""
        steps = max(steps + 1, self.same_from)
        steps += -steps % (1 << max(steps.bit_length() - _TRIES_PER_DOUBLING.bit_length(), 0))
        return steps if steps < self._last_try else self.horizon

    def change(self, least: float, greatest: float) -> Span:
        """That of the step being taken, from the range over the states that are not terminal."""
        if self.stage.steps + 1 < self.same_from:
            return UNKNOWN
        if self.stats.terminal:
            return Span(min(least, 0.0), max(greatest, 0.0))
        return Span(least, greatest)

    def arrays(self) -> list[Floats]:
        return list(map(self.vectors.fetch, self.sequences))

    def _progress(self, arrays: list[Floats] | None = None, stage: Stage | None = None) -> Record:
        steps, error, relative, _ = stage or self.stage
        notes = {"steps": steps, "error": error, "relative": relative}
        notes |= {"statewise": len(self.sequences) > 1, "widen_from": self.widen_from}
        return {"notes": notes, "vectors": arrays or self.arrays(), "rules": self.rules.record()}

    def _result(self, short: Outcome, before: list[Floats], earlier: Stage) -> Result:
        arrays, stage, horizon = self.arrays(), self.stage, self.horizon
        bounds, method = self.bounds(arrays, stage, horizon), "backward induction"
        if stage.steps < horizon:
            before, earlier = arrays, stage
            method += f" to step {stage.steps:,}, then the same rule"
        outcome = Outcome.CONVERGED if self.excess(bounds) <= 1 else short
        after, decode = self.bounds(before, earlier, horizon - 1), self.operator.decode
        return Result(bounds, self.rules, outcome, method, after=after, decode=decode)

    def ended(self, horizon: int) -> Mask:
        """With them, the states that get no value, and so must not count against the accuracy."""
        ended = self.iterate.ended(self.vectors)
        unspecified = getattr(self.request.policy, "unspecified", None)
        return ended if unspecified is None or horizon < self.horizon else ended | unspecified


class _OneRadius(_Induction):
    """One pass a stage."""

    def first_arrays(self) -> list[Floats]:
        return [self.final]

    @cached_property
    def _backup(self) -> Iterate:
        """Differences give the smaller absolute error; plain sums keep small values' own digits."""
        plain = self.request.accuracy.tolerance is None
        return self.iterate.at(self.iterate.values, self.anchors if plain else None)

    def step(self) -> Stage:
        values, anchors, policy, below, above = self._backup
        self.operator.residual_bounds(self._backup)
        report = self.vectors.map(next_stage, policy, (values, below, above), anchors is values, 0)
        return self.stage.next(report, self.discount, self.change(report.least, report.greatest))

    def run_ahead(self, count: int) -> None:
        """In a small model, the calls from Python would cost more than the stages."""
        operator, iterate = self.operator, self._backup
        if not (count and self.horizon >= _LONG and self.stage.steps >= self.same_from):
            return
        if not (isinstance(operator, SparseOperator) and operator.entries <= _SMALL):
            return
        rules, reports = np.empty((count, len(self.final)), np.uint32), np.empty((count, 2))
        model, anchored = operator.kernel_arguments(), float(iterate.anchors is iterate.values)
        run_stages(model, tuple(iterate), anchored, rules, reports)
        for rule, errors in zip(rules, reports.tolist(), strict=True):
            if self.request.policy is None:
                self.rules.append(self.stage.steps, rule)
            # The stage that follows finds its own change, before any is used.
            self.stage = self.stage.next(Summary(*UNKNOWN, *errors), self.discount, UNKNOWN)

    def bounds(self, arrays: list[Floats], stage: Stage, horizon: int) -> Bounds:
        rest = stage.rest(self.discount, horizon)
        return stage.bounds(self.ended(horizon), arrays[0], rest, self.one_sign)

    def can_stop(self, before: list[Floats]) -> bool:
        [values], stage, accuracy = self.arrays(), self.stage, self.request.accuracy
        rest = stage.rest(self.discount, self.horizon)
        top = largest(values) + max(-rest.least, rest.greatest)
        wanted = accuracy.tolerance or accuracy.relative * top
        if not (rest.width > 2 * wanted and wanted > 8 * EPSILON * top):
            bounds = self.bounds([values], stage, self.horizon)
            if accuracy.met(bounds) or accuracy.unreachable(bounds):
                return True
        # Once the values are at rest, two sequences will soon hold for good.
        return self.horizon - stage.steps > _TWO_SEQUENCES_COST * stage.steps and bool(
            (np.abs(values - before[0]) <= 8 * EPSILON * np.abs(values)).all()
        )


class _TwoSequences(_Induction):
    """A lower and an upper bound for each state, and the absolute rewards collected from it."""

    def first_arrays(self) -> list[Floats]:
        return [self.final, self.final.copy(), np.abs(self.final)]

    @cached_property
    def _spare(self) -> Vector:
        return self.vectors.put(np.zeros(len(self.final)))

    def step(self) -> Stage:
        lower, upper, collected = self.sequences
        iterate, sizes = self.iterate, self.iterate.at(collected)
        # The floor of the accuracy follows the actions behind either bound.
        rise = self._back_up(upper, optimistic=True)
        self.operator.apply_policy(sizes, self._spare, 1.0, SIZES)
        fall = self._back_up(lower, optimistic=False)
        self.operator.apply_policy(sizes, iterate.below, 1.0, SIZES)
        self.vectors.map(greater, iterate.policy, (collected, iterate.below, self._spare), 0, 0)
        return Stage(self.stage.steps + 1, change=self.change(fall.least, rise.greatest))

    def _back_up(self, bound: Vector, optimistic: bool) -> Span:
        iterate, anchors, apply = self.iterate.at(bound), self.anchors, self.vectors.map
        residual, side = (iterate.above, 1) if optimistic else (iterate.below, -1)
        self.operator.residual_bounds(iterate, optimistic=optimistic)
        if apply(choose_anchor, iterate.policy, (anchors, bound, residual), 0, 0).error:
            self.operator.residual_bounds(iterate.at(bound, anchors), optimistic=optimistic)
        widen = self.stage.steps >= self.widen_from
        return Span(
            *apply(step_outward, iterate.policy, (bound, anchors, residual), side, widen)[:2]
        )

    def bounds(self, arrays: list[Floats], stage: Stage, horizon: int) -> Bounds:
        ends, rest = (arrays[0].copy(), arrays[1].copy()), stage.rest(self.discount, horizon)
        return around(self.ended(horizon), np.zeros(len(self.final)), *ends, *rest)

    def excess(self, bounds: Bounds) -> float:
        return self.request.accuracy.excess(bounds, self.vectors.fetch(self.sequences[2]))

    def can_stop(self, before: list[Floats]) -> bool:
        change = self.stage.change
        if change.least >= 0 >= change.greatest:  # they map into themselves
            return True
        return self.excess(self.bounds(self.arrays(), self.stage, self.horizon)) <= 1


def _restore(rules: StageRules, saved: Record) -> None:
    if "rules" in saved:
        rules.restore(saved["rules"])
        return
    # The first release compressed each rule apart, after its item size, and with 1 added.
    for stage, packed in zip(
        saved["firsts"], np.split(saved["packed"], saved["cuts"]), strict=False
    ):
        codes = np.frombuffer(zlib.decompress(packed[1:].tobytes()), f"u{packed[0]}")
        rules.append(int(stage), codes.astype(np.uint32) - np.uint32(1))
