"""The finite horizon, by backward induction that keeps count of its rounding."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Floats, Indices
from banach.kernels.bounds.rounding import TINY, UNIT
from banach.kernels.bounds.stored import finish_stage
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import SIX_DIGITS, Accuracy, Bounds, bounds_around, carried_on
from banach.planning.budget import Budget, OutOfTime
from banach.planning.result import Outcome, Result, look_ahead
from banach.planning.schedule import Schedule

_WORTH_SKIPPING = 2_000_000  # entries; a shorter remainder is simply run
_STATEWISE_COST = 20  # of a stage with a bound for each state, in plain stages


class Stages(NamedTuple):
    horizon: int
    operator_at: Callable[[int], SparseOperator]
    """The choices open with so many steps left."""
    same_from: int
    """From this many steps left on, that is one operator."""
    final: Floats
    one_sign: bool
    """Whether no reward and no final value can cancel another."""


class _Stage(NamedTuple):
    """Values with some steps left, and what is known of their error."""

    steps: int
    values: Floats
    error: float = 0.0
    relative: float = 0.0
    least: float = 0.0
    greatest: float = 0.0
    """With `least`, bounds on the last step's change."""


def solve_horizon(stages: Stages, accuracy: Accuracy, budget: Budget) -> Result:
    answer, steps = _induct(stages, accuracy, budget)
    if answer.outcome == Outcome.OUT_OF_DIGITS and answer.bounds.widest < math.inf:
        try:
            if not accuracy.unreachable(answer.bounds):
                sharper = _induct_statewise(stages, accuracy, budget, at_rest=2 * steps)
                return sharper if sharper.outcome == Outcome.CONVERGED else answer
        except OutOfTime:
            return answer._replace(outcome=Outcome.OUT_OF_TIME)
    return answer


def _induct(stages: Stages, accuracy: Accuracy, budget: Budget) -> tuple[Result, int]:
    """One pass a stage, with one error bound for all states. Also says how many were run."""
    operator, horizon = stages.operator_at(1), stages.horizon
    schedule = Schedule(operator.dynamics.first_pair, horizon)
    choice = operator.best(operator.dynamics.rewards)[0]
    slots, zeros = np.empty_like(choice), np.zeros(operator.n_states)
    stage = before = _Stage(0, stages.final)
    next_try, outcome = stages.same_from, Outcome.OUT_OF_DIGITS
    while stage.steps < horizon and stage.error < math.inf:
        operator = stages.operator_at(stage.steps + 1)
        # Differences give the smaller absolute error; plain sums keep small values' own digits.
        anchors = zeros if accuracy.tolerance is None else stage.values
        before, stage = stage, _back_up(operator, stage, anchors, choice, slots)
        schedule.append(slots)
        left = horizon - stage.steps
        if stage.steps >= next_try and left * (operator.entries + 5000) > _WORTH_SKIPPING:
            next_try = stage.steps + 1 + stage.steps // 16
            if _settled(operator, stage, stages, accuracy):
                break
            if left > _STATEWISE_COST * stage.steps and _at_rest(before, stage):
                break  # a bound for each state will soon hold for good
        budget.report(stage.steps / horizon, math.inf)
        try:
            budget.check()
        except OutOfTime:
            outcome = Outcome.OUT_OF_TIME
            break

    bounds = _project(operator, stage, stages, horizon)
    if accuracy.excess(bounds) <= 1:
        outcome = Outcome.CONVERGED
    after = _project(operator, before if stage.steps == horizon else stage, stages, horizon - 1)
    return _answer(bounds, after, schedule, outcome), stage.steps


def _back_up(
    operator: SparseOperator, stage: _Stage, anchors: Floats, choice: Indices, slots: Indices
) -> _Stage:
    residuals, values = operator.residuals(stage.values, choice, anchors), np.empty_like(anchors)
    layout = operator.dynamics.first_pair, choice
    error, relative, *change = finish_stage(
        *layout, *residuals, anchors, stage.values, values, slots
    )
    grow = 1 + 4 * UNIT
    error = (operator.discount * stage.error + error) * grow
    relative = (stage.relative + relative + stage.relative * relative) * grow
    return _Stage(stage.steps + 1, values, error, relative, *change)


def future_weight(discount: float, steps: int) -> float:
    """`discount + discount**2 + ...` for so many terms."""
    if discount in (0, 1):
        return steps * discount
    return discount * -math.expm1(steps * math.log(discount)) / (1 - discount)


