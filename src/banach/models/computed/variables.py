"""States that are every combination of some integer variables. No label is stored."""

import ast
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.models.labels import Label, Labels

MOST_STATES = 2**32 - 2


class _Combinations(Sequence[Label]):
    def __init__(self, ranges: Sequence[range]) -> None:
        self._ranges, self._size = ranges, math.prod(map(len, ranges))

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Label]:
        return product(*self._ranges)

    def __getitem__(self, position: Any) -> Any:
        rest = range(self._size)[position]
        if isinstance(rest, range):
            return [self[k] for k in rest]
        parts = []
        for values in reversed(self._ranges):
            rest, digit = divmod(rest, len(values))
            parts.append(values[digit])
        return tuple(reversed(parts))


class Grid(Labels):
    """Tuples in dictionary order, so that the last variable changes fastest; or plain integers."""

    def __init__(self, variables: Mapping[str, int | range] | int | range) -> None:
        self._given = variables
        self.scalar = not isinstance(variables, Mapping)
        named = variables if isinstance(variables, Mapping) else {"state": variables}
        self.variables = {str(name): _as_range(name, span) for name, span in named.items()}
        self.ranges = tuple(self.variables.values())
        self.shape = tuple(map(len, self.ranges))
        if not self.ranges:
            raise ModelError("A model needs a state variable, as in {'stock': range(100)}.")
        if (size := math.prod(self.shape)) > MOST_STATES:
            raise ModelError(
                f"The variables make {size:,} states, and the limit is {MOST_STATES:,}. "
                "Narrow their ranges, or count in larger units."
            )
        self.kind = "state"
        self._names = self.ranges[0] if self.scalar else _Combinations(self.ranges)

    def find(self, label: Label) -> int | None:
        if self.scalar:
            return super().find(label)
        if not isinstance(label, tuple) or len(label) != len(self.ranges):
            return None
        position = 0
        for part, values in zip(label, self.ranges, strict=True):
            if (digit := Labels(values, "value").find(part)) is None:
                return None
            position = position * len(values) + digit
        return position

    def match(self, label: Label) -> int | None:
        try:
            return self.find(ast.literal_eval(label) if isinstance(label, str) else label)
        except (ValueError, SyntaxError, TypeError):
            return None

    def nearest(self, label: Label) -> str:
        if self.scalar:
            return super().nearest(label)
        spans = (f"{name} from {span[0]} to {span[-1]}" for name, span in self.variables.items())
        return f" A state is a tuple of {', '.join(spans)}."

    def take(self, positions: NDArray[np.integer]) -> NDArray[Any]:
        digits = np.unravel_index(positions, self.shape)
        columns = [digit + span.start for digit, span in zip(digits, self.ranges, strict=True)]
        if self.scalar:
            return columns[0]
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return np.fromiter(rows, object, len(positions))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Grid):
            return (self.scalar, self.ranges) == (other.scalar, other.ranges)
        return super().__eq__(other)

    __hash__ = Labels.__hash__

    def __reduce__(self) -> tuple[Any, Any]:
        return Grid, (self._given if self.scalar else self.variables,)

    def coding(self) -> tuple[Callable[..., Any], ...]:
        """Plain functions: a position's state, a state's position, and whether it is in range.

        They are written out for each variable, since compiled code cannot make a tuple in a loop.
        """
        digits, terms, tests, stride = [], [], [], len(self)
        for k, span in enumerate(self.ranges):
            stride //= len(span)
            digit = f"np.uint32(position) // np.uint32({stride})"
            digit = f"np.uint32({digit}) % np.uint32({len(span)})" if k else digit
            digits.append(f"np.int64({digit}) + {span.start}")
            offset = f"(np.int64({'state' if self.scalar else f'state[{k}]'}) - {span.start})"
            terms.append(f"{offset} * {stride}")
            tests.append(f"(np.uint64({offset}) < np.uint64({len(span)}))")
        return (
            written("position", digits[0] if self.scalar else f"({', '.join(digits)},)"),
            written("state", f"np.uint64({' + '.join(terms)})"),
            written("state", " & ".join(tests)),
        )


def written(parameters: str, expression: str, **names: Any) -> Callable[..., Any]:
    """A function from source text that is made of our own words and of integers."""
    function: Callable[..., Any] = eval(f"lambda {parameters}: {expression}", {"np": np, **names})
    return function


def _as_range(name: str, span: object) -> range:
    if isinstance(span, Integral) and not isinstance(span, bool):
        span = range(int(span))
    if not isinstance(span, range) or span.step != 1 or not span:
        raise ModelError(
            f"Variable {name!r} needs a range of consecutive integers, such as range(10) or "
            f"range(-5, 6), not {span!r}."
        )
    if max(-span.start, span.stop) > 2**53:
        raise ModelError(f"Variable {name!r} must stay within ±2**53, and is {span!r}.")
    return span
