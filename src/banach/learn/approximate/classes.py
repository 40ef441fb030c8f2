"""The policy classes. Each says how a row becomes inputs, and which function reads those."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from banach.errors import ModelError
from banach.extras import require
from banach.learn.approximate.features import Fourier, TileCoding
from banach.learn.approximate.functions import Function, LogLookup, Lookup, Perceptron, checked_size
from banach.learn.approximate.moments import Moments
from banach.learn.approximate.observations import Array, Features, Observations
from banach.models.numbers import as_between, as_count

Encoder: TypeAlias = Callable[[Array, Moments], Array]

FARTHEST = 10.0  # deviations from the mean, beyond which a network's inputs are clipped
MOST_STACKED = 1000


@dataclass(frozen=True)
class PolicyClass(ABC):
    _: KW_ONLY
    stack: int = 1
    """How many of the latest observations the policy sees."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "stack", at_most(self.stack, "stack", MOST_STACKED))

    @abstractmethod
    def build(self, observations: Observations, outputs: int) -> tuple[Encoder, Function]:
        """How rows become inputs, and the function that reads those."""

    def standardises(self, observations: Observations) -> bool:
        """Whether the inputs begin with the row's quantities, standardised."""
        return False

    def critic(self, observations: Observations) -> Function:
        """A function of the same inputs, for the value."""
        return self.build(observations, 1)[1]


@dataclass(frozen=True)
class Tabular(PolicyClass):
    """A parameter for each observation and action."""

    form: str = "softmax"
    """Or "weights": chances in proportion to parameters that are kept positive."""

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of(self.form, "form", ("softmax", "weights"))

    def build(self, observations: Observations, outputs: int) -> tuple[Encoder, Function]:
        if not observations.whole.all() or observations.image is not None:
            raise ModelError(
                "Tabular needs discrete observations, and these are in a Box. "
                "Use Linear(TileCoding()), or Network()."
            )
        low = observations.across("low")
        sizes = observations.across("high") - low + 1
        function = (Lookup if self.form == "softmax" else LogLookup)(
            math.prod(sizes.tolist()), outputs
        )
        strides = (np.cumprod(sizes) / sizes)[:, None]
        return lambda rows, _: (rows - low).dot(strides).astype(np.intp), function

    def critic(self, observations: Observations) -> Function:
        return Tabular().build(observations, 1)[1]


@dataclass(frozen=True)
class Linear(PolicyClass):
    """Outputs that are linear in features, with a constant term."""

    features: Features | TileCoding | Fourier | None = None
    """A function from a state or observation to numbers, or a basis. Default: the observation."""

    def __post_init__(self) -> None:
        super().__post_init__()
        given: object = self.features
        usable = callable(given) or isinstance(given, TileCoding | Fourier | None)
        if isinstance(given, type) or not usable:
            raise ModelError(
                f"`features` must be a function, TileCoding() or Fourier(); not {given!r}."
            )

    def build(self, observations: Observations, outputs: int) -> tuple[Encoder, Function]:
        if not isinstance(self.features, TileCoding | Fourier):
            encode, width = _plain(observations, np.float64, None)
            return encode, Perceptron([width, outputs])
        expand, width = self.features.over(observations)
        tiled = isinstance(self.features, TileCoding)
        function = Lookup(width, outputs) if tiled else Perceptron([width, outputs])
        return lambda rows, _: expand(rows), function

    def standardises(self, observations: Observations) -> bool:
        return not isinstance(self.features, TileCoding | Fourier)

    def critic(self, observations: Observations) -> Function:
        """Where a linear policy is best, as in a regulator, the value is still not linear."""
        if isinstance(self.features, TileCoding | Fourier) or observations.named.all():
            return super().critic(observations)
        return Perceptron([_plain(observations, np.float64, None)[1], 32, 32, 1], "relu")


@dataclass(frozen=True)
class Network(PolicyClass):
    """A multilayer perceptron or, for pictures, a small convolutional network."""

    hidden: Sequence[int] = (64, 64)
    """The widths of the perceptron's layers."""
    activation: str = "relu"
    """Or "tanh"."""

    def __post_init__(self) -> None:
        super().__post_init__()
        given: object = self.hidden
        if not isinstance(given, tuple | list) or not given:
            raise ModelError(f"`hidden` must list widths, such as (64, 64); not {given!r}.")
        object.__setattr__(self, "hidden", tuple(as_count(n, "hidden", 1) for n in given))
        one_of(self.activation, "activation", ("tanh", "relu"))

    def build(self, observations: Observations, outputs: int) -> tuple[Encoder, Function]:
        if observations.image is not None:
            require("jax", "jax")
            from banach.learn.approximate.convolution import Convolution, encode_pictures

            return partial(encode_pictures, farthest=FARTHEST), Convolution(observations, outputs)
        encode, width = _plain(observations, np.float32, FARTHEST)
        return encode, Perceptron([width, *self.hidden, outputs], self.activation)

    def standardises(self, observations: Observations) -> bool:
        return observations.image is None


def _plain(observations: Observations, dtype: type, farthest: float | None) -> tuple[Encoder, int]:
    """Quantities are standardised, and names become indicators."""
    named = observations.across("named")
    low = observations.across("low")[named]
    sizes = observations.across("high")[named] - low + 1
    quantities = int(np.count_nonzero(~named))
    width, firsts = checked_size(quantities + sizes.sum()), quantities + np.cumsum(sizes) - sizes

    def encode(rows: Array, moments: Moments) -> Array:
        standard = moments.standardise(rows)
        if farthest is not None and moments.weight:  # raw numbers may be of any size
            standard = np.minimum(np.maximum(standard, -farthest), farthest)
        if not len(sizes):
            return standard.astype(dtype, copy=False)
        x: Array = np.zeros((len(rows), width), dtype)
        x[:, :quantities] = standard[:, ~named]
        np.put_along_axis(x, (rows[:, named] - low + firsts).astype(np.intp), 1, axis=1)
        return x

    return encode, width


def at_most(count: Any, name: str, most: int) -> int:
    return int(as_between(as_count(count, name, 1), name, 1, most))


def one_of(given: Any, name: str, choices: tuple[str | None, ...]) -> None:
    if not isinstance(given, str | None) or given not in choices:
        raise ModelError(f"`{name}` must be one of {', '.join(map(repr, choices))}; not {given!r}.")
