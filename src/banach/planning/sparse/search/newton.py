"""Inexact policy iteration, which is Newton's method on the Bellman equation."""

import math
import zlib
from collections.abc import Callable
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Floats, Indices
from banach.linalg.krylov import largest
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.budget import Budget
from banach.planning.sparse.search.evaluator import Evaluator, Goal, LinearSolver
from banach.planning.sparse.search.improver import choose_improver
from banach.planning.sparse.search.policy_rows import PolicyRows
from banach.planning.sparse.search.small import is_small, solve_small
from banach.planning.sparse.search.sweeper import Sweeper
from banach.planning.sparse.search.warm import HAND_WRITTEN, warm_up

Aim = Callable[[Floats, float], float | Floats]
"""From the values and their common residual, the residual that will do: in all states or each."""

_PATIENCE, _FALLS = 4, 16  # steps without a record, and steps that lower the values, in a stall
_CRAWLING = 100  # steps that do not halve the residual, before factors are used at any price

# An evaluation leaves this share of the residual at most; or this much for each share of the states
# that changed action; and so much less for each step without a record, down to the last.
_ROUGHEST, _PER_CHURN, _PER_IDLE_STEP, _FINEST = 0.05, 0.2, 0.3, 1e-10

# Gauss-Seidel sweeps are tried at this step if the model suits them. Whatever it is, they begin at
# the later one, or after so many steps with factors that do not halve the residual.
_SWEEP_IF_SUITED, _SWEEP_ANYWAY, _SWEEP_IF_SLOW = 7, 40, 16

# A part that the policy keeps to is solved alone: in a model of over so many states, if it is under
# this share of them, and once under this share of them change action.
_LARGE, _CORE_SHARE, _SETTLING = 20_000, 1 / 16, 1 / 30
_WORDS = {
    LinearSolver.SWEEPS: "sweeps",
    LinearSolver.KRYLOV: "BiCGSTAB",
    LinearSolver.ELIMINATION: "elimination by components",
    LinearSolver.DISSECTION: "elimination by nested dissection",
    LinearSolver.INCOMPLETE: "BiCGSTAB with an incomplete factor",
}


class _Shortfall(NamedTuple):
    states: int
    """How many states miss the aim."""
    size: float
    """Their largest residual."""
    slack: float
    """The least residual that one of them is allowed."""


class _Stall:
    """Tells a search that has reached the noise of rounding from one that is still moving."""

    def __init__(self, n_states: int) -> None:
        self._n_states = n_states
        self._least, self._fewest, self._last = math.inf, math.inf, math.inf
        self._total, self._policies = -math.inf, set[int]()
        self._method = self._falls = self.idle = 0
        """Steps since the last record."""
        self.slow = 0
        """Steps that did not halve the residual."""

    def seen(
        self, short: _Shortfall, changed: int, values: Floats, policy: Indices, method: int
    ) -> bool:
        record = short.size < 0.9 * self._least or short.states < self._fewest
        record, self._method = record or method != self._method, method
        self.idle = 0 if record else self.idle + 1
        self.slow += short.size > self._last / 2
        self._least = short.size if short.size < 0.9 * self._least else self._least
        self._fewest, self._last = min(self._fewest, short.states), short.size
        if record:
            self._falls, self._total = 0, -math.inf
        if self.idle <= _PATIENCE:
            return False
        # A better policy can raise the residual, and may take a step per state to spread. But
        # then the values keep rising, and no policy comes round again.
        previous, self._total = self._total, float(values.sum())
        checksum = zlib.crc32(policy.data)
        self._falls += not self._total > previous or checksum in self._policies
        self._policies.add(checksum)
        improving = changed > 0 and _above_rounding(short, values) and self._falls < _FALLS
        return not improving or self.idle > _PATIENCE * self._n_states


