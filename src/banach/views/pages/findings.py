"""What a report says beyond the answer: close calls, time spent, and the user's own policy."""

import math
from typing import NamedTuple

import numpy as np

from banach.analysis.chains.shares import Visits, visits
from banach.errors import NotConverged
from banach.kernels.arrays import Floats, Mask
from banach.lazy import pd
from banach.models.labels import Labels
from banach.planning.beliefs.solution import BeliefSolution
from banach.planning.solution import Solution
from banach.views.pages.tables import Table
from banach.views.palette import Colour, action_key
from banach.views.sheets import actions_of, rule_of
from banach.views.solution import action_in_words, state_columns
from banach.views.text import (
    DIGITS,
    counted,
    lower_bound,
    number,
    percent,
    rough,
    shortened,
    upper_bound,
)
from banach.views.variables import Codes
from banach.views.words import visits_in_words

Solved = Solution | BeliefSolution

LISTED = 10
_FEW_STATES, _MOST_TIES, _USUAL = 100, 4, 0.999


def visits_of(solution: Solution) -> Visits | None:
    """None if float64 cannot find them, which need not hold back the rest of a report."""
    try:
        return visits(solution.model, solution.policy, solution.objective)
    except NotConverged:
        return None


class CloseCalls(NamedTuple):
    words: str
    table: Table | None
    states: Codes


def close_calls(solution: Solution, frame: "pd.DataFrame", shares: Floats | None) -> CloseCalls:
    """The smallest margins. In a large model, only where the process spends 99.9% of its time."""
    margins, tied = frame["margin"].to_numpy(), frame["tied"].to_numpy()
    open_ = frame["second_best"].notna().to_numpy()
    if not open_.any():
        return CloseCalls("No state offers a choice of actions.", None, np.empty(0, np.int64))
    candidates, scope = np.flatnonzero(open_), ""
    if shares is not None:
        candidates = candidates[np.argsort(-shares[candidates], kind="stable")]
        covered = shares[candidates].cumsum()
        if len(candidates) > _FEW_STATES and covered[-1] > 0:
            candidates = candidates[: max(LISTED, covered.searchsorted(_USUAL * covered[-1]) + 1)]
            scope = " States that the process hardly ever visits are left out."
    ties, rest = candidates[tied[candidates]], candidates[~tied[candidates]]
    ties = ties[: max(_MOST_TIES, LISTED - len(rest))]
    states = np.append(ties, rest[np.argsort(margins[rest], kind="stable")])[:LISTED]

    words = "The margin is what it would cost to take the second-best action once."
    if solution.objective.horizon:
        words += " Margins are for the first decision."
    if count := int(tied.sum()):
        words += f" In {counted(count, 'state')} the two are tied: the bounds cannot part them."
        if solution.objective.undiscounted:
            words += " A tied action is safe once, but repeating it may put off the goal for ever."
    else:
        words += " There are no ties."
    if not solution.converged:
        words += " The solve did not converge, so the margins are rough."
    columns = state_columns(solution, frame.iloc[states], DIGITS)
    columns = {name: columns[name] for name in ("state", "action", "second best", "margin")}
    if shares is not None:
        columns["share of time"] = [percent(share) for share in shares[states]]
    return CloseCalls(words + scope, Table.of(columns), states)


class Bar(NamedTuple):
    label: str
    share: float
    colour: Colour


class TimeSpent(NamedTuple):
    words: str
    by_state: list[Bar]
    by_action: list[Bar]


def time_spent(solution: Solution, found: Visits | None) -> TimeSpent:
    if found is None:
        return TimeSpent("This could not be computed in float64 for this model.", [], [])
    model, shares = solution.model, found.shares
    if not shares.any():
        return TimeSpent("The process starts in a terminal state, so no time is spent.", [], [])
    words = visits_in_words(found, solution.objective)
    if found.basis == "episode":
        words += f" An episode takes {rough(found.weights.sum())} decisions on average."
    elif model.ended.any():
        words += " Time after an episode has ended is not counted."
    if unvisited := int(np.count_nonzero((shares == 0) & ~model.ended)):
        words += f" No time is spent in {counted(unvisited, 'state')}."
    actions = actions_of(solution.policy)
    colours = action_key(model.actions, actions).colours
    staged = solution.objective.horizon is not None  # a state then has no one action

    def bars(amounts: Floats, labels: Labels, tints: Codes | None) -> list[Bar]:
        top = np.argsort(-amounts, kind="stable")[:LISTED]
        listed = [
            Bar(
                shortened(labels[k], 60),
                amounts[k],
                "series-1" if tints is None else colours[tints[k]],
            )
            for k in top[amounts[top] > 0].tolist()
        ]
        others = np.delete(amounts, top)
        rest = Bar(f"{np.count_nonzero(others):,} more", others.sum(), "series-other")
        return [*listed, rest] if others.any() else listed

    by_state = bars(shares, model.states, None if staged else actions)
    if staged:
        return TimeSpent(words, by_state, [])
    taken = np.bincount(actions[actions >= 0], shares[actions >= 0]).astype(np.float64)
    return TimeSpent(words, by_state, bars(taken, model.actions, np.arange(len(taken))))


