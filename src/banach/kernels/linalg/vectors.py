"""Vector arithmetic in one pass. Unlike BLAS, the sums do not depend on the thread count."""

from banach.kernels.arrays import Floats
from banach.kernels.runtime.jit import vector_kernel


@vector_kernel
def dot(x: Floats, y: Floats) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@vector_kernel
def combine(a: float, x: Floats, b: float, y: Floats) -> None:
    """Replace x by a x + b y."""
    for i in range(len(x)):
        x[i] = a * x[i] + b * y[i]