class PolicyIteration:
    """Solves the Bellman equation for any rewards on one model, and remembers what worked.

    Without a discount, every loop must lose, and `ending` must be a policy that surely ends, unless
    they all do.
    """

    def __init__(
        self, operator: SparseOperator, budget: Budget, ending: Indices | None = None
    ) -> None:
        if operator.entries > HAND_WRITTEN:
            warm_up()
        self.operator, self.budget = operator, budget
        self.policy, self._payoffs = operator.best(operator.dynamics.rewards)
        self._ending = None if ending is None else ending.copy()
        self._small = is_small(operator)
        self._small_solver: LinearSolver | None = None  # while the shortcut has done all the work
        self._sweeper: Sweeper | None = None
        self._fresh = True
        self._core_tries = 2 if operator.n_states > _LARGE else 0

    @cached_property
    def _rows(self) -> PolicyRows:
        return PolicyRows(self.operator, self.policy)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.operator, self._rows, self.budget)

    @property
    def _solver(self) -> LinearSolver:
        return self._evaluator.solver if self._small_solver is None else self._small_solver

    def describe(self) -> str:
        sweeps = "" if self._sweeper is None else " and outward Gauss-Seidel sweeps"
        return f"policy iteration with {_WORDS[self._solver]}{sweeps}"

    @property
    def direct(self) -> bool:
        """Whether policies are evaluated by a factor, so that more digits cost little."""
        return self._solver in (LinearSolver.ELIMINATION, LinearSolver.DISSECTION)

    def run(self, rewards: Floats, values: Floats, aim: Aim, *, centred: bool = False) -> bool:
        """Move `values` until their residual meets the aim (True) or stops falling (False).

        If `centred`, the values are wanted only up to a constant, and the aim is one number.
        """
        operator, n = self.operator, len(values)
        fresh, self._fresh = self._fresh and rewards is operator.dynamics.rewards, False
        cold = fresh and not values.any()
        if self._small and (found := self._shortcut(rewards, values, centred, cold)) is not None:
            fresh = cold = False
            if not self._keep_ending() and not _shortfall(values, found, aim, centred).states:
                return True
        evaluator, self._small = self._evaluator, False
        evaluator.solver, self._small_solver = max(evaluator.solver, self._solver), None
        improver = choose_improver(operator, rewards, self._rows, rough=centred)
        steps = 1 / (operator.stop_probability or 1)
        stall, residuals, changed = _Stall(n), self._payoffs.copy(), n
        if cold and operator.stop_probability == 0:
            self._start_sweeping(rewards, values, afresh=True)
        elif self._sweeper is not None:
            self._sweep(rewards, values, aim)
        for step in count():
            if step > 0 or not cold or self._sweeper is not None:  # else the payoffs are right
                improver.improve(values, self.policy, residuals)
                changed = self._rows.follow(self.policy)
            short = _shortfall(values, residuals, aim, centred)
            undone = self._keep_ending()
            if not short.states:
                return True
            stalled = stall.seen(short, changed - undone, values, self.policy, evaluator.changes)
            if stalled and not evaluator.factors and _above_rounding(short, values):
                evaluator.skip_ahead(at_any_price=True)  # rough evaluations prove no stall
            elif stalled or short.size == math.inf:
                break
            self.budget.report_gap(short.size * steps, short.slack * steps)
            self.budget.check()
            settling = centred and 0 < changed < _SETTLING * n
            if undone or (settling and self._solve_core(rewards, short.slack)):
                residuals = operator.chosen(rewards, self.policy) - self._rows.deficit(values)

            # The more the policy moves, the less an exact evaluation of it is worth.
            share = min(_ROUGHEST, _PER_CHURN * changed / n) * _PER_IDLE_STEP**stall.idle
            enough = max(short.slack / 2, max(share, _FINEST) * short.size)
            floating = centred and not self._sweeper
            goal = Goal(enough, short.slack, improver.work, changed / n, floating)
            evaluator.correct(values, residuals, goal)

            if stall.slow == _CRAWLING:  # each evaluation meets its goal, yet the whole is crawling
                evaluator.skip_ahead(at_any_price=True)
            first_try = 0 if evaluator.slow else _SWEEP_IF_SUITED
            if self._sweeper is not None:
                if changed or evaluator.slow:
                    self._sweep(rewards, values, aim)
            elif fresh and step == first_try and self._suits_sweeping():
                self._start_sweeping(rewards, values, afresh=cold)
            # Policy iteration can need a step for each state that good news has to cross.
            elif step >= _SWEEP_ANYWAY or (stall.slow >= _SWEEP_IF_SLOW and evaluator.factors):
                self._sweeper = Sweeper(operator, rewards, values)
        return False

    def repair_upper(self, rewards: Floats, values: Floats, slack: Floats) -> bool:
        """Raise values toward `v >= T v`, if a sweep or two will do it. Says whether it tried."""
        if self._sweeper is None or not self._sweeper.one_way:
            return False
        self._sweeper.sweep(rewards, values, slack, rising=True)
        return True

    def _shortcut(
        self, rewards: Floats, values: Floats, centred: bool, cold: bool
    ) -> Floats | None:
        """Solve a small model in one call. Gives the residuals, or None if nothing was done."""
        if self._ending is not None and not cold:
            return None
        found = solve_small(self.operator, rewards, values, self.policy, centred, self._ending)
        if found is None:
            return None
        self._small_solver, residuals = found
        return residuals

    def _suits_sweeping(self) -> bool:
        """Either value has far to travel from a few states, or there is hardly a cycle."""
        return _is_flat(self._payoffs) or self.operator.has_short_cycles_only()

    def _start_sweeping(self, rewards: Floats, values: Floats, afresh: bool) -> None:
        self._sweeper = Sweeper(self.operator, rewards, None)
        if afresh:
            self._sweeper.estimate(rewards, values)
        self._evaluator.skip_ahead()

    def _sweep(self, rewards: Floats, values: Floats, aim: Aim) -> None:
        assert self._sweeper is not None
        slack = np.broadcast_to(aim(values, 0.0), len(values)) / 2
        self._sweeper.sweep(rewards, values, slack)

    def _solve_core(self, rewards: Floats, slack: float) -> bool:
        """If the policy keeps to a small part of the model, find the best policy for that part.

        Its steps then cost next to nothing. Returns whether the policy changed.
        """
        if self._evaluator.solver != LinearSolver.ELIMINATION or not self._core_tries:
            return False
        core = self._rows.core(most=int(_CORE_SHARE * self.operator.n_states))
        if core is None:
            return False
        pairs, dynamics = self.operator.with_rewards(rewards).part(core)
        inner = PolicyIteration(
            SparseOperator(dynamics, self.operator.discount, self.operator.stop_probability),
            self.budget,
        )
        inner._evaluator.solver, inner._core_tries = LinearSolver.ELIMINATION, 0
        inner.run(dynamics.rewards, np.zeros(len(core)), lambda *_: slack, centred=True)
        self.policy[core] = pairs[inner.policy]
        changed = self._rows.follow(self.policy) > 0
        self._core_tries -= 1
        return changed

    def _keep_ending(self) -> int:
        """Where the policy would never end, go back to the last that did. Counts those states."""
        if self._ending is None or np.array_equal(self.policy, self._ending):
            return 0
        stuck = ~self._rows.graph().reverse().reached(self.operator.terminal)
        self.policy[stuck] = self._ending[stuck]
        self._ending[:] = self.policy
        return self._rows.follow(self.policy)


