"""Solves `x = right + discount * P x` for one policy after another, by whichever method suits."""

import math
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Floats
from banach.kernels.bounds.rounding import TINY
from banach.linalg.elimination import EliminationPlan, plan_elimination
from banach.linalg.incomplete import Room, RowFactor, factor_by_rows
from banach.linalg.krylov import LinearMap, bicgstab, largest
from banach.linalg.rows import Rows
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.budget import Budget
from banach.planning.sparse.search.policy_rows import PolicyRows

FACTOR_BYTES = 2 * 2**30
"""The most memory that a factorisation may take."""

_CALL = 4_000  # the work that one call from Python is worth
_FLOPS = 35  # of dense elimination, in one unit of work
_DISSECTION_START_UP = 2e7  # loading its kernels
_FILL = 3  # entries of an exact factor, for each of the policy's
_SHORT_ROW, _LONG_ROW = 4, 32

# The policy counts as changing while over this share of the states change action; and as moving so
# fast that a fine evaluation is wasted, over this one.
_CHANGING, _MOVING = 0.005, 0.001
_HOPELESS = 200  # times the allowance, in a forecast
# The work that slow sweeps may do, in set-ups of a factor: while the policy changes, for short rows
# and for long ones; and once it does not. BiCGSTAB must also be worth its calls.
_SHORT_PATIENCE, _LONG_PATIENCE, _SETTLED_PATIENCE, _KRYLOV_START_UP = 6, 3, 0.2, 50 * _CALL
# A slow incomplete factor raises the allowance by this factor, and to so many times the work spent,
# up to so many set-ups.
_GROWTH, _STAKE, _MOST_ALLOWANCE = 4, 20, 3000
_BYTES_PER_ENTRY = 14  # of a factor by rows


class LinearSolver(IntEnum):
    """A search goes on from one to the next when it finds its progress too slow."""

    SWEEPS = 0
    KRYLOV = 1
    ELIMINATION = 2
    INCOMPLETE = 3
    DISSECTION = 4


def first_solver(n_states: int, entries: int) -> LinearSolver:
    """A small enough model is eliminated in the time that a few sweeps take to call."""
    return LinearSolver.ELIMINATION if n_states * entries <= 5 * _CALL else LinearSolver.SWEEPS


class Goal(NamedTuple):
    residual: float
    """The residual that will do this time."""
    final: float
    """The residual that the search will go on to, which decides whether a method is too slow."""
    pass_work: float
    """What it costs to improve the policy."""
    churn: float
    """The share of the states that have just changed action."""
    centred: bool
    """Whether a constant residual counts as none."""


