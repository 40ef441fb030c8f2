"""What solvers may ask of a Bellman operator, whether its rows are stored or computed, and whether
it runs on threads, MPI ranks or a GPU."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import NONE, Floats, Indices, Mask
from banach.kernels.bellman.elementwise import Mapped
from banach.models.computed.checking import ModelStats
from banach.models.mdp import MDP
from banach.models.policies import Policy

Vector: TypeAlias = Any
"""A number for each state, wherever the operator keeps it. Solvers never look inside one."""

Elementwise: TypeAlias = Callable[[float, float, float, float, float], Mapped]
"""A plain function of one state's numbers, for a `VectorSpace` to compile."""


class Span(NamedTuple):
    least: float
    greatest: float

    @property
    def width(self) -> float:
        return self.greatest - self.least

    @property
    def middle(self) -> float:
        return self.least / 2 + self.greatest / 2

    @classmethod
    def over(cls, parts: list[tuple[float, float]]) -> "Span":
        if len(parts) == 1:
            return cls(*parts[0])
        return cls(min(parts)[0], max(part[1] for part in parts))


class Summary(NamedTuple):
    """What an elementwise function reported, over all the states."""

    least: float
    greatest: float
    error: float
    """The greatest error, or 0."""
    relative: float
    """The greatest relative error, or 0."""

    @classmethod
    def over(cls, parts: list[Any]) -> "Summary":
        if len(parts) == 1:
            return cls(*parts[0])
        least, *others = zip(*parts, strict=True)
        return cls(min(least), *map(max, others))


class Estimate(NamedTuple):
    """A number for each pair, and a bound on its error."""

    value: Floats
    error: Floats


class Pay(NamedTuple):
    """How many times to count each reward, and its absolute value."""

    rewards: float
    sizes: float


REWARDS, SIZES = Pay(1.0, 0.0), Pay(0.0, 1.0)


class VectorSpace(Protocol):
    """Where several processes share the work, all call each method, and get the same back."""

    def put(self, array: NDArray[Any]) -> Vector:
        """A vector from a float64 or uint32 array of all states. It may take the array over."""

    def fetch(self, vector: Vector) -> NDArray[Any]:
        """An array of all states. It may share memory with the vector."""

    def map(
        self, function: Elementwise, policy: Vector, xyz: tuple[Vector, ...], a: float, b: float
    ) -> Summary:
        """`x[s], *report = function(x[s], y[s], z[s], a, b)`. The vectors may be the same one.

        It skips the states that are terminal by `policy`, and those where x is -inf.
        """


class Iterate(NamedTuple):
    """The vectors of one backup. It reads the first two, and fills the others."""

    values: Vector
    anchors: Vector
    """What residuals are measured from: usually the values. From 0, a `T v` that is far smaller
    than v keeps its own digits."""
    policy: Vector
    below: Vector
    above: Vector

    @classmethod
    def of(cls, vectors: VectorSpace, values: Floats) -> "Iterate":
        n, placed = len(values), vectors.put(values)
        policy = vectors.put(np.zeros(n, np.uint32))
        return cls(placed, placed, policy, vectors.put(np.zeros(n)), vectors.put(np.zeros(n)))

    def at(self, values: Vector, anchors: Vector | None = None) -> "Iterate":
        """With other values, and the same outputs."""
        return Iterate(values, values if anchors is None else anchors, *self[2:])

    def ended(self, vectors: VectorSpace) -> Mask:
        """The terminal states, once a backup has filled the policy."""
        ended: Mask = vectors.fetch(self.policy) == NONE
        return ended

    def arguments(self, pay: float, optimistic: bool) -> tuple[Any, ...]:
        """As the kernels take them."""
        if optimistic:
            return *self[:3], self.above, self.below, pay, -1.0
        return *self, pay, 1.0


class BellmanOperator(Protocol):
    """T, for one model and discount, with rewards to be maximised.

    The certificates need only that T is monotone, and that `T(v + c) = T v + discount * c`.
    Values are 0 in terminal states. A policy is a uint32 vector, with `NONE` in terminal states
    and otherwise the operator's own code for an action.
    """

    @property
    def n_states(self) -> int: ...

    @property
    def discount(self) -> float: ...

    @property
    def vectors(self) -> VectorSpace: ...

    @property
    def stats(self) -> ModelStats: ...

    @property
    def diameter(self) -> int:
        """A guess at the steps that it takes to cross the model."""

    @property
    def decode(self) -> Callable[[MDP, Indices], Policy]:
        """Makes the user's policy from the model and the codes."""

    def residual_bounds(
        self, iterate: Iterate, *, paid: bool = True, optimistic: bool = False
    ) -> Span:
        """Fill a greedy `policy`, `below <= T_policy v - anchors` and `above >= T v - anchors`,
        rounding allowed for. Returns the least `below` and the greatest `above`.

        Both are exactly 0 if all their terms are, in terminal states, and where the anchor is -inf.
        An action that may lead to a value of -inf is worth -inf. Unless `paid`, rewards count as 0.

        If `optimistic`, the policy is the one that attains `above`, and the span means nothing.
        """

    def apply_policy(self, iterate: Iterate, out: Vector, stride: float, pay: Pay) -> Span:
        """`out = v + stride * (T_policy v - v)`, roughly. Returns the range of `T_policy v - v`.

        A state worth -inf stays so, and counts as 0.
        """