def _shortfall(values: Floats, residuals: Floats, aim: Aim, centred: bool) -> _Shortfall:
    """Also clears residuals well within their own slack, to uncover states of a smaller scale."""
    low, high = float(residuals.min()), float(residuals.max())
    centre = (low + high) / 2 if centred else 0.0
    slack = aim(values, centre)
    if not math.isfinite(high - low):
        return _Shortfall(len(values), math.inf, 0.0)
    if isinstance(slack, float):
        size = max(high - centre, centre - low)
        return _Shortfall(0 if size <= slack else len(values), size, slack)
    sizes = np.abs(residuals)
    missed = sizes > slack
    residuals[sizes <= slack / 4] = 0.0
    size, least = sizes.max(where=missed, initial=0.0), slack.min(where=missed, initial=math.inf)
    return _Shortfall(int(np.count_nonzero(missed)), float(size), float(least))


def _above_rounding(short: _Shortfall, values: Floats) -> bool:
    return 1e-9 * largest(values) < short.size < math.inf


def _is_flat(payoffs: Floats) -> bool:
    """Whether most states pay the same, so that only the way to the others can guide a choice."""
    sample = np.sort(payoffs[:: len(payoffs) // 100 + 1])
    return bool(2 * np.count_nonzero(sample == sample[len(sample) // 2]) > len(sample))
