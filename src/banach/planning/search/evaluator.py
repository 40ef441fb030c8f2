"""Solves `x = right + discount * P x` for one policy after another, by whichever method suits."""

import math
import os
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from banach.kernels.arrays import Floats
from banach.linalg.elimination import EliminationPlan, plan_elimination
from banach.linalg.incomplete import factor_by_rows
from banach.linalg.krylov import LinearMap, bicgstab, largest
from banach.linalg.rows import Rows
from banach.planning.budget import Budget
from banach.planning.operator import Operator
from banach.planning.search.policy_rows import PolicyRows

E = lambda k, d: float(os.environ.get(k, d))

FACTOR_BYTES = 2 * 2**30
"""The most memory that a factorisation may take."""

_CALL = 4_000  # the work that one call from Python is worth
_LEAST_DROP = 1e-5


class Rung(IntEnum):
    """Each costs more to set up than the one before. A search climbs, and never steps down."""

    SWEEPS = 0
    KRYLOV = 1
    ELIMINATION = 2
    DISSECTION = 3
    INCOMPLETE = 4


def first_rung(n_states: int, entries: int) -> Rung:
    """A small enough model is eliminated in the time that a few sweeps take to call."""
    return Rung.ELIMINATION if n_states * entries <= 5 * _CALL else Rung.SWEEPS


class Request(NamedTuple):
    goal: float
    """The residual that will do this time."""
    final: float
    """The residual that the search will go on to, which decides whether a method is too slow."""
    enough: float
    """The work after which to return anyway, since the policy is still changing."""
    centred: bool
    """Whether a constant residual counts as none."""


class _Factor(Protocol):
    def solve(self, right: Floats, /) -> Floats: ...


