"""Inexact policy iteration, which is Newton's method on the Bellman equation."""

import math
import os
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Floats, Indices
from banach.linalg.graph import Components
from banach.linalg.krylov import largest
from banach.planning.budget import Budget
from banach.planning.operator import Operator
from banach.planning.search.evaluator import E, Evaluator, Request, Rung
from banach.planning.search.improver import choose_improver
from banach.planning.search.policy_rows import PolicyRows
from banach.planning.search.sweeper import first_estimate, outward_order, sweep

Aim = Callable[[Floats, float], float | Floats]
"""From the values and their common residual, the residual that will do: in all states or each."""

DEBUG = os.environ.get("DEBUG")
_PATIENCE = 4
_WORDS = {
    Rung.SWEEPS: "sweeps",
    Rung.KRYLOV: "BiCGSTAB",
    Rung.ELIMINATION: "elimination by components",
    Rung.DISSECTION: "elimination by nested dissection",
    Rung.INCOMPLETE: "BiCGSTAB with an incomplete factor",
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
        self.idle = 0
        """Steps since the last record."""
        self.slow = 0
        """Steps that did not halve the residual."""

    def seen(self, short: _Shortfall, changed: int, values: Floats) -> bool:
        record = short.size < 0.9 * self._least or short.states < self._fewest
        self.idle = 0 if record else self.idle + 1
        self.slow += short.size > self._last / 2
        self._least = short.size if short.size < 0.9 * self._least else self._least
        self._fewest, self._last = min(self._fewest, short.states), short.size
        if self.idle <= _PATIENCE:
            return False
        # A better policy can raise the residual, and may take a step per state to spread.
        improving = changed > 0 and short.size > 1e-9 * largest(values)
        return not improving or self.idle > _PATIENCE * self._n_states


class Search:
    """Solves the Bellman equation for any rewards on one model, and remembers what worked.

    Without a leak, every loop must lose, and `ending` must be a policy that surely ends.
    """

    def __init__(self, operator: Operator, budget: Budget, ending: Indices | None = None) -> None:
        self.operator, self.budget = operator, budget
        self.policy, self._payoffs = operator.best(operator.dynamics.rewards)
        self._ending = None if ending is None else ending.copy()
        self._rows = PolicyRows(operator, self.policy)
        self._evaluator = Evaluator(operator, self._rows, budget)
        self._outward: Components | None = None
        self._fresh = True

    def describe(self) -> str:
        sweeps = "" if self._outward is None else " and outward Gauss-Seidel sweeps"
        return f"policy iteration with {_WORDS[self._evaluator.rung]}{sweeps}"

    @property
    def direct(self) -> bool:
        """Whether policies are evaluated by a factor, so that more digits cost little."""
        return self._evaluator.rung in (Rung.ELIMINATION, Rung.DISSECTION)

    def run(self, rewards: Floats, values: Floats, aim: Aim, *, centred: bool = False) -> bool:
        """Move `values` until their residual meets the aim (True) or stops falling (False).

        If `centred`, the values are wanted only up to a constant, and the aim is one number.
        """
        operator, evaluator, n = self.operator, self._evaluator, len(values)
        fresh = self._fresh and rewards is operator.dynamics.rewards and not values.any()
        self._fresh = False
        improver = choose_improver(operator, rewards, self._rows, rough=centred)
        stall, work = _Stall(n), 0.0
        residuals, changed = self._payoffs.copy(), n  # right already, if the search is fresh
        if fresh and self._ending is not None:
            self._turn_outward(rewards, values, aim)
        while True:
            if work > 0 or not fresh or self._outward is not None:
                improver.improve(values, self.policy, residuals)
                changed = self._rows.follow(self.policy)
            short = _shortfall(values, residuals, aim, centred)
            if undone := self._keep_ending():
                changed -= undone
                residuals = operator.chosen(rewards, self.policy) - self._rows.deficit(values)
            if DEBUG:
                print(
                    f"{1000 * (time.perf_counter() - self.budget._started):7.2f} {short} changed {changed} {evaluator.rung.name} imp {improver.work / 1e6:.2f} ev {evaluator.work / 1e6:.2f} sw {self._outward is not None}"
                )
            if not short.states:
                return True
            if not short.size < math.inf or evaluator.exhausted:
                return False
            if stall.seen(short, changed, values):
                return False
            self.budget.report_gap(
                short.size / (operator.leak or 1), short.slack / (operator.leak or 1)
            )
            self.budget.check()

            # The more the policy moves, the less an exact evaluation of it is worth.
            share = max(min(0.05, 0.2 * changed / n) * 0.3**stall.idle, 1e-10)
            enough = E("ENOUGH", 1.5) * improver.work if changed > n / 1000 else math.inf
            goal, rung = max(short.slack / 2, share * short.size), evaluator.rung
            evaluator.correct(values, residuals, Request(goal, short.slack, enough, centred and self._outward is None))
            if evaluator.rung != rung:
                stall.idle = 0

            flat = fresh and work == 0 and evaluator.slow and _is_flat(self._payoffs)
            work += evaluator.work + improver.work + 1
            if self._outward is not None:
                if changed or evaluator.slow:
                    sweep(
                        operator,
                        self._outward,
                        rewards,
                        values,
                        int(E("S", 1)),
                        _slacks(aim, values),
                    )
            elif flat:
                self._turn_outward(rewards, values, aim)
            elif stall.slow >= E("SLOW", 10) and work > 50 * operator.entries:
                self._outward = outward_order(operator, values)

    def _turn_outward(self, rewards: Floats, values: Floats, aim: Aim) -> None:
        self._outward = outward_order(self.operator, self._payoffs)
        first_estimate(self.operator, self._outward, rewards, values)
        sweep(self.operator, self._outward, rewards, values, int(E("S0", 2)), _slacks(aim, values))

    def _keep_ending(self) -> int:
        """Where the policy would never end, go back to the last that did. Counts those states."""
        if self._ending is None or np.array_equal(self.policy, self._ending):
            return 0
        stuck = ~self._rows.graph().reverse().reached(self.operator.terminal)
        self.policy[stuck] = self._ending[stuck]
        self._ending[:] = self.policy
        return self._rows.follow(self.policy)


def _slacks(aim: Aim, values: Floats) -> Floats:
    return np.broadcast_to(aim(values, 0.0), len(values)) / 2


def _shortfall(values: Floats, residuals: Floats, aim: Aim, centred: bool) -> _Shortfall:
    """Also clears residuals well within their own slack, to uncover states of a smaller scale."""
    low, high = float(residuals.min()), float(residuals.max())
    centre = (low + high) / 2 if centred else 0.0
    slack = aim(values, centre)
    if isinstance(slack, float) or not math.isfinite(centre + low + high):
        size, least = max(high - centre, centre - low), float(np.min(slack))
        return _Shortfall(0 if size <= least else len(values), size, least)
    sizes = np.abs(residuals)
    missed = sizes > slack
    residuals[sizes <= slack / 4] = 0.0
    size, least = sizes.max(where=missed, initial=0.0), slack.min(where=missed, initial=math.inf)
    return _Shortfall(int(np.count_nonzero(missed)), float(size), float(least))


def _is_flat(payoffs: Floats) -> bool:
    """Whether most states pay the same, so that only the way to the others can guide a choice."""
    sample = np.sort(payoffs[:: len(payoffs) // 100 + 1])
    return bool(2 * np.count_nonzero(sample == sample[len(sample) // 2]) > len(sample))
