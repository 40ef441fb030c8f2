"""A computed model's solution, which answers without storing the model's rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from banach.kernels.arrays import NONE, Floats, Mask
from banach.kernels.bounds.rounding import UNIT
from banach.kernels.computed import loops
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.models.computed.model import ComputedMDP
from banach.models.computed.policy import ComputedPolicy
from banach.models.labels import Label
from banach.models.mdp import MDP
from banach.models.memory import require_memory
from banach.models.objectives import Objective
from banach.models.policies.policy import StagedPolicy
from banach.planning.action_values import ActionValues
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import Bounds
from banach.planning.footprint import require_table
from banach.planning.result import Lookahead, look_ahead
from banach.planning.solution import Interval, Solution, mean_of

if TYPE_CHECKING:
    import pandas as pd

_PIECE = 1 << 20


@dataclass(frozen=True)
class _Known:
    value: Any

    def __call__(self) -> Any:
        return self.value


def ahead_of(model: MDP, objective: Objective, onward: Callable[[], Bounds]) -> Lookahead:
    """Q for every pair. It stores the rows."""
    return look_ahead(SparseOperator(model.dynamics, getattr(objective, "discount", 1.0)), onward())


class _ComputedActionValues(ActionValues):
    """One state's numbers are computed when asked for. Only `by_pair` needs stored rows."""

    model: ComputedMDP

    def __init__(self, model: ComputedMDP, rows: Callable[[int, int], Floats], name: str) -> None:
        self.model, self._rows, self._name = model, rows, name

    @cached_property
    def by_pair(self) -> Floats:  # type: ignore[override]
        model = self.model
        require_memory(16 * model.survey.pairs, f"A {self._name} for every pair", "Ask by state.")
        parts = [self._rows(*block)[model.allowed_in(*block)] for block in model.blocks()]
        return np.concatenate(parts)

    def __getitem__(self, key: Label) -> Any:
        model = self.model
        if (position := model.states.find(key)) is not None:
            row = self._rows(position, position + 1)[0].tolist()
            return {action: row[model.actions.index(action)] for action in model.actions_at(key)}
        if isinstance(key, tuple) and len(key) == 2 and key[0] in model.states:
            if key[1] in (row := self[key[0]]):
                return row[key[1]]
            raise KeyError(f"Action {key[1]!r} is not allowed in state {key[0]!r}.")
        raise KeyError(model.states.unknown(key))


