"""The average reward, by sweeps, where all states have one optimal gain."""

from functools import cache, partial

import numpy as np

from banach.kernels.arrays import Floats, Indices
from banach.kernels.bounds.rounding import LARGEST
from banach.planning.bellman.protocol import Home, Pay, Span
from banach.planning.bounds.accuracy import UNDERFLOW, Bounds
from banach.planning.budget import OutOfTime
from banach.planning.matrix_free.search import DAMPED, Search
from banach.planning.result import OVERFLOW, ROUNDING, Outcome, look_ahead
from banach.planning.sweeps import rules
from banach.planning.sweeps.job import SLOW, Finding, Job, Stalled, around

_GAINS = (
    "the states may differ in their best gain, or mix very slowly, and sweeps can certify only "
    "one gain for all"
)


def sweep_average(job: Job, held: Indices | None = None) -> Finding:
    """With `held`, the gain of that policy."""
    search = Search(job, 1.0, None, held)
    outcome, obstacle, ends = Outcome.CONVERGED, "", _can_end(search)
    try:
        while (goal := _goal(search, span := _bound(search, ends))) is not None:
            job.check()
            search.watch(span.width, goal)
            drift = 0.0 if ends else span.least / 2 + span.greatest / 2
            before = search.notes.sweeps
            search.move(DAMPED)
            search.follow(span.width, goal, damped=True)
            search.shift(-DAMPED * drift * (search.notes.sweeps - before))
    except OutOfTime:
        outcome = Outcome.OUT_OF_TIME
    except Stalled as stall:
        outcome, obstacle = Outcome.OUT_OF_DIGITS, _GAINS if str(stall) == SLOW else str(stall)
    search.save(now=True)
    span = Span(-np.inf, np.inf) if obstacle == OVERFLOW else span
    return _finding(search, span, outcome)._replace(obstacle=obstacle)


def certify_average(job: Job, bias: Floats) -> Finding:
    search = Search(job, 1.0, bias, None)
    finding = _finding(search, _bound(search, _can_end(search)), Outcome.OUT_OF_DIGITS)
    met = job.accuracy.met(finding.answer.bounds)
    outcome = Outcome.CONVERGED if met else Outcome.OUT_OF_DIGITS
    method = "one Bellman backup of the bias given"
    return finding._replace(answer=finding.answer._replace(outcome=outcome, method=method))


def _can_end(search: Search) -> bool:
    return bool(search.home.survey.terminal) and search.spread(search.flag_the_ends())


def _bound(search: Search, ends: bool) -> Span:
    """Terminal states that nothing leads to, such as a grid's unused corners, do not count."""
    span = search.bound()
    if ends or not search.home.survey.terminal:
        return span
    arguments = search.policy, search.values, search.below, search.above, 0.0, 0.0
    least, greatest, _ = search.home.each(rules.extremes, *arguments)
    return Span(-least, greatest)


def _goal(search: Search, span: Span) -> float | None:
    """The range of residuals that would be narrow enough; None if this one is."""
    accuracy, (_, top, noise) = search.job.accuracy, search.measure()
    if not top < LARGEST:
        raise Stalled(OVERFLOW)
    gain = abs(span.least / 2 + span.greatest / 2)
    wanted = accuracy.tolerance or max(accuracy.relative * gain, UNDERFLOW)
    if not accuracy.tolerance and wanted < span.width <= max(1e-9 * top, 4 * noise):
        arguments = search.job.zeros(), search.policy, search.job.zeros(), 1.0
        wanted = max(
            wanted, accuracy.floor * search.home.follow(*arguments, pay=Pay.SIZES).greatest
        )
    if span.width / 2 + 1e-14 * gain <= 0.99 * wanted:
        return None
    if span.width <= 2 * noise and search.notes.sweeps > search.notes.record_at + 50:
        raise Stalled(ROUNDING)
    return 2 * wanted


def _finding(search: Search, span: Span, outcome: Outcome) -> Finding:
    """Odoni's bounds."""
    home = search.home
    policy, relative = home.fetch(search.policy), home.fetch(search.values)
    search.below = search.above = None
    below, above = np.zeros(home.n_states), np.zeros(home.n_states)
    bounds = around(policy, np.zeros(home.n_states), below, above, *span)
    gain, doubt = span.least / 2 + span.greatest / 2, bounds.widest
    bias = cache(partial(_bias, home, policy, relative, 1000 + 4 * search.notes.sweeps))

    def onward() -> Bounds:
        """Q is one step, less the gain, on to the bias."""
        values = bias() - (gain if doubt < np.inf else 0.0)
        return Bounds(values, values - doubt, values + doubt, doubt, np.inf)

    answer = search.answer(bounds, outcome)._replace(
        bias=bias, look_ahead=lambda operator: look_ahead(operator, onward())
    )
    return Finding(answer, "", onward)


def _bias(home: Home, choices: Indices, relative: Floats, most_sweeps: int) -> Floats:
    """Relative values, less their own long-run mean under the policy."""
    mean, spare, policy = home.put(relative.copy()), home.put(relative.copy()), home.put(choices)
    enough = 1e-11 * np.ptp(relative)
    for _ in range(most_sweeps):
        change = home.follow(mean, policy, spare, 1.0, stride=DAMPED, pay=Pay.NOTHING)
        mean, spare = spare, mean
        if not max(-change.least, change.greatest) > enough:
            break
    bias: Floats = relative - home.fetch(mean)
    return bias