class Evaluator:
    def __init__(self, operator: Operator, rows: PolicyRows, budget: Budget) -> None:
        self._operator, self._rows, self._budget = operator, rows, budget
        self._factor: _Factor | None = None
        self._factored = -1  # the policy's version when the factor was made
        self._plan: EliminationPlan | None = None
        self._max_flops = 20_000.0 * rows.entries
        self._drop = E("DROP", 0.02)
        self._sweep_work = 0.4 * rows.entries + operator.n_states + _CALL
        self._setup_work = 15.0 * rows.entries + 20 * operator.n_states + 10 * _CALL
        self._factor_work = 0.0
        self._spent = 0.0  # on this rung
        self._forecast = 0.0
        self.rung = first_rung(operator.n_states, rows.entries)
        self.work = 0.0
        """What the last solve cost."""
        self.slow = False
        """Whether the last iteration looked too slow to finish with."""

    @property
    def exhausted(self) -> bool:
        return self._drop < _LEAST_DROP

    def correct(self, values: Floats, right: Floats, request: Request) -> None:
        """Add x, or some way towards it, to the values."""
        self.work, self.slow = 0.0, False
        if self.rung == Rung.SWEEPS:
            steps = self._sweeps(values, right, request.centred)
            self._follow(steps, self._sweep_work, request, 6 * self._setup_work)
        elif self.rung == Rung.KRYLOV:
            self._krylov(values, right, np.copy, 0.0, request, 8 * self._setup_work)
        else:
            self._by_factor(values, right, request)
        self._spent += self.work
        cheap = self._rows.row_length <= 4  # then a factor costs no more than a few Krylov steps
        if self.slow and self._spent > self._setup_work * (0.2 if cheap else 1):
            self._climb(skip=cheap and self.rung == Rung.SWEEPS)

    def _climb(self, skip: bool = False) -> None:
        self._factor, self._spent = None, 0.0
        if self.rung == Rung.INCOMPLETE:  # try the two dear methods again, with more to spend
            self.rung = Rung.DISSECTION
            self._max_flops *= 30
            self._drop /= 10
        else:
            self.rung = Rung(self.rung + 1 + skip)

    def _sweeps(self, values: Floats, right: Floats, centred: bool) -> Iterator[float]:
        step, following = right, np.empty_like(right)
        low, high = float(step.min()), float(step.max())
        while True:
            centre = (low + high) / 2 if centred else 0.0
            yield max(high - centre, centre - low)
            low, high = self._rows.spread(centre, step, following, values)
            step, following = following, step

    def _krylov(
        self,
        values: Floats,
        right: Floats,
        precondition: LinearMap,
        extra_work: float,
        request: Request,
        allowance: float,
    ) -> bool:
        x = np.zeros_like(values)

        def multiply(vector: Floats) -> Floats:
            image = self._rows.deficit(vector)
            if request.centred:  # moves the slowest mode, the constant, out of the way
                image += vector.mean()
            return image

        steps = bicgstab(multiply, precondition, right, x)
        step_work = self._sweep_work + 2 * len(x) + 3 * _CALL + extra_work
        met = self._follow(steps, step_work, request, allowance)
        if largest(right - multiply(x)) < largest(right):  # the recurrence can drift
            values += x
            return met
        self.slow = True
        return False

    def _follow(
        self, sizes: Iterator[float], step_work: float, request: Request, allowance: float
    ) -> bool:
        """Step until the goal is met (True), or it is time to stop or to change method."""
        least: list[float] = []
        for size in sizes:
            if size <= request.goal:
                self.slow = False
                return True
            self._budget.check()
            self.work += step_work
            least.append(min(size, least[-1]) if least else size)
            count = len(least)
            if count < 8:
                continue
            gained = math.log(least[count // 3] / least[-1]) / (count - count // 3) + 1e-9
            needed = math.log(least[-1] / max(request.final, 1e-9 * least[0]))
            self._forecast = step_work * (count + needed / gained)
            self.slow = not self._forecast < allowance
            if count * step_work > (
                min(request.enough, allowance / 8) if self.slow else request.enough
            ):
                return False
        self.slow = True
        return False

    def _by_factor(self, values: Floats, right: Floats, request: Request) -> None:
        stale, entries = self._rows.version - self._factored, self._rows.entries
        if self._factor is not None and stale:
            # An old factor is a good preconditioner until many actions have changed.
            if self.rung == Rung.DISSECTION and stale < len(values) * E("STALE", 0.005):
                limit = request._replace(final=request.goal, enough=0)
                if self._krylov(values, right, self._factor.solve, 8 * entries, limit, math.inf):
                    return
                self._factor, self.slow = None, False
                return
            self._factor = None
        while self._factor is None:
            if self.exhausted:
                return
            self._factor, self._factored = self._factorise(), self._rows.version
            if self._factor is None:
                self._climb()
        if self.rung == Rung.INCOMPLETE:
            patient = request._replace(enough=max(request.enough, self._setup_work))
            self._krylov(
                values, right, self._factor.solve, 4 * entries, patient, self._max_flops / 4
            )
        else:
            values += self._factor.solve(right)

    def _factorise(self) -> _Factor | None:
        operator, rows = self._operator, self._rows.compact()
        leak = np.where(operator.terminal, 1.0, operator.leak)
        entries = len(rows.columns)
        self.work += self._setup_work
        if self.rung == Rung.DISSECTION:
            plan = self._plan or self._make_plan(rows)
            if plan is None:
                return None
            self.work += plan.flops / 40
            return plan.factor(rows, leak, operator.discount)
        exact = self.rung == Rung.ELIMINATION
        room = 3 * entries + 20_000 if exact else int(entries * (2 + self._drop**-0.5))
        return factor_by_rows(
            rows,
            leak,
            operator.discount,
            self._rows.components(),
            drop=0.0 if exact else self._drop,
            max_entries=min(room, FACTOR_BYTES // 12),
            max_work=12 * entries + 500_000 if exact else self._max_flops / 10,
        )

    def _make_plan(self, rows: Rows) -> EliminationPlan | None:
        """Where actions share their successors, one plan for all of them serves every policy."""
        operator = self._operator
        caps = self._max_flops, FACTOR_BYTES
        if operator.entries <= 10 * len(rows.columns):
            self._plan = plan_elimination(Rows(*operator.graph, np.empty(0)), *caps)
        return self._plan or plan_elimination(rows, *caps)
