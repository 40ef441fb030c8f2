"""After a search's last round: choose the plans that make the policy.

The search passes over whatever is too unlikely, or too distant, to move the bounds. So this also
plans for what matters only in the long run, such as a breakdown.
"""

from collections.abc import Callable

import numpy as np

from banach.kernels.arrays import Floats, Integers
from banach.kernels.beliefs.trials import WalkRules
from banach.planning.beliefs.search import LEAST_GAIN, BeliefSearch
from banach.planning.beliefs.work import PIECE

_SWEEPS, _SHRINKING_ERROR, _UNROLLING_ERROR = 100, 1e-3, 1e-6
_MOST_PLANS, _LEAST_SHARE = 200, 1e-3
"""Of a trap: the plans in its graph, and its share of the time."""
_MOST_STEPS, _MOST_COPIED, _ENTRY_SWEEPS, _WORK = 2000, 1_000_000, 3, 5 * PIECE
_FAR_WALK = WalkRules(cutoff=1e-9, on_policy=1.0, patience=3 * PIECE)


def finish(search: BeliefSearch, going_on: Callable[[], bool]) -> Integers:
    """The plans to keep. It may replace the search's plan, and its lower bound."""
    lower, upper = search.lower, search.upper
    if search.problem.steps_left is not None:
        return lower.favourites()
    sum(lower.visit(upper.worst_corners(), least_gain=LEAST_GAIN * search.gap))
    search.exchange()
    closed = _shrink(search, going_on) if upper.bound - search.least <= search.aim else None
    kept = lower.favourites() if closed is None else closed
    return _unroll(search, kept, *trap) if (trap := _trap(search)) else kept


def _is_enough(search: BeliefSearch, worth: float) -> bool:
    """Whether another graph's value is nearly the best, and meets the aim if that does."""
    aimed = search.upper.bound - search.aim
    return worth >= search.least - LEAST_GAIN * search.gap and not worth < aimed <= search.least


def _shrink(search: BeliefSearch, going_on: Callable[[], bool]) -> Integers | None:
    """A closed set of plans that meets the aim. It is far smaller than a chain of backups."""
    lower, root = search.lower, search.upper.root
    done = all(going_on() for _ in lower.prune())
    first, loops = lower.counts["plans"], lower.close_loops(_SHRINKING_ERROR * search.aim, _SWEEPS)
    done = done and all(going_on() for _ in loops)
    closed = np.arange(first, lower.counts["plans"])
    search.plan, search.least = lower.best_at_start(root)
    if not done or not len(starters := closed[lower.plans.table["block"][closed] == 0]):
        return None
    worths = lower.worth(starters, np.full(len(starters), root))
    if not _is_enough(search, worths.max()):
        return None
    search.plan, search.least = int(starters[worths.argmax()]), float(worths.max())
    return closed


def _trap(search: BeliefSearch) -> tuple[Integers, Floats] | None:
    """The graph's blind plans and long-run beliefs, if it never takes the action that is then due.

    Closing could not mend such a graph: it has no chain of plans by which to tell the time.
    """
    lower, reached = search.lower, search.lower.closure(np.array([search.plan]))
    table, blind = lower.plans.table[: len(reached)], np.flatnonzero(reached[: lower.n_blind])
    later = np.flatnonzero(reached & (table["block"] > 0))
    if len(taken := np.unique(table["action"][later])) == 1 and not len(blind):
        blind = later  # shrinking has made a blind plan anew
    if not len(blind) or len(taken) == len(search.problem.rewards) or reached.sum() > _MOST_PLANS:
        return None
    far, trial = lower.long_run(search.plan, search.start, _WORK), lower.trial()
    lasting = blind[lower.masses(far)[blind] > _LEAST_SHARE]
    turned, _ = trial.relink(far, lasting, LEAST_GAIN * search.gap, _WORK)
    due = table["action"][trial.plans.links[turned]]
    return None if np.isin(due, taken).all() else (blind, far.weights)


def _unroll(search: BeliefSearch, kept: Integers, blind: Integers, far: Floats) -> Integers:
    """Let the blind plans count their steps, and give way once a better plan is due."""
    lower, upper, least_gain = search.lower, search.upper, LEAST_GAIN * search.gap
    upper.take_walked()
    upper.walk_far(_FAR_WALK, lower.view(), _MOST_STEPS)
    lower.nodes, lower.ceilings = upper.nodes, upper.q.copy()
    sum(lower.visit(upper.take_walked(), least_gain=least_gain))

    trial, cells = lower.trial(), lower.cells(blind)
    copies = trial.unroll(blind, max(min(_MOST_STEPS, _MOST_COPIED // len(cells)), 1))
    met, _ = trial.follow(trial.no_beliefs(), search.plan, search.start, _ENTRY_SWEEPS, _WORK)
    met.weights[trial.cells(copies[: len(blind)])] = far[cells]  # for all steps past the count
    trial.relink(met, np.roll(copies[::-1], len(blind)), least_gain, _WORK)
    wanted: Integers = np.concatenate([kept, lower.favourites(), [search.plan]])
    wanted = trial.keep(trial.closure(wanted))[wanted]
    sum(trial.evaluate(np.arange(trial.counts["plans"]), _UNROLLING_ERROR * search.gap, _SWEEPS))
    if not _is_enough(search, worth := float(trial.vector(wanted[-1]) @ search.start)):
        return kept
    search.lower, search.plan, search.least, search.is_closed = trial, int(wanted[-1]), worth, True
    return wanted