def _project(operator: SparseOperator, stage: _Stage, stages: Stages, horizon: int) -> Bounds:
    """Bounds with `horizon` steps left. No later change lies outside the range of the last."""
    radius = np.full(operator.n_states, stage.error)
    down = up = 0.0
    if stage.steps < min(horizon, stages.same_from):
        down, up = -math.inf, math.inf
    elif stage.steps < horizon:
        future = future_weight(operator.discount, horizon - stage.steps)
        down, up = carried_on(future, stage.least, stage.greatest)
    elif stages.one_sign and stage.relative < 1:
        lost = 8 * TINY * stage.steps * (stage.values != 0)
        np.minimum(radius, stage.relative * np.abs(stage.values) + lost, out=radius)
    return bounds_around(operator.dynamics.first_pair, stage.values, -radius, radius, down, up)


def _settled(operator: SparseOperator, stage: _Stage, stages: Stages, accuracy: Accuracy) -> bool:
    """Whether repeating the last rule for all the steps that are left is accurate enough, or
    already shows that the request cannot be met."""
    future = future_weight(operator.discount, stages.horizon - stage.steps)
    top = np.abs(stage.values).max() + future * max(-stage.least, stage.greatest)
    wanted = accuracy.tolerance or SIX_DIGITS * top
    if future * (stage.greatest - stage.least) > 2 * wanted and wanted > 8 * UNIT * top:
        return False
    bounds = _project(operator, stage, stages, stages.horizon)
    return accuracy.met(bounds) or accuracy.unreachable(bounds)


def _at_rest(before: _Stage, stage: _Stage) -> bool:
    return bool((np.abs(stage.values - before.values) <= 8 * UNIT * np.abs(stage.values)).all())


def _induct_statewise(stages: Stages, accuracy: Accuracy, budget: Budget, at_rest: int) -> Result:
    """Five passes a stage, for a lower and an upper bound and the absolute rewards collected."""
    first_pair = stages.operator_at(1).dynamics.first_pair
    schedule, zeros = Schedule(first_pair, stages.horizon), np.zeros_like(stages.final)
    lower = upper = stages.final
    collected = np.abs(stages.final)
    for steps in range(1, stages.horizon + 1):
        operator, before = stages.operator_at(steps), (lower, upper)
        highs = _q_bound(operator, upper, 1)
        choice, lower = operator.best(_q_bound(operator, lower, -1))
        upper = operator.best(highs)[1]
        sizes = operator.q(collected, operator.dynamics.sizes())[0]
        collected = operator.best(np.where(highs >= operator.per_pair(lower), sizes, 0.0))[1]
        schedule.append(np.where(operator.terminal, 0, choice - first_pair[:-1]))
        if steps > at_rest:  # only rounding still moves them, and it may go round in circles
            lower, upper = np.minimum(lower, before[0]), np.maximum(upper, before[1])
        # Bounds that map into themselves hold for every later stage.
        if steps >= stages.same_from and ((lower >= before[0]) & (upper <= before[1])).all():
            break
        budget.report(steps / stages.horizon, math.inf)
        budget.check()
    bounds = bounds_around(first_pair, zeros, lower, upper)
    after = bounds_around(first_pair, zeros, before[0].copy(), before[1].copy())
    met = accuracy.excess(bounds, collected) <= 1
    return _answer(bounds, after, schedule, Outcome.CONVERGED if met else Outcome.OUT_OF_DIGITS)


def _q_bound(operator: SparseOperator, values: Floats, side: int) -> Floats:
    """Each pair's Q rounded up (1) or down (-1): a plain sum or by differences, if tighter."""
    q, error = operator.q(values)
    plain = side * q + error
    advantages, error = operator.advantages(values)
    here, step = side * operator.per_pair(values), side * advantages + error
    moved = here + step
    enough = (np.abs(step) <= np.abs(here)) & (moved - here >= step)  # that difference is exact
    return side * np.minimum(plain, np.where(enough, moved, np.nextafter(moved, np.inf)))


def _answer(bounds: Bounds, after: Bounds, schedule: Schedule, outcome: Outcome) -> Result:
    """`after` bounds the values once the first decision is made."""
    method = "backward induction"
    if schedule.recorded < len(schedule):
        method += f" to step {schedule.recorded:,}, then the same rule"
    return Result(bounds, schedule, outcome, method, partial(look_ahead, bounds=after))
