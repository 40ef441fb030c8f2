"""What the homes in this machine's memory have in common."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from numpy.typing import NDArray

from banach.kernels.arrays import Floats, Indices
from banach.kernels.computed import loops
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.models.computed.functions import fingerprint
from banach.planning.bellman.protocol import Rule, Span


@cache
def _compiled(rule: Rule) -> Callable[..., tuple[float, float, float]]:
    return loops.applying(rule, fingerprint(rule)[:16])


def whole(parts: Iterable[tuple[float, float]]) -> Span:
    least, greatest = zip(*parts, strict=True)
    return Span(min(least), max(greatest))


class LocalHome:
    """Vectors are NumPy arrays. The work is on the states from `begin` to `end`: at first, all."""

    leads = True

    def __init__(self, n_states: int) -> None:
        self.n_states, self.begin, self.end = n_states, 0, n_states

    def agree(self, wish: bool) -> bool:
        return wish

    def put(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    def fetch(self, vector: NDArray[Any]) -> NDArray[Any]:
        return vector

    def each(
        self, rule: Rule, policy: Indices, x: Floats, y: Floats, z: Floats, a: float, b: float
    ) -> tuple[float, float, float]:
        count = self.end - self.begin
        cuts = [self.begin + cut for cut in even_cuts(count, count)]
        parts = in_parallel(_compiled(rule), cuts, policy, x, y, z, float(a), float(b))
        first, second, third = map(max, zip(*parts, strict=True))
        return first, second, third
