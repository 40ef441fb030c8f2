"""Vectors in this process's memory."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from numpy.typing import NDArray

from banach.kernels.arrays import Floats, Indices
from banach.kernels.bellman.elementwise import map_states
from banach.kernels.runtime.jit import inlined, specialised
from banach.kernels.runtime.sources import source_checksum
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.planning.bellman.protocol import Elementwise, Summary


@cache
def _kernel(function: Elementwise) -> Callable[..., Any]:
    key = f"{function.__name__}_{source_checksum(inspect.getfile(function))}"
    return specialised(map_states, {"function": inlined(function)}, key)


class HostVectors:
    """A `VectorSpace` of NumPy arrays."""

    def put(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def fetch(self, vector: NDArray[Any]) -> NDArray[Any]:
        return vector

    def map(
        self, function: Elementwise, policy: Indices, xyz: tuple[Floats, ...], a: float, b: float
    ) -> Summary:
        cuts = even_cuts(len(policy), len(policy))
        return Summary.over(in_parallel(_kernel(function), cuts, policy, *xyz, float(a), float(b)))
