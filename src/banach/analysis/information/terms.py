"""The terms that information measures add up, in nats, formed so that small ones keep digits."""

import math
from numbers import Real
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Indices
from banach.linalg.rows import owners_of


def nats_per_unit(base: Any) -> float:
    if not isinstance(base, Real) or not 1 < float(base) < math.inf:
        raise ModelError(f"`base` must be above 1, such as 2 for bits; not {base!r}.")
    return math.log(base)


def row_sums(rows: np.ndarray, terms: Floats, height: int) -> Floats:
    return np.bincount(rows, terms, height).astype(np.float64, copy=False)


def row_entropies(starts: Indices, weights: Floats) -> Floats:
    """The entropy of each row of probabilities."""
    rows, height = owners_of(starts), len(starts) - 1
    logs = np.log(weights, out=np.zeros_like(weights), where=weights > 0)
    # The logarithm of a probability near 1 is known best from the sum of the others.
    likely = weights > 0.75
    logs[likely] = np.log1p(-row_sums(rows, np.where(likely, 0, weights), height)[rows[likely]])
    return 0.0 - row_sums(rows, weights * logs, height)


def divergence_terms(p: Floats, q: Floats) -> Floats:
    """p log(p / q) - p + q, for positive p and q. No term is negative, so none cancels."""
    terms: Floats = p * (np.log(p) - np.log(q)) - p + q
    close = np.abs(p - q) < 0.5 * q
    p, q = p[close], q[close]
    excess = (p - q) / q
    series = excess**2 * (1 / 2 - excess / 6 + excess**2 / 12)
    terms[close] = q * np.where(
        np.abs(excess) < 1e-4, series, (1 + excess) * np.log1p(excess) - excess
    )
    return terms
