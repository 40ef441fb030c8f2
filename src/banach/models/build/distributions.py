"""Rows of weights checked and stored as probability distributions, for every kind of model.

`check_rows` and then `tidy_rows` work in place, on arrays that the caller owns. Together they
leave each weight within 3 u of its exact share of the row, where u = 2**-53.
"""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from banach.kernels import distributions as kernels
from banach.kernels.arrays import Floats, Indices, Mask
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.linalg.rows import Rows
from banach.models.build.faults import Faults
from banach.models.labels import Label, Labels

Result = TypeVar("Result")

_BATCH = 1 << 23  # entries between chances for Ctrl-C


class Wording(NamedTuple):
    """How faults in rows are put to the user."""

    subject: Callable[[int], str]
    """Names a row: "action 'run' in state 'worn'"."""
    if_empty: str = ""
    """The fix for a row of zeros."""
    place: Callable[[int, int], str] = lambda begin, end: ""
    """Says where a run of entries came from: " (lines 4 and 5)"."""
    if_short: Callable[[int], str] = lambda row: ""
    """The fix for a row that sums to less than 1, where its cause is known."""


class Tidied(NamedTuple):
    """Sorted rows without zeros."""

    merged: Rows
    outcomes: Rows
    """The same before repeated columns were added up: the very same object if none were."""
    payoffs: Floats | None
    """In the order of `outcomes`."""


def _batches(starts: Indices) -> Iterator[tuple[int, int]]:
    marks = np.arange(_BATCH, int(starts[-1]), _BATCH, dtype=np.uint32)
    return pairwise([0, *np.searchsorted(starts, marks).tolist(), len(starts) - 1])


def _over_rows(task: Callable[..., Result], starts: Indices, *arguments: Any) -> list[Result]:
    results: list[Result] = []
    for begin, end in _batches(starts):
        cuts = even_cuts(end - begin, int(starts[end] - starts[begin]))
        results += in_parallel(task, [begin + cut for cut in cuts], starts, *arguments)
    return results


