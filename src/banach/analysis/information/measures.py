"""Measures of distributions given directly.

A distribution is a sequence, an array, a Series or a mapping to probabilities. A joint one is a
dense or sparse matrix, a DataFrame, or a mapping from (x, y) to probabilities.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from banach.analysis.information.terms import (
    divergence_terms,
    nats_per_unit,
    row_entropies,
    row_sums,
)
from banach.analysis.labelled import Labelled
from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.kernels.distributions import HAS_ZERO, UNORDERED
from banach.linalg.rows import Rows, owners_of
from banach.models.build.boundary import is_mapping
from banach.models.build.distributions import Wording, distributions, tidy_rows
from banach.models.build.matrices import (
    floats,
    is_pandas,
    is_sparse,
    numbers,
    rows_from,
    rows_from_entries,
)
from banach.models.labels import Label, Labels, encode, named


def entropy(p: Any, base: float = 2) -> float:
    """H(p). For a joint distribution, the joint entropy."""
    joint = is_sparse(p) and p.ndim == 2
    chances = _joint(p).weights if joint else _distribution(p, "the distribution")[1]
    whole = np.array([0, len(chances)], np.uint32)
    return float(row_entropies(whole, chances)[0]) / nats_per_unit(base)


def kl_divergence(p: Any, q: Any, base: float = 2) -> float:
    """D(p || q); inf if p allows what q does not. Labelled distributions are matched by label."""
    unit = nats_per_unit(base)
    first, second = _side_by_side(p, q)
    possible = first > 0
    if not second[possible].all():
        return math.inf
    terms = divergence_terms(first[possible], second[possible])
    return float(terms.sum() + second[~possible].sum()) / unit


def conditional_entropy(joint: Any, base: float = 2) -> float:
    """H(Y | X), where X picks the row of the joint distribution and Y the column."""
    starts, _, weights = _joint(joint)
    rows = owners_of(starts)
    totals = row_sums(rows, weights, len(starts) - 1)
    return float(totals @ row_entropies(starts, weights / totals[rows])) / nats_per_unit(base)


def mutual_information(joint: Any, base: float = 2) -> float:
    """I(X; Y) of a joint distribution."""
    starts, columns, weights = _joint(joint)
    rows = owners_of(starts)
    x, y = np.bincount(rows, weights)[rows], np.bincount(columns, weights)[columns]
    total = (weights * (np.log(weights / x) - np.log(y))).sum()
    return max(float(total), 0.0) / nats_per_unit(base)


def _side_by_side(p: Any, q: Any) -> tuple[Floats, Floats]:
    """The chances that p and q give to the same outcomes."""
    if is_pandas(p, "DataFrame") and is_pandas(q, "DataFrame"):
        p, q = (
            {(x, y): cell for y, column in frame.items() for x, cell in column.items()}
            for frame in (p, q)
        )
    if is_sparse(p) and is_sparse(q) and p.ndim == 2 and p.shape == q.shape:
        (p_cells, first), (q_cells, second) = (
            (owners_of(rows.starts) * p.shape[1] + rows.columns, rows.weights)
            for rows in (_joint(p), _joint(q))
        )
        codes = np.unique(np.r_[p_cells, q_cells], return_inverse=True)[1]
    else:
        (p_names, first), (q_names, second) = _distribution(p, "p"), _distribution(q, "q")
        if p_names is None or q_names is None:
            if isinstance(p, Mapping) or isinstance(q, Mapping):
                raise ModelError(
                    "One distribution is a mapping and the other has no labels. Label both."
                )
            if np.shape(p) != np.shape(q):
                raise ModelError(
                    f"p has shape {np.shape(p)} and q has {np.shape(q)}. They must match."
                )
            return first, second
        if p_names == q_names:
            return first, second
        codes = encode([*p_names, *q_names], "outcome")[1].astype(np.intp)
    count, split = int(codes.max()) + 1, len(first)
    return row_sums(codes[:split], first, count), row_sums(codes[split:], second, count)


def _checked(chances: Floats, names: Labels | None, subject: str) -> Floats:
    """The chances normalised, or an error that names the wrong one."""
    outcomes = Labels(range(len(chances)), "outcome") if names is None else names
    advice = Wording(lambda _: subject, "Give probabilities that sum to 1.")
    _, columns, weights = distributions(rows_from(chances), outcomes, advice)
    return row_sums(columns, weights, len(chances))


def _distribution(given: Any, subject: str) -> tuple[Labels | None, Floats]:
    names = None
    if is_mapping(given):
        names, given = named(given.keys(), None, "outcome"), [p for _, p in given.items()]
    elif isinstance(given, Labelled) and given.labels is not None and given.ndim == 1:
        (names,) = given.labels
    chances = floats(given, "probabilities")
    if not chances.ndim or not chances.size or (names is not None and chances.ndim > 1):
        raise ModelError(f"Give {subject} as a sequence of probabilities, or a mapping to them.")
    return names, _checked(chances.ravel(), names, subject)


def _joint(given: Any) -> Rows:
    """The positive entries, normalised as a whole."""
    if is_mapping(given):
        keys: list[Label] = list(given.keys())
        if not keys or not all(isinstance(key, tuple) and len(key) == 2 for key in keys):
            raise ModelError("A joint distribution as a mapping is `{(x, y): probability}`.")
        (names, rows), (_, columns) = (encode(part, "outcome") for part in zip(*keys, strict=True))
        chances = _distribution(given, "the joint distribution")[1]
        entries = rows_from_entries(rows, columns, chances, len(names))
    else:
        matrix = numbers(given, "joint probabilities")
        if matrix.ndim != 2:
            raise ModelError(f"A joint distribution is a matrix, not of shape {matrix.shape}.")
        entries = rows_from(matrix)
        if (wrong := ~(np.isfinite(entries.weights) & (entries.weights >= 0))).any():
            k = int(wrong.argmax())
            raise ModelError(
                f"The joint probability in row {owners_of(entries.starts)[k]}, column "
                f"{entries.columns[k]} is {entries.weights[k]}. Give a number from 0 to 1."
            )
        entries.weights[:] = _checked(entries.weights, None, "the joint distribution")
    return tidy_rows(entries, HAS_ZERO | UNORDERED).merged
