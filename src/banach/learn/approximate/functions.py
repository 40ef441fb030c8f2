"""Functions of a row of numbers and a flat vector of parameters, with their gradients."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from banach.errors import ModelError
from banach.learn.approximate.observations import Array

MOST_PARAMETERS = 50_000_000
LEAST_WEIGHT = 1e-4

Pullback: TypeAlias = Callable[[Array], Array]
"""From a gradient in the outputs to the gradient in the parameters."""


def checked_size(size: float) -> int:
    if size > MOST_PARAMETERS:
        raise ModelError(
            f"This policy class would need over {MOST_PARAMETERS:,} parameters here. "
            "Choose a smaller one."
        )
    return int(size)


class Function(ABC):
    size: int
    outputs: int
    dtype: type = np.float64

    @abstractmethod
    def initial(self, rng: np.random.Generator) -> Array:
        """Parameters under which the outputs are near 0."""

    @abstractmethod
    def vjp(self, parameters: Array, x: Array) -> tuple[Array, Pullback]: ...

    def apply(self, parameters: Array, x: Array) -> Array:
        return self.vjp(parameters, x)[0]

    def apply_each(self, parameters: Array, x: Array) -> Array:
        """Each row of `x` under its own row of parameters."""
        pairs = zip(parameters, x, strict=True)
        return np.concatenate([self.apply(own, row[None]) for own, row in pairs])

    def spread(self) -> Array:
        """For each parameter, a deviation that moves the outputs by about 1."""
        return np.ones(self.size)

    def constrain(self, parameters: Array) -> None:  # noqa: B027
        """Bring parameters back into their domain, in place."""


class Lookup(Function):
    """The mean of the table's rows that `x` lists: one for a table, several for tile coding."""

    def __init__(self, rows: float, outputs: int) -> None:
        self.size, self.outputs = checked_size(rows * outputs), outputs

    def initial(self, rng: np.random.Generator) -> Array:
        return np.zeros(self.size)

    def vjp(self, parameters: Array, x: Array) -> tuple[Array, Pullback]:
        def back(slopes: Array) -> Array:
            shares = np.repeat(slopes / x.shape[1], x.shape[1], axis=0)
            return np.bincount(self._cells(x).ravel(), shares.ravel(), self.size)

        return parameters.reshape(-1, self.outputs)[x].sum(axis=1) / x.shape[1], back

    def apply_each(self, parameters: Array, x: Array) -> Array:
        means: Array = parameters[np.arange(len(x))[:, None, None], self._cells(x)].mean(axis=1)
        return means

    def _cells(self, x: Array) -> Array:
        cells: Array = x[:, :, None] * self.outputs + np.arange(self.outputs)
        return cells


class LogLookup(Lookup):
    """Logs of positive weights, whose softmax is the weights divided by their sum."""

    def initial(self, rng: np.random.Generator) -> Array:
        return np.ones(self.size)

    def vjp(self, parameters: Array, x: Array) -> tuple[Array, Pullback]:
        weights, back = super().vjp(parameters, x)
        return np.log(weights), lambda slopes: back(slopes / weights)

    def apply_each(self, parameters: Array, x: Array) -> Array:
        logs: Array = np.log(super().apply_each(parameters, x))
        return logs

    def constrain(self, parameters: Array) -> None:
        # An action with no weight is never tried, so it could never come back.
        np.maximum(parameters, LEAST_WEIGHT, out=parameters)


class Dense(Function):
    """Parameters that are a matrix and a bias for each layer."""

    def __init__(self, shapes: Sequence[tuple[int, int]]) -> None:
        self.outputs, self.size, self._places = shapes[-1][1], 0, []
        for shape in shapes:
            middle = self.size + shape[0] * shape[1]
            self._places.append((slice(self.size, middle), shape, slice(middle, middle + shape[1])))
            self.size = checked_size(middle + shape[1])

    def layers(self, parameters: Any) -> list[tuple[Any, Any]]:
        lead = parameters.shape[:-1]
        return [
            (parameters[..., matrix].reshape(lead + shape), parameters[..., bias])
            for matrix, shape, bias in self._places
        ]

    def initial(self, rng: np.random.Generator) -> Array:
        parameters: Array = np.zeros(self.size, self.dtype)
        *hidden, _ = self.layers(parameters)
        for matrix, _ in hidden:
            matrix[:] = rng.standard_normal(matrix.shape) * math.sqrt(2 / max(matrix.shape))
        return parameters

    def spread(self) -> Array:
        deviations = np.empty(self.size)
        for matrix, bias in self.layers(deviations):
            matrix[:] = bias[:] = 1 / math.sqrt(len(matrix))
        return deviations


class Perceptron(Dense):
    """With no hidden layer it is linear. At these sizes NumPy ends before JAX has compiled."""

    def __init__(self, widths: Sequence[int], activation: str = "tanh") -> None:
        super().__init__(list(pairwise(widths)))
        self.linear, self._rectified = len(widths) == 2, activation == "relu"
        self.dtype = np.float64 if self.linear else np.float32

    def vjp(self, parameters: Array, x: Array) -> tuple[Array, Pullback]:
        layers, inputs = self.layers(parameters), [x]
        for matrix, bias in layers[:-1]:
            sums = inputs[-1].dot(matrix)
            sums += bias
            inputs.append(self._activate(sums))

        def back(slopes: Array) -> Array:
            slopes, parts = slopes.astype(self.dtype, copy=False), []
            ones: Array = np.ones(len(slopes), self.dtype)
            for (matrix, _), given in zip(layers[::-1], inputs[::-1], strict=True):
                parts += [ones.dot(slopes), given.T.dot(slopes).ravel()]
                if given is not x:
                    slopes = slopes.dot(matrix.T)
                    slopes *= given > 0 if self._rectified else 1 - given * given
            return np.concatenate(parts[::-1])

        return inputs[-1].dot(layers[-1][0]) + layers[-1][1], back

    def apply_each(self, parameters: Array, x: Array) -> Array:
        for depth, (matrices, biases) in enumerate(self.layers(parameters)):
            x = ((self._activate(x) if depth else x)[:, None] @ matrices)[:, 0] + biases
        return x

    def _activate(self, sums: Array) -> Array:
        active: Array = np.maximum(sums, 0, out=sums) if self._rectified else np.tanh(sums, sums)
        return active