def offsets(lengths: Any) -> Indices:
    """Where each of a run of rows starts, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.uint32)
    np.cumsum(lengths, dtype=np.uint32, out=starts[1:])
    return starts


def grouped(keys: Indices, count: int) -> tuple[Indices, Indices | None]:
    """Offsets of the groups `0..count-1`, and the stable order that forms them: None if sorted."""
    starts = offsets(np.bincount(keys, minlength=count))
    if not (keys[1:] < keys[:-1]).any():
        return starts, None
    places, order = starts.copy(), np.empty(len(keys), np.uint32)
    for begin in range(0, len(keys), _BATCH):
        kernels.group_entries(begin, min(begin + _BATCH, len(keys)), keys, places, order)
    return starts, order


def gathered(values: NDArray[Any], order: Indices) -> NDArray[Any]:
    """`values[order]`, unchecked. Threads help, as scattered reads spend their time waiting."""
    result = np.empty(len(order), values.dtype)
    in_parallel(kernels.gather, even_cuts(len(order), len(order)), values, order, result)
    return result


def row_of(starts: Indices, entry: int) -> int:
    """The row that holds an entry."""
    return int(np.searchsorted(starts, np.uint32(entry), side="right")) - 1


def any_in_rows(starts: Indices, marked: Mask) -> Mask:
    """Whether each row holds a marked entry."""
    found: Mask = np.diff(offsets(marked)[starts]) > 0
    return found


def entries_of(starts: Indices, chosen: Indices) -> Indices:
    """The positions of the entries of the chosen rows, row after row."""
    lengths = starts[chosen + 1] - starts[chosen]
    new_starts = offsets(lengths)
    entries = np.repeat(starts[chosen] - new_starts[:-1], lengths)  # wraps, and wraps back
    entries += np.arange(len(entries), dtype=np.uint32)
    return entries


def possible(weights: Any) -> Any:
    """Whether each raw probability is other than 0, rounding aside. Faulty ones count."""
    return np.logical_not((weights >= kernels.ROUNDED_ZERO) & (weights <= 0))


def check_rows(
    rows: Rows,
    targets: Labels,
    wording: Wording,
    faults: Faults,
    unused: Mask | None = None,
    stored: bool = False,
) -> int:
    """Normalise the valid rows and report the others. Returns the flags for `tidy_rows`.

    `targets` names the columns. Rows marked `unused` need only be finite. Rows that were `stored`
    before have been rounded once already, and are left exactly as they were.
    """
    flags = np.empty(rows.height, np.uint8)
    slack = 2.0**-50 if stored else 2.0**-52
    raised = reduce(or_, _over_rows(kernels.normalise_rows, *rows, len(targets), slack, flags))
    if raised & kernels.INVALID:
        if unused is not None:
            flags[unused] &= kernels.NOT_FINITE
        faults.add_where(flags & kernels.INVALID, lambda row: _fault(rows, row, targets, wording))
    return raised


def _fault(rows: Rows, row: int, targets: Labels, wording: Wording) -> str:
    begin, end = rows.starts[row : row + 2].tolist()
    columns, weights = rows.columns[begin:end], rows.weights[begin:end]
    subject = wording.subject(row)
    if (stray := columns >= len(targets)).any():
        return (
            f"A successor of {subject} is {columns.view(np.int32)[stray][0]}, which is out of "
            f"range: the {targets.kind}s are numbered from 0 to {len(targets) - 1}."
        )
    if (wrong := ~(np.isfinite(weights) & (weights >= 0))).any():
        k = int(wrong.argmax())
        target: Label = targets[int(columns[k])]
        kind = "negative" if weights[k] < 0 else "not a finite number"
        return (
            f"The probability of {target!r} for {subject} is {kind}: {weights[k]}"
            f"{wording.place(begin + k, begin + k + 1)}. Give a number from 0 to 1."
        )
    total = math.fsum(weights) if weights.max(initial=0) < 1e290 else math.inf
    if total == 0:
        fix = wording.if_empty
    elif abs(total - 100) < 0.1:
        fix = "If they are percentages, divide them by 100."
    elif abs(total - 1) < 0.015:
        fix = "If they were rounded, give more digits: the sum must be within 1e-5 of 1."
        if total < 1 and len(weights) > 5:
            fix += " If a tail was cut off, give its chance to the last outcome."
    elif total < 1:
        fix = wording.if_short(row) or "Add the missing outcome, or correct one."
    else:
        fix = "Correct or remove one."
    place = wording.place(begin, end)
    return f"The probabilities for {subject} sum to {total:.10g}, not 1{place}. {fix}".rstrip()


def tidy_rows(rows: Rows, flags: int, payoffs: Floats | None = None) -> Tidied:
    """Drop zeros, sort by column and add up repeats, as far as `flags` call for it."""
    if flags & kernels.HAS_ZERO:
        kept = rows.weights > 0
        rows = Rows(offsets(kept)[rows.starts], rows.columns[kept], rows.weights[kept])
        payoffs = None if payoffs is None else payoffs[kept]
    merged = rows
    if flags & kernels.UNORDERED:
        carried = np.empty(0) if payoffs is None else payoffs
        if repeats := sum(_over_rows(kernels.sort_rows, *rows, carried)):
            size = len(rows.columns) - repeats
            merged = Rows(np.zeros_like(rows.starts), np.empty(size, np.uint32), np.empty(size))
            for begin, end in _batches(rows.starts):
                kernels.merge_rows(begin, end, *rows, *merged)
    return Tidied(merged, rows, payoffs)


def distributions(rows: Rows, targets: Labels, wording: Wording, stored: bool = False) -> Rows:
    """Check and tidy rows that carry no payoffs, refusing them if any is faulty."""
    faults = Faults()
    flags = check_rows(rows, targets, wording, faults, stored=stored)
    faults.refuse()
    return tidy_rows(rows, flags).merged


def expectations(starts: Indices, weights: Floats, payoffs: Floats) -> tuple[Floats, Floats, bool]:
    """Each row's mean payoff and mean absolute payoff, and whether any row's payoffs vary."""
    means, sizes = np.empty(len(starts) - 1), np.empty(len(starts) - 1)
    varying = sum(_over_rows(kernels.expect_rows, starts, weights, payoffs, means, sizes))
    return means, sizes, varying > 0


def mixtures(rows: Rows, shares: Rows, width: int) -> Rows:
    """The matrix product `shares @ rows`, with compensated sums."""
    work = offsets(np.diff(rows.starts)[shares.columns])[shares.starts]
    room = int(np.minimum(np.diff(work), width).sum())
    starts, columns, weights = np.zeros_like(work), np.empty(room, np.uint32), np.empty(room)
    scratch = np.zeros(width), np.zeros(width)
    for begin, end in _batches(work):
        kernels.mix_rows(begin, end, *shares, *rows, starts, columns, weights, *scratch)
    mixed = Rows(starts, columns[: starts[-1]].copy(), weights[: starts[-1]].copy())
    return tidy_rows(mixed, kernels.UNORDERED).merged