@dataclass(frozen=True, eq=False, repr=False)
class ComputedSolution(Solution):
    model: ComputedMDP
    _onward: Callable[[], Bounds] = field(kw_only=True)
    """What follows the first decision, to be maximised."""

    def __reduce__(self) -> tuple[Any, ...]:
        """What is worked out on demand is worked out now: it may need a GPU, or other ranks."""
        plain = {x.name: getattr(self, x.name) for x in fields(self) if x.name[0] != "_"}
        ahead = partial(ahead_of, self.model, self.objective, onward := _Known(self._onward()))
        known: dict[str, Any] = {
            "_bias": _Known(self.bias),
            "_loss": _Known(self.loss),
            "_onward": onward,
        }
        return partial(type(self), **plain, **known, _lookahead=ahead), ()

    @cached_property
    def start(self) -> Interval:
        arrays = self.values, self.lower, self.upper
        if (support := self.model.start_support) is not None:
            positions, chances = support
            if len(positions) == 1:
                return Interval(*(float(x[positions[0]]) for x in arrays))
            arrays = self.values[positions], self.lower[positions], self.upper[positions]
        else:  # a terminal state is worth 0, so its chance does not matter
            live = len(self.values) - self.model.survey.terminal
            chances = np.broadcast_to(1 / live, len(self.values))
        pieces = [slice(k, k + _PIECE) for k in range(0, len(chances), _PIECE)]
        means = []
        for array, side in zip(arrays, (0, -1, 1), strict=True):
            parts = np.array([mean_of(chances[piece], array[piece], side) for piece in pieces])
            means.append(mean_of(np.ones(len(parts)), parts, side))
        return Interval(*means)

    @cached_property
    def q(self) -> ActionValues:
        return _ComputedActionValues(
            self.model, lambda *block: self.model.sign * self._q(*block)[1] + 0.0, "q"
        )

    @cached_property
    def advantages(self) -> ActionValues:
        def rows(begin: int, end: int) -> Floats:
            q = self.model.sign * self._q(begin, end)[1]
            values = (self.values if self.bias is None else self.bias)[begin:end, None]
            return np.subtract(q, values, out=np.zeros_like(q), where=q != values)

        return _ComputedActionValues(self.model, rows, "advantage")

    def best_actions(self, state: Label) -> list[Label]:
        position = self.model.states.index(state)
        marks, q, error = (x[0] for x in self._q(position, position + 1))
        with np.errstate(invalid="ignore"):
            contending = marks & ~(q + error < np.where(np.isinf(error), -np.inf, q - error).max())
        return list(self.model.actions.take(np.flatnonzero(contending)).tolist())

    def to_frame(self) -> "pd.DataFrame":
        return self.head(len(self.values))

    def head(self, rows: int) -> "pd.DataFrame":
        import pandas as pd

        model, rows = self.model, min(rows, len(self.values))
        require_table(model, rows)
        rule = self.policy
        rule = rule.at(rule.horizon) if isinstance(rule, StagedPolicy) else rule
        assert isinstance(rule, ComputedPolicy)
        second, margin, tied = np.empty(rows, np.uint32), np.empty(rows), np.empty(rows, bool)
        for begin, end in model.blocks(rows):
            part = slice(begin, end)
            second[part], margin[part], tied[part] = self._rivals(rule, begin, end)
        columns: dict[str, Any] = {
            "state": model.states.take(np.arange(rows)),
            "action": self._named(rule.choices[:rows]),
            "value": self.values[:rows],
            "lower": self.lower[:rows],
            "upper": self.upper[:rows],
            **({} if self.bias is None else {"bias": self.bias[:rows]}),
            "second_best": self._named(second),
            "margin": margin,
            "tied": tied,
        }
        return pd.DataFrame(columns, copy=True)

    def _rivals(self, rule: ComputedPolicy, begin: int, end: int) -> tuple[Any, Floats, Mask]:
        marks, q, error = self._q(begin, end)
        rows, held = np.arange(end - begin), np.minimum(rule.choices[begin:end], q.shape[1] - 1)
        marks[rows, held] = False
        second = np.where(marks, np.maximum(q, np.finfo(float).min), -np.inf).argmax(axis=1)
        exists, mine, other = marks.any(axis=1), q[rows, held], q[rows, second]
        margin = np.subtract(mine, other, out=np.zeros_like(mine), where=mine != other)
        tied = exists & (np.abs(margin) <= error[rows, held] + error[rows, second])
        return np.where(exists, second, NONE), np.where(exists, margin, np.nan), tied

    @cached_property
    def _basis(self) -> tuple[Floats, Floats | None]:
        """The values that Q leads on to, and their radii unless some are infinite."""
        with np.errstate(all="ignore"):
            bounds = self._onward()
            return bounds.values, bounds.radius() if bounds.widest < math.inf else None

    def _q(self, begin: int, end: int) -> tuple[Mask, Floats, Floats]:
        """For some states: the allowed actions, their Q to be maximised, and its error."""
        model, (values, radius) = self.model, self._basis
        marks, discount = model.allowed_in(begin, end), getattr(self.objective, "discount", 1.0)
        cuts = even_cuts(end - begin, (end - begin) * model.width)
        q, error, onward = np.full(marks.shape, -np.inf), *np.zeros((2, *marks.shape))
        kernel, shared = model.kernel(loops.fill_advantages), (cuts, begin, marks)
        if radius is None:
            onward += np.inf
        else:
            in_parallel(kernel, *shared, radius, discount, 0.0, onward, error)
            onward += error
        in_parallel(kernel, *shared, values, discount, model.sign, q, error)
        return marks, q, (error + onward) * (1 + 4 * UNIT)
