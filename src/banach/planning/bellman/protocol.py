"""What a place must offer for the drivers to run there: a CPU, a GPU, or a team of processes."""

from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy.typing import NDArray

from banach.models.computed.checking import ModelStats

Vector: TypeAlias = Any
"""A number for each state, wherever the home keeps it. Drivers never look inside one."""

Rule: TypeAlias = Callable[[float, float, float, float, float], tuple[float, float, float, float]]
"""A plain function of one state's numbers, from `rules.py`, for the home to compile."""


class Pay(Enum):
    """How many times to count each reward, and its absolute value."""

    REWARDS = 1.0, 0.0
    SIZES = 0.0, 1.0
    NOTHING = 0.0, 0.0


class Span(NamedTuple):
    least: float
    greatest: float

    @property
    def width(self) -> float:
        return self.greatest - self.least


class Home(Protocol):
    """The Bellman operator of one model, with rewards to be maximised.

    A policy is a uint32 vector, with `NONE` in terminal states and otherwise the home's own code
    for a choice. Values are 0 in terminal states. Where several processes share the work, all run
    the driver, and every method returns the same to each.
    """

    @property
    def n_states(self) -> int: ...

    @property
    def survey(self) -> ModelStats:
        """Of the whole model."""

    @property
    def breadth(self) -> int:
        """A guess at the steps that it takes to cross the model."""

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes files."""

    def agree(self, wish: bool) -> bool:
        """Whether any process wishes it. Whatever a clock decides goes through here."""

    def put(self, array: NDArray[Any]) -> Vector:
        """A vector from a float64 or uint32 array of all states. It may take the array over."""

    def fetch(self, vector: Vector) -> NDArray[Any]:
        """An array of all states. It may share memory with the vector."""

    def bound(
        self,
        values: Vector,
        policy: Vector,
        below: Vector,
        above: Vector,
        discount: float,
        *,
        fixed: bool = False,
        paid: bool = True,
        anchored: bool = True,
    ) -> Span:
        """Fill a greedy `policy`, `below <= T_policy v - v` and `above >= T v - v`, rounding
        allowed for. Returns the least `below` and the greatest `above`.

        With `fixed` the policy is given, and is the only choice. Without `paid` every reward is 0.
        Both residuals are exactly 0 if all their terms are, in terminal states, and in states
        worth -inf. A choice that may lead to such a state is worth -inf.

        Unless `anchored`, v is not subtracted: a `T v` far smaller than v keeps its own digits.
        """

    def follow(
        self,
        values: Vector,
        policy: Vector,
        out: Vector,
        discount: float,
        *,
        stride: float = 1.0,
        pay: Pay = Pay.REWARDS,
    ) -> Span:
        """`out = v + stride * (T_policy v - v)`, roughly. Returns the range of `T_policy v - v`.

        A state worth -inf stays so, and counts as 0.
        """

    def each(
        self, rule: Rule, policy: Vector, x: Vector, y: Vector, z: Vector, a: float, b: float
    ) -> tuple[float, float, float]:
        """`x[s], *marks = rule(x[s], y[s], z[s], a, b)`. Returns the greatest of each mark.

        It skips terminal states, and those where x is -inf. The vectors may be the same one.
        """
