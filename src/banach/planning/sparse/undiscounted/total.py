"""The total reward: set the infinite values aside, merge the free loops, and solve the rest."""

import numpy as np

from banach.kernels.arrays import NONE, Indices, Mask
from banach.kernels.bounds.rounding import UNIT
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import Accuracy, Bounds
from banach.planning.bounds.per_state import unbounded
from banach.planning.budget import Budget, OutOfTime
from banach.planning.result import Outcome, Result
from banach.planning.sparse.undiscounted.faults import Fault, NoTotal
from banach.planning.sparse.undiscounted.loops import Loops, sort_loops
from banach.planning.sparse.undiscounted.multichain import bound_gains
from banach.planning.sparse.undiscounted.quotient import Quotient
from banach.planning.sparse.undiscounted.shortest_path import ending_policy, solve_ending
from banach.planning.sparse.undiscounted.structure import (
    every_pair,
    graph_of,
    loops_of,
    surely_reaching,
    towards,
)

MOST_LOOPS = 10
"""Of each sign, in a result."""


def solve_total(
    operator: SparseOperator, must_end: bool, accuracy: Accuracy, budget: Budget
) -> Result:
    operator = _with_fair_bets_free(operator)
    try:
        return _solve(operator, must_end, accuracy, budget)
    except OutOfTime:
        return _unsolved(operator, Outcome.OUT_OF_TIME)


def _with_fair_bets_free(operator: SparseOperator) -> SparseOperator:
    """An expected reward within rounding of zero counts as zero."""
    _, _, rewards, sizes = operator.dynamics
    if sizes is None:
        return operator
    paying = np.abs(rewards) > 16 * UNIT * sizes
    rewards, sizes = np.where(paying, rewards, 0.0), np.where(paying, sizes, 0.0)
    return operator.with_rewards(rewards, sizes if (sizes != np.abs(rewards)).any() else None)


def _solve(operator: SparseOperator, must_end: bool, accuracy: Accuracy, budget: Budget) -> Result:
    allowed = every_pair(operator)
    loops = sort_loops(operator, allowed, budget)
    if loops is None:  # every policy ends
        return solve_ending(operator, accuracy, budget, None)
    stops = None if must_end else loops.free.members
    havens = operator.terminal if stops is None else operator.terminal | stops | loops.gaining
    able, kept, ending = surely_reaching(operator, allowed, havens, budget)
    if must_end:  # only the loops that can be left matter
        if not kept.all():
            loops = sort_loops(operator, kept, budget) or Loops.none(operator)
        _refuse(operator, Fault.PROFITABLE, loops.policy, loops.gaining)

    policy = np.where(loops.gaining, loops.policy, towards(operator, kept, loops.gaining))
    rich = policy != NONE
    _refuse(operator, Fault.LEVEL, loops.policy, loops.level & ~rich)
    if (loops.undecided & ~rich).any():
        return _unsolved(operator, Outcome.OUT_OF_DIGITS)
    if rich.any():
        _refuse_gambles(operator, loops, rich, able, budget)
        kept &= ~rich[operator.owners]

    finite = able & ~rich
    quotient = Quotient(operator, kept, loops.free, None if stops is None else stops & finite)
    unchanged = not loops.free.number and not rich.any()
    ending = quotient.restrict(ending) if unchanged else ending_policy(quotient.operator)
    answer = solve_ending(quotient.operator, accuracy, budget, ending)
    if quotient.operator is operator:
        return answer

    assert isinstance(answer.policy, np.ndarray)
    np.minimum(policy, quotient.expand(answer.policy), out=policy)
    # What is left stays in its free loop, or is lost whatever it does.
    idle = np.where(loops.free.inside, np.inf, operator.dynamics.rewards)
    policy = np.where(policy == NONE, operator.best(idle)[0], policy)
    infinite = np.where(rich, np.inf, -np.inf)
    values, lower, upper = (
        np.where(finite, x[quotient.homes], infinite) for x in answer.bounds[:3]
    )
    shown = [
        (value, loop)
        for value, among in ((np.inf, rich), (-np.inf, ~able))
        if among.any()
        for loop in loops_of(operator, policy, among, MOST_LOOPS)
    ]
    bounds = Bounds(values, lower, upper, *answer.bounds[3:])
    return answer._replace(bounds=bounds, policy=policy, loops=shown)


def _refuse(operator: SparseOperator, fault: Fault, policy: Indices, among: Mask) -> None:
    if among.any():
        raise NoTotal(fault, loops_of(operator, policy, among, 1))


def _refuse_gambles(
    operator: SparseOperator, loops: Loops, rich: Mask, able: Mask, budget: Budget
) -> None:
    """A way to +inf that risks -inf is harmless only as one option, and one that surely loses."""
    owners = operator.owners
    gambles = operator.may_reach(rich) & ~rich[owners]
    if not gambles.any():
        return
    if able[owners[gambles]].all():
        ceilings = bound_gains(operator, Accuracy(None), budget).bounds.upper
        budget.check()
        gambles &= ~(operator.onward(ceilings) < 0)
    else:
        gambles &= ~able[owners]
    if gambles.any():
        pair = int(gambles.argmax())
        policy = np.where(
            loops.gaining, loops.policy, towards(operator, rich[owners], loops.gaining)
        )
        policy = np.where(rich, policy, operator.best(operator.dynamics.rewards)[0])
        policy[owners[pair]] = pair
        following = np.zeros_like(gambles)
        following[policy[policy != NONE]] = True
        start = np.arange(operator.n_states) == owners[pair]
        ahead = graph_of(operator, following).reached(start)
        shown = [loops_of(operator, policy, ahead & side, 1) for side in (rich, ~able)]
        raise NoTotal(Fault.BOTH_INFINITIES, shown[0] + shown[1], pair)


def _unsolved(operator: SparseOperator, outcome: Outcome) -> Result:
    bounds = unbounded(operator, np.zeros(operator.n_states))
    return Result(bounds, operator.best(operator.dynamics.rewards)[0], outcome, "the graph alone")
