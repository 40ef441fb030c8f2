"""The spectral gap.

Eigenvalues are handled as rates, 1 - eigenvalue, so that those close to 1 keep their digits.
"""

import math
from collections.abc import Callable
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from banach.analysis.arguments import as_chain
from banach.analysis.chains.steps import MAX_SQUARED, squarings
from banach.analysis.chains.structure import Structure, structure_of
from banach.errors import NotConverged
from banach.kernels.arrays import Floats
from banach.lazy import scipy
from banach.linalg.balance import balance, pin_heaviest, reversible_weights
from banach.linalg.refinement import LinearSystem
from banach.linalg.rows import owners_of
from banach.linalg.submatrices import keep_entries
from banach.linalg.systems import cheap_plan
from banach.models.build.matrices import rows_from

Rates: TypeAlias = NDArray[np.complex128]

ALWAYS_DENSE, MAX_DENSE = 500, 4000
"""The most states for which all eigenvalues are computed: at once, and as a last resort."""
MAX_WORK = 3e10

_TINY = 1e-8
"""Below this, rounding in the matrix's diagonal spoils a rate."""
_NEARLY_PERIODIC = 1e-10
"""Below this, rounding spoils the gap of an eigenvalue that is not near 1."""
_DOUBLINGS = 26
_SHIFT = 1e-10
_BASIS, _NEAREST = 30, 12


def spectral_gap(chain: Any) -> float:
    """1 minus the second largest modulus of an eigenvalue. Its inverse is the relaxation time.

    It is 0 if the chain is periodic or has several recurrent classes.
    """
    structure, steps = structure_of(as_chain(chain)), 1.0
    while structure.mixes and steps < 1e300:
        rates = _Generator(structure).slow_rates()
        if not ((np.abs(rates) > 1e-3) & (_gaps(rates) < _NEARLY_PERIODIC)).any():
            if (tiny := np.abs(rates) < _TINY).any():
                rates = np.append(rates[~tiny], _slowest_rates(structure))
            gap = float(np.clip(_gaps(rates).min(initial=1.0), 0, 1))
            return gap if steps == 1 else -math.expm1(math.log1p(-gap) / steps)
        # Many steps at once widen the gap, and their matrix takes no subtraction to form.
        if structure.rows.height > MAX_SQUARED:
            raise NotConverged(
                f"The chain is nearly periodic. Its spectral gap is below {_NEARLY_PERIODIC}, "
                f"which takes at most {MAX_SQUARED:,} states to resolve."
            )
        power = next(islice(squarings(structure.rows), _DOUBLINGS, None))
        structure, steps = Structure(rows_from(power)), steps * 2**_DOUBLINGS
    return 0.0


def _gaps(rates: Rates) -> Floats:
    gaps: Floats = (2 * rates.real - np.abs(rates) ** 2) / (1 + np.abs(1 - rates))
    return np.where(np.abs(rates) < 0.5, gaps, 1 - np.abs(1 - rates))


