"""Labels that differ only by rounding, as 0.1 + 0.2 does from 0.3, and so split one state in two.

They are refused, not merged: the user's rules may already have treated the two differently.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import fields, is_dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Indices
from banach.models.labels import Label, Labels, encode

_LEFT_OVER_BITS = 16  # the most that remain when two numbers all but cancel
_REAL: Any = (float, int, np.integer, np.float32)
_NESTED = (tuple, frozenset)
_WHOLE = 2.0**53  # larger floats have no fractions to round
_DECIMAL = re.compile(r"-?\d+(\.\d+(e[-+]\d+)?|e-\d+)")


class _Precision(NamedTuple):
    kind: type[np.floating]
    close: float
    """How far apart near-duplicates can be, relatively."""
    isolation: float
    """They are this many times closer to each other than to any other number."""
    digits: int
    """Numbers of at most this many digits are meant as they stand."""


_DOUBLE = _Precision(np.float64, close=1e-12, isolation=1e6, digits=14)
_SINGLE = _Precision(np.float32, close=1e-5, isolation=3e3, digits=6)


def check_states(states: Sequence[Label]) -> None:
    if (groups := _groups(states)) is not None:
        _refuse_repeat(groups, states, "States {!r} and {!r}")


def check_actions(actions: Labels, pair_states: Indices, pair_actions: Indices) -> None:
    """Only those that one state offers together. In different states they do no harm."""
    if (groups := _groups(actions)) is not None:
        pairs = np.unique(pair_states.astype(np.int64) * len(actions) + pair_actions)
        taken = pairs % len(actions)
        _refuse_repeat(pairs - taken + groups[taken], actions.take(taken), "Actions {!r} and {!r}")


def _refuse_repeat(keys: Any, labels: Any, subject: str) -> None:
    order = np.argsort(keys, kind="stable")
    if len(repeats := np.flatnonzero(np.diff(keys[order]) == 0)):
        first, second = (labels[k] for k in order[repeats[0] : repeats[0] + 2].tolist())
        raise ModelError(
            f"{subject.format(first, second)} differ only by rounding, and would count as two. "
            "Round them, as in round(x, 9), or count in whole units."
        )


def _groups(labels: Sequence[Label]) -> Indices | None:
    """A number for each label, which near-duplicates share. None if there can be none."""
    if isinstance(labels[:], range) or not (least := _clusters(_numbers(labels[:]))):
        return None

    def rounded(label: Label) -> Label:
        if isinstance(label, frozenset):
            return frozenset(map(rounded, label))
        if isinstance(label, tuple):
            return tuple(map(rounded, label))
        if is_dataclass(type(label)):
            return type(label), *map(rounded, _parts(label))
        if isinstance(label, str) and _DECIMAL.fullmatch(label):
            return least.get(float(label), label)
        return least.get(label, label)

    return encode(list(map(rounded, labels)), "label")[1]


def _parts(label: Any) -> Collection[Any]:
    if is_dataclass(type(label)):
        return [getattr(label, field.name) for field in fields(label) if field.compare]
    return label if isinstance(label, _NESTED) else ()


def _numbers(labels: Collection[Label]) -> list[Any]:
    """Those in the labels, at any depth, and those that a file's text spells."""
    types, found = set(map(type, labels)), list[Any]()
    if any(issubclass(kind, float | np.float32) for kind in types):  # integers alone are exact
        found = [x for x in labels if isinstance(x, _REAL) and -_WHOLE < x < _WHOLE]
    if any(issubclass(kind, str) for kind in types):
        texts = labels if types == {str} else [x for x in labels if isinstance(x, str)]
        found += map(float, filter(_DECIMAL.fullmatch, texts))
    if any(map(is_dataclass, types)):
        return found + _numbers([part for label in labels for part in _parts(label)])
    if any(issubclass(kind, _NESTED) for kind in types):
        nested = labels if types == {tuple} else [x for x in labels if isinstance(x, _NESTED)]
        return found + _numbers(set(chain.from_iterable(nested)))
    return found


def _clusters(numbers: list[Any]) -> dict[float, float]:
    """For each number that has a near-duplicate, the least of them.

    A fine grid, or a sequence that converges, also comes close, but is not isolated.
    """
    values = np.unique(np.fromiter(numbers, np.float64, len(numbers)))
    if (values == np.rint(values)).all():
        return {}
    precision = _SINGLE if np.float32 in set(map(type, numbers)) else _DOUBLE
    gaps, sizes, close = np.diff(values), np.abs(values), precision.close
    nil = sizes < close
    nil[nil] = np.ldexp(np.frexp(values[nil])[0], _LEFT_OVER_BITS) % 1 == 0
    joined = (gaps <= close * sizes[1:]) | (nil[1:] & nil[:-1])
    around, least = np.r_[np.inf, gaps, np.inf], dict[float, float]()
    for first, last in np.flatnonzero(np.diff(np.r_[False, joined, False])).reshape(-1, 2):
        cluster, width = values[first : last + 1].tolist(), values[last] - values[first]
        narrow = nil[first] or width <= close * sizes[last]
        isolated = precision.isolation * width < min(around[first], around[last + 1])
        if narrow and isolated and not all(_is_short(x, precision) for x in cluster):
            least |= dict.fromkeys(cluster, cluster[0])
    return least


def _is_short(number: float, precision: _Precision) -> bool:
    """Whether it is whole, or a short decimal such as a price or a timestamp."""
    return number.is_integer() or number == precision.kind(f"{number:.{precision.digits}g}").item()
