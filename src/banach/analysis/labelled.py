"""Arrays that know their labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.lazy import pd
from banach.models.labels import Label, Labels

_MOST_SHOWN = 20


class Labelled(np.ndarray[tuple[int, ...], np.dtype[np.float64]]):
    """A NumPy array with labels along each axis. Whatever is computed from it has none.

    Square brackets take positions, as ever, and `at` takes labels.
    """

    labels: tuple[Labels, ...] | None = None

    def __new__(cls, values: Floats, *labels: Labels) -> "Labelled":
        array = np.asarray(values).view(cls)
        array.labels = labels or None
        return array

    def _axes(self) -> tuple[Labels, ...]:
        if self.labels is None:
            raise ModelError("This array was derived from a result, and has no labels of its own.")
        return self.labels

    def at(self, *labels: Label) -> Any:
        """The entry, or the row, with these labels."""
        axes = self._axes()
        if len(labels) > len(axes):
            raise ModelError(f"Give at most {len(axes)} labels; put a pair in its own brackets.")
        found = self[tuple(axis.index(label) for axis, label in zip(axes, labels, strict=False))]
        return Labelled(found, *axes[len(labels) :]) if np.ndim(found) else float(found)

    def to_dict(self) -> dict[Label, Any]:
        """A dictionary by label; for a matrix, a dictionary of them."""
        first, *rest = self._axes()
        rows = self.tolist()
        if rest:
            rows = [dict(zip(rest[0], row, strict=True)) for row in rows]
        return dict(zip(first, rows, strict=True))

    def to_pandas(self) -> "pd.Series[float] | pd.DataFrame":
        """A Series, or for a matrix a DataFrame."""
        axes = [pd.Index(list(x), name=x.kind, tupleize_cols=False) for x in self._axes()]
        values = np.array(self)
        return pd.Series(values, axes[0]) if self.ndim == 1 else pd.DataFrame(values, *axes)

    def __getitem__(self, key: Any) -> Any:
        return self.at(key) if isinstance(key, str) else np.asarray(self)[key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array if array is self else np.asarray(array)

    def __copy__(self) -> "Labelled":
        return Labelled(np.array(self), *(self.labels or ()))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return Labelled, (np.asarray(self), *(self.labels or ()))

    def __repr__(self) -> str:
        if self.labels is None:
            return repr(np.asarray(self))
        return f"Labelled({_entries(np.asarray(self), self.labels)})"

    def __str__(self) -> str:
        return str(np.asarray(self)) if self.labels is None else repr(self)


def _entries(values: Any, axes: Sequence[Labels]) -> str:
    if not axes:
        return f"{values:.6g}"
    pairs = zip(axes[0][:_MOST_SHOWN], values, strict=False)
    shown = ", ".join(f"{label!r}: {_entries(value, axes[1:])}" for label, value in pairs)
    return f"{{{shown}{', ...' if len(values) > _MOST_SHOWN else ''}}}"