class _Generator:
    """A matrix with the eigenvalues of I - P, made as nearly symmetric as scaling allows.

    With a drift, those of I - P itself can be too sensitive to compute. Steps between classes do
    not affect them, and are left out.
    """

    def __init__(self, structure: Structure) -> None:
        rows, classes, size = structure.rows, structure.classes, structure.rows.height
        sources = owners_of(rows.starts)
        kept = (classes[sources] == classes[rows.columns]) & (sources != rows.columns)
        self._inner = inner = keep_entries(rows, kept)
        self._outflows = LinearSystem(rows, np.zeros(size)).diagonal
        self._symmetric = reversible_weights(inner) is not None
        moves, shares = inner.to_scipy(size), structure.shares
        self._left = np.sqrt(shares)
        if self._symmetric:
            moves = moves.sqrt().multiply(moves.T.sqrt())
            self._right = self._left
        else:
            scales = np.sqrt(
                np.maximum(shares if shares.all() else balance(inner, classes), 1e-300)
            )
            moves = scipy.sparse.diags_array(scales) @ moves @ scipy.sparse.diags_array(1 / scales)
            self._left, self._right = shares / scales, scales * structure.recurrent
        self._matrix = (scipy.sparse.diags_array(self._outflows) - moves).tocsr()
        # A state alone in its class has its outflow as a rate.
        self._alone = np.diff(inner.starts) == 0
        self._plain_rates = self._outflows[self._alone & ~structure.recurrent]

    def slow_rates(self) -> Rates:
        """Rates other than the stationary one, among which is that with the smallest gap."""
        linked = np.flatnonzero(~self._alone)
        rates = self._sparse_rates() if len(linked) > ALWAYS_DENSE else None
        if rates is None:
            if len(linked) > MAX_DENSE:
                raise NotConverged(
                    "The largest eigenvalues lie too close together to find the spectral gap "
                    f"within {MAX_WORK:.0e} operations. Use `mixing_time` with a `start`."
                )
            dense = self._matrix[linked][:, linked].toarray()
            rates = np.linalg.eigvalsh(dense) if self._symmetric else np.linalg.eigvals(dense)
            if self._right[linked].any():
                rates = np.delete(rates, np.abs(rates).argmin())
        return np.append(rates, self._plain_rates).astype(np.complex128)

    def _deflated(self, x: Floats) -> Floats:
        """Without its stationary part."""
        return x - self._right * float((self._left * x).sum())

    def _sparse_rates(self) -> Any:
        # Powers of the matrix pull apart eigenvalues of nearly equal modulus.
        for power, restarts in ((1, 8), (16, 8), (128, 12), (1024, 30)):
            affordable = min(MAX_WORK, 3 * len(self._left) ** 3) / (
                power * _BASIS * (self._matrix.nnz + 5 * len(self._left))
            )
            if affordable >= 1 and (found := self._by_power(power, min(restarts, affordable))):
                return found
            if power == 1 and (nearest := self._by_inverse()) is not None:
                return nearest
        return None

    def _by_power(self, power: int, restarts: float) -> list[complex]:
        def advance(x: Floats) -> Floats:
            for _ in range(power):
                x = self._deflated(x - self._matrix @ x)
            return x

        found = _dominant(advance, len(self._left), 1, int(restarts), self._symmetric, 1e-7 * power)
        if found is None or abs(found[0]) > 1 - 1e-3:  # too close to 1 for this accuracy
            return []
        return [1 - abs(found[0]) ** (1 / power)]

    def _by_inverse(self) -> Rates | None:
        """The rates nearest 0, if those of the eigenvalues elsewhere cannot have a smaller gap."""
        if (plan := cheap_plan(self._inner)) is None:
            return None
        order = np.argsort(plan.tree.homes, kind="stable")  # SuperLU's own can take minutes to find
        count = 1 if self._symmetric else _NEAREST
        if (rates := self._nearest(-_SHIFT, count, order)) is None:
            return None
        # By Gershgorin, all rates lie in the disc of this radius that touches 0.
        radius, gap = self._outflows[~self._alone].max(), _gaps(rates).min()
        if self._symmetric:
            far = rates[:0] if 2 - 2 * radius >= gap else self._nearest(2 + _SHIFT, 1, order)
            return None if far is None else np.append(rates, far)
        enough = np.abs(rates).max() ** 2 * (1 - radius) >= 2 * gap * radius
        return rates if enough else None

    def _nearest(self, rate: float, count: int, order: NDArray[np.intp]) -> Rates | None:
        size = len(self._left)
        shifted = (self._matrix - rate * scipy.sparse.eye_array(size)).tocsr()
        ordered, ranks = shifted[order][:, order].tocsc(), np.argsort(order)
        factor = scipy.sparse.linalg.splu(ordered, "NATURAL", diag_pivot_thresh=0)

        def invert(x: Floats) -> Floats:
            return self._deflated(factor.solve(self._deflated(x)[order])[ranks])

        for tolerance, restarts in ((1e-9, 4), (1e-4, 20)):  # a continuum has no sharp edge
            found = _dominant(invert, size, count, restarts, self._symmetric, tolerance)
            if found is not None:
                return rate + 1 / found
        return None


def _dominant(
    apply: Callable[[Floats], Floats],
    size: int,
    count: int,
    restarts: int,
    symmetric: bool,
    tolerance: float,
) -> Rates | None:
    """The eigenvalues of largest modulus, or None if they do not converge."""
    if size <= 2 * _BASIS:
        values = np.linalg.eigvals([apply(unit) for unit in np.eye(size)])
        return values[np.argsort(-np.abs(values))[:count]].astype(np.complex128)
    sparse: Any = scipy.sparse.linalg
    operator = sparse.LinearOperator((size, size), apply, dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(size)
    options = {"ncv": _BASIS, "maxiter": restarts, "tol": tolerance, "return_eigenvectors": False}
    try:
        values = (sparse.eigsh if symmetric else sparse.eigs)(operator, count, v0=start, **options)
    except sparse.ArpackError:
        return None
    return np.asarray(values, np.complex128)


def _slowest_rates(structure: Structure) -> Rates:
    """The rates nearest 0, to their full relative accuracy, through subtraction-free solves."""
    rows, shares = structure.rows, structure.shares
    if (plan := cheap_plan(rows)) is None:
        raise NotConverged(
            f"The spectral gap is below {_TINY}, and the chain is too large to tell."
        )
    if (pinned := pin_heaviest(plan, rows, np.zeros(rows.height, np.uint32), shares)) is None:
        return np.zeros(1, np.complex128)  # below the range of float64
    factor, _ = pinned
    unit = factor.solve(np.ones(rows.height)).max()

    def invert(x: Floats) -> Floats:
        solved = factor.solve((x - shares @ x) / unit)
        return solved - float(shares @ solved)

    # The nearest rate need not have the least real part, so take its neighbours too if they come.
    for count, restarts in ((_NEAREST, 3), (1, 50)):
        if (found := _dominant(invert, rows.height, count, restarts, False, 1e-10)) is not None:
            rates: Rates = 1 / unit / found[np.abs(found) > 1e-4 * np.abs(found).max()]
            return rates
    raise NotConverged(f"The spectral gap is below {_TINY}, and its value did not converge.")