class Evaluator:
    def __init__(self, operator: SparseOperator, rows: PolicyRows, budget: Budget) -> None:
        self._operator, self._rows, self._budget = operator, rows, budget
        self._solve: LinearMap | None = None
        self._factored = -1  # the policy's version when the factor was made
        self._room: Room | None = None
        self._plan: EliminationPlan | None = None
        self._max_flops, self._drop, self._fill = 1e6, 0.02, _FILL
        self._sweep_work = 0.4 * rows.entries + operator.n_states + _CALL
        self._setup_work = 15.0 * rows.entries + 20 * operator.n_states + 10 * _CALL
        self._allowance = 6 * self._setup_work  # a method that needs more to finish is slow
        self._spent = self._forecast = 0.0  # on this solver
        self.solver = first_solver(operator.n_states, rows.entries)
        self.work = 0.0
        """What the last solve cost."""
        self.slow = False
        """Whether the last iteration looked too slow to finish with."""
        self.changes = 0
        """How often the method has been changed."""

    @property
    def factors(self) -> bool:
        return self.solver >= LinearSolver.ELIMINATION

    def correct(self, values: Floats, right: Floats, goal: Goal) -> None:
        """Add x, or some way towards it, to the values."""
        self.work, self.slow = 0.0, False
        if self.solver == LinearSolver.SWEEPS:
            enough = 1.5 * goal.pass_work if goal.churn > _MOVING else math.inf
            steps = self._sweeps(values, right, goal.centred)
            self._follow(steps, self._sweep_work, goal, enough)
        elif self.solver == LinearSolver.KRYLOV:
            self._krylov(values, right, np.copy, 0.0, goal)
        else:
            solve = self._factor()
            if self.solver == LinearSolver.INCOMPLETE:
                self._krylov(values, right, solve, 4.0 * self._rows.entries, goal)
            else:
                values += solve(right)
        self._spent += self.work
        if self.slow:
            self._escalate(goal.churn)

    def skip_ahead(self, at_any_price: bool = False) -> None:
        """Go straight to factors, for a model in which value has far to travel."""
        if not self.factors and (at_any_price or self._rows.row_length <= _SHORT_ROW):
            self._move_to(LinearSolver.ELIMINATION)

    def _escalate(self, churn: float) -> None:
        if self.solver == LinearSolver.SWEEPS:
            # While the policy keeps changing, sweeps do useful work whatever their rate. With
            # short rows a factor costs only a few of them, so their rate must not be hopeless.
            short = self._rows.row_length <= _SHORT_ROW
            useful = churn > _CHANGING and (
                not short or self._forecast < _HOPELESS * self._allowance
            )
            patience = _SHORT_PATIENCE if short else _LONG_PATIENCE
            work = (patience if useful else _SETTLED_PATIENCE) * self._setup_work
            if self._spent > work + (0 if short else _KRYLOV_START_UP):
                self._move_to(LinearSolver.ELIMINATION if short else LinearSolver.KRYLOV)
        elif self.solver == LinearSolver.KRYLOV:
            self._move_to(LinearSolver.ELIMINATION)
        elif self._allowance < _MOST_ALLOWANCE * self._setup_work:
            stake = min(self._forecast, _STAKE * self._spent)
            self._allowance = max(_GROWTH * self._allowance, _STAKE * self._spent)
            if not self._try_dissection(stake):
                self._drop, self._solve = self._drop / 2, None
                self.changes += 1

    def _move_to(self, solver: LinearSolver) -> None:
        self.solver, self._solve, self._room, self._spent = solver, None, None, 0.0
        self.changes += 1

    def _sweeps(self, values: Floats, right: Floats, centred: bool) -> Iterator[float]:
        step, following = right, np.empty_like(right)
        low, high = float(step.min()), float(step.max())
        while True:
            centre = (low + high) / 2 if centred else 0.0
            yield max(high - centre, centre - low)
            low, high = self._rows.spread(centre, step, following, values)
            step, following = following, step

    def _krylov(
        self, values: Floats, right: Floats, precondition: LinearMap, extra: float, goal: Goal
    ) -> None:
        def multiply(vector: Floats) -> Floats:
            image = self._rows.deficit(vector)
            if goal.centred:  # moves the slowest mode, the constant, out of the way
                image += vector.sum() / len(vector)
            return image

        x = np.zeros_like(values)
        steps = bicgstab(multiply, precondition, right, x)
        self._follow(steps, self._sweep_work + 2 * len(x) + 3 * _CALL + extra, goal, math.inf)
        if largest(right - multiply(x)) < largest(right):  # the recurrence can drift
            values += x
        else:
            self.slow = True

    def _follow(self, sizes: Iterator[float], step_work: float, goal: Goal, enough: float) -> None:
        """Step until the goal is met, `enough` work is done, or the method proves slow."""
        least: list[float] = []
        allowance = self._allowance + 4 * goal.pass_work
        # Finishing can save a whole round of the search, if the policy has all but settled.
        spare_steps = (goal.churn < 0.1) * (goal.pass_work + 8 * _CALL) / step_work
        for size in sizes:
            if size <= goal.residual:
                self.slow = False
                fall = size / least[-1] if least and size < least[-1] else 1.0
                if not size * fall ** max(spare_steps, 0) < goal.final / 2 < size:
                    return
                spare_steps -= 1
            self._budget.check()
            self.work += step_work
            least.append(min(size, least[-1]) if least else size)
            count = len(least)
            if count >= 8:
                rate = math.log(least[count // 3] / least[-1]) / (count - count // 3) + 1e-9
                needed = math.log(max(least[-1] / max(goal.final, 1e-9 * least[0], TINY), 1))
                self._forecast = step_work * (count + needed / rate)
                self.slow = not self._forecast < allowance
                if count * step_work > min(enough, allowance / 8 if self.slow else math.inf):
                    return
        self.slow, self._forecast = True, math.inf

    @cached_property
    def _stop_probabilities(self) -> Floats:
        return np.where(self._operator.terminal, 1.0, self._operator.stop_probability)

    def _factor(self) -> LinearMap:
        if self._solve is None or self._factored != self._rows.version:
            self._solve = None  # frees the old factor first
            self._solve, self._factored = self._factorise(), self._rows.version
        return self._solve

    def _factorise(self) -> LinearMap:
        """By the method of this solver or, if that would pass its caps, of another."""
        operator, rows = self._operator, self._rows.compact()
        system = rows, self._stop_probabilities, operator.discount
        entries, length = len(rows.columns), self._rows.row_length
        self.work += self._setup_work
        if self.solver == LinearSolver.ELIMINATION:
            exact = self._eliminate(*system)
            if exact is None and self._spent and self._fill == _FILL:  # it has served so far
                self._fill *= 3
                exact = self._eliminate(*system)
            if exact is not None:
                return exact.solve
            if length <= _LONG_ROW or not self._try_dissection(5 * length * entries):
                self._move_to(LinearSolver.INCOMPLETE)
        if self.solver == LinearSolver.DISSECTION:
            if plan := self._plan or self._make_plan():
                self.work += plan.flops / _FLOPS
                return plan.factor(*system).solve
            self._move_to(LinearSolver.INCOMPLETE)
        order = self._rows.graph().in_waves(self._rows.components())
        cap = min(int(entries * (2 + self._drop**-0.5)), FACTOR_BYTES // _BYTES_PER_ENTRY)
        most = self._allowance / 3
        rough = factor_by_rows(*system, order, drop=self._drop, max_entries=cap, max_work=most)
        return np.copy if rough is None else rough.solve

    def _eliminate(self, rows: Rows, stop: Floats, discount: float) -> RowFactor | None:
        entries, order = self._fill * len(rows.columns), self._rows.components()
        most, work = min(entries + 20_000, FACTOR_BYTES // _BYTES_PER_ENTRY), 3 * entries + 100_000
        room = self._room = self._room or Room(rows.height)
        return factor_by_rows(
            rows, stop, discount, order, drop=0.0, max_entries=most, max_work=work, room=room
        )

    def _try_dissection(self, stake: float) -> bool:
        """Move to nested dissection if a few factorisations would cost less than the stake."""
        if stake < _DISSECTION_START_UP:
            return False
        self._max_flops = _FLOPS * stake / 3
        plan = self._make_plan()
        if plan is not None:
            self._move_to(LinearSolver.DISSECTION)
            self._max_flops *= 4  # a later policy may be a little dearer
        return plan is not None

    def _make_plan(self) -> EliminationPlan | None:
        """Where actions share their successors, one plan for all of them serves every policy."""
        operator, caps = self._operator, (self._max_flops, FACTOR_BYTES)
        if operator.entries <= 10 * self._rows.entries:
            self._plan = plan_elimination(Rows(*operator.graph, np.empty(0)), *caps)
        return self._plan or plan_elimination(self._rows.compact(), *caps)
