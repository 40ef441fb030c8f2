"""Users' arrays and sparse matrices, copied into our own forms."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import MAX_ENTRIES, Floats, Indices
from banach.linalg.rows import Rows
from banach.models.build.distributions import grouped, offsets
from banach.models.labels import Labels
from banach.models.memory import require_memory

_FLOAT32_ROUNDING = 1e-6


def _imported(module: str, name: str) -> Any:
    """None until the import is done, which whoever holds one of its objects has waited for."""
    found = sys.modules.get(module)  # another thread may be halfway through it
    return found and vars(found).get(name)


def is_sparse(matrix: object) -> bool:
    test = _imported("scipy.sparse", "issparse")
    return test is not None and bool(test(matrix))


def is_pandas(thing: object, kind: str) -> bool:
    """Whether this is of a pandas class such as "Series", without importing pandas to ask."""
    return isinstance(thing, _imported("pandas", kind) or ())


def numbers(given: Any, what: str) -> Any:
    """A real array, or a sparse matrix as it is. It may share memory with the user's."""
    try:
        if isinstance(given, np.ma.MaskedArray):
            given = np.ma.filled(given.astype(float), np.nan)
        array = given if is_sparse(given) else np.asarray(given)
        if array.dtype.kind == "O":
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"The {what} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        kind = "text" if array.dtype.kind in "US" else array.dtype.name
        raise ModelError(f"The {what} must be real numbers, not {kind}.")
    return array


def floats(given: Any, what: str) -> Floats:
    """A fresh, dense, contiguous copy."""
    array = numbers(given, what)
    return np.array(array.toarray() if is_sparse(array) else array, np.float64, order="C")


def by_label(given: Any, states: Labels) -> Any:
    """A `Labelled` vector as a mapping, if it is in another order. Anything else as it is."""
    labels = getattr(given, "labels", None)
    if isinstance(given, np.ndarray) and given.ndim == 1 and labels and labels[0] != states:
        return dict(zip(labels[0], given.tolist(), strict=True))
    return given


def check_order(given: Any, what: str, *orders: Labels) -> None:
    """Refuse a Series or frame, or a list of them, that has these labels in another order."""
    for part in given if isinstance(given, list | tuple) else [given]:
        if not (is_pandas(part, "Series") or is_pandas(part, "DataFrame")):
            return
        for axis in part.axes:
            if is_pandas(axis, "RangeIndex"):  # pandas' own numbering names nothing
                continue
            alike = [x for x in orders if len(x) == len(axis) and set(x) == set(axis)]
            if alike and list(axis) not in alike:
                raise ModelError(
                    f"The {what} are labelled {Labels(axis.tolist(), '')}, but are read by "
                    f"position, and the {alike[0].kind}s are {alike[0]}. Reindex them to match."
                )


def check_size(count: int, what: str) -> None:
    if count > MAX_ENTRIES:
        raise ModelError(f"The model has {count:,} {what}; the limit is {MAX_ENTRIES:,}.")
    if what == "transitions":
        advice = "A model from banach.from_step stores none."
        require_memory(16 * count, f"Storing {count:,} transitions", advice)


def _indices(given: NDArray[Any]) -> Indices:
    if given.itemsize > 4:  # so that a stray index cannot wrap round into range
        return np.clip(
            given, -1, MAX_ENTRIES, out=np.empty(len(given), np.uint32), casting="unsafe"
        )
    return given.astype(np.uint32)


def _weights(given: NDArray[Any], copy: bool = True) -> Floats:
    """As float64. A float32 rounds more coarsely, and so does its `1 - sum(others)`."""
    weights = given.astype(np.float64, copy=copy)
    if given.dtype == np.float32:
        weights[(weights < 0) & (weights > -_FLOAT32_ROUNDING)] = 0.0
    return weights


def rows_from_entries(rows: NDArray[Any], columns: NDArray[Any], weights: Any, height: int) -> Rows:
    """Entries grouped by row. Repeats stay apart, because SciPy would add them less exactly."""
    check_size(len(rows), "transitions")
    starts, order = grouped(_indices(rows), height)
    if order is not None:
        columns, weights = columns[order], weights[order]
    return Rows(starts, _indices(columns), _weights(weights))


def rows_from(matrix: Any) -> Rows:
    """A copy of the nonzeros of a result of `numbers`, with a row along its last axis."""
    check_size(matrix.shape[-1], "states")
    check_size(int(np.prod(matrix.shape[:-1])), "rows")
    if not is_sparse(matrix):
        present = matrix != 0
        lengths = np.count_nonzero(present, axis=-1).ravel()
        check_size(int(lengths.sum()), "transitions")
        columns = np.broadcast_to(np.arange(matrix.shape[-1], dtype=np.uint32), matrix.shape)
        return Rows(offsets(lengths), columns[present], _weights(matrix[present], copy=False))
    if matrix.format != "csr":
        entries = matrix.tocoo()
        return rows_from_entries(entries.row, entries.col, entries.data, matrix.shape[0])
    check_size(size := int(matrix.indptr[-1]), "transitions")
    starts = _indices(matrix.indptr)
    stored = min(len(matrix.indices), len(matrix.data))
    if starts[0] != 0 or size > stored or (starts[1:] < starts[:-1]).any():
        raise ModelError("The sparse matrix is damaged: its `indptr` does not fit its entries.")
    return Rows(starts, _indices(matrix.indices[:size]), _weights(matrix.data[:size]))
