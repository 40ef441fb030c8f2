"""The total reward: set the infinite values aside, merge the free loops, and solve the rest."""

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import NONE, Indices, Mask
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import Accuracy
from banach.planning.bounds.intervals import Bounds, unbounded
from banach.planning.bounds.q_values import expected_at_most
from banach.planning.bounds.rewards import with_fair_bets_free
from banach.planning.budget import Budget, OutOfTime
from banach.planning.request import Request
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


def solve_total(request: Request, operator: SparseOperator) -> Result:
    if operator.dynamics.reward_sizes is not None:
        operator = operator.with_rewards(*with_fair_bets_free(operator.dynamics))
    try:
        return _solve(operator, request.objective.must_end, request.accuracy, request.budget)
    except OutOfTime:
        return _unsolved(operator, Outcome.STOPPED)
    except NoTotal as fault:
        raise ModelError(fault.explain(request.name_steps)) from None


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
        return _unsolved(operator, Outcome.STALLED)
    if rich.any():
        _refuse_gambles(operator, loops, rich, able, budget)
        kept &= ~rich[operator.owners]

    finite = able & ~rich
    quotient = Quotient(operator, kept, loops.free, None if stops is None else stops & finite)
    unchanged = not loops.free.number and not rich.any()
    ending = quotient.restrict(ending) if unchanged else ending_policy(quotient.operator)
    result = solve_ending(quotient.operator, accuracy, budget, ending)
    if quotient.operator is operator:
        return result

    assert isinstance(result.policy, np.ndarray)
    np.minimum(policy, quotient.expand(result.policy), out=policy)
    # What is left stays in its free loop, or is lost whatever it does.
    idle = np.where(loops.free.inside, np.inf, operator.dynamics.rewards)
    policy = np.where(policy == NONE, operator.best(idle)[0], policy)
    infinite = np.where(rich, np.inf, -np.inf)
    values, lower, upper = (
        np.where(finite, x[quotient.leaders], infinite) for x in result.bounds[:3]
    )
    shown = [
        (value, loop)
        for value, among in ((np.inf, rich), (-np.inf, ~able))
        if among.any()
        for loop in loops_of(operator, policy, among, MOST_LOOPS)
    ]
    bounds = Bounds(values, lower, upper, *result.bounds[3:])
    return result._replace(bounds=bounds, policy=policy, loops=shown)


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
        gambles &= ~(expected_at_most(operator, ceilings) < 0)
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
    bounds = unbounded(operator.terminal, np.zeros(operator.n_states))
    return Result(bounds, operator.best(operator.dynamics.rewards)[0], outcome, "the graph alone")