class Comparison(NamedTuple):
    shortfall: float
    """At the start, and never negative."""
    verdict: str
    words: str
    table: Table | None
    worse: Mask
    """The states where the user's action is surely worse."""
    states: Codes


def shortfall(best: Solved, own: Solved, digits: int) -> tuple[float, str]:
    """How much worse the user's policy is at the start, and that in words with its bounds."""
    costs = best.model.minimize
    high, low = (own.start, best.start) if costs else (best.start, own.start)
    if not high.lower > low.upper:
        return 0.0, "From the start, the bounds cannot tell your policy from the best."
    if math.isinf(gap := high.value - low.value):
        return gap, "From the start, your policy is infinitely worse than the best."
    least = np.nextafter(high.lower - low.upper, -np.inf)
    most = np.nextafter(high.upper - low.lower, np.inf)
    return gap, (
        f"From the start, your policy {'costs' if costs else 'earns'} {number(gap, digits)} "
        f"{'more' if costs else 'less'} than the best: "
        f"surely between {lower_bound(least, digits)} and {upper_bound(most, digits)}."
    )


def compare(best: Solution, own: Solution, digits: int) -> Comparison:
    """States are ranked by how often the user's policy is in them, times what its action there
    gives up. By the performance difference lemma, those products add up to the shortfall."""
    model, (loss, verdict) = best.model, shortfall(best, own, digits)
    rule, owners = rule_of(own.policy), model.pair_states()
    chances = rule.given_probabilities()
    poor = (chances > 0) & ~best.contending()
    given_up = np.abs(best.advantages.by_pair[poor]) * chances[poor]
    gaps = np.bincount(owners[poor], given_up, len(model.states))
    worse = np.bincount(owners[poor], minlength=len(gaps)) > 0
    staged = best.objective.horizon is not None
    when = " at the first decision" if staged else ""
    if not worse.any():
        words = f"In no state is your action surely worse than the best{when}."
        if loss and staged:
            words += " The loss comes at later decisions."
        elif loss:
            words += " The loss comes from repeating actions that tie when taken once."
        return Comparison(loss, verdict, words, None, worse, np.empty(0, np.int64))

    found = None if staged else visits_of(own)
    weights = model.start if found is None else found.weights
    blame = np.multiply(weights, gaps, out=np.zeros(len(gaps)), where=weights > 0)
    states = np.flatnonzero(worse)
    states = states[np.lexsort((-gaps[states], -blame[states]))[:LISTED]]
    labels = [model.states[k] for k in states.tolist()]
    columns = {
        "state": labels,
        "your action": [action_in_words(rule.choice(state)) for state in labels],
        "best action": [best.policy[state] for state in labels],
        "lost each time": [rough(gap) for gap in gaps[states]],
    }
    if found is not None:
        columns["share of your time"] = [percent(share) for share in found.shares[states]]
        if 0 < loss < math.inf and math.isclose(blame.sum(), loss, rel_tol=1e-3):
            columns["share of the loss"] = [percent(x) for x in blame[states] / blame.sum()]
    count, choices = int(worse.sum()), int(np.count_nonzero(~model.ended))
    words = f"Your action is surely worse{when} in {count:,} of {counted(choices, 'state')}."
    if staged and blame.sum() < 0.999 * loss:
        words += " Here are some." if count > LISTED else ""
        words += " Later decisions lose too, and are not listed."
    elif count > LISTED:
        words += f" These {LISTED} matter most."
    return Comparison(loss, verdict, words, Table.of(columns), worse, states)
