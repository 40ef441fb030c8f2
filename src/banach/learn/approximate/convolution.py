"""A small convolutional network for pictures. Importing this needs JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from banach.learn.approximate.functions import Dense, Pullback
from banach.learn.approximate.moments import Moments
from banach.learn.approximate.observations import Array, Observations

_STRIDES, _FILTERS, _HIDDEN = (4, 2), (16, 32), 256
_LEAST_SIDE = 20  # that both filters fit into
_MOST_ROWS = 32  # whose layers stay in a CPU's cache: twice as fast as 256
_UNIT = 256  # inputs are whole 256ths, which take half the memory of floats


class Convolution(Dense):
    """16 filters of 8 x 8 at stride 4, 32 of 4 x 4 at stride 2, and 256 units, all rectified."""

    dtype = np.float32

    def __init__(self, observations: Observations, outputs: int) -> None:
        assert observations.image is not None
        # Frames, and perhaps colours, are the axes other than the two that span the picture.
        shape = observations.image.tolist()
        colours = len(shape) == 4 or (len(shape) == 3 and shape[2] < shape[0])
        *frames, height, width, depth = shape if colours else [*shape, 1]
        self._shape = observations.stack * int(np.prod(frames)), height, width, depth
        channels, shapes = self._shape[0] * depth, []
        # The margin lets the filters reach the last rows and columns.
        self._margins = [
            (0, max(_LEAST_SIDE - side, -(side - _LEAST_SIDE) % 8)) for side in (height, width)
        ]
        sides = np.array([height, width]) + [after for _, after in self._margins]
        for stride, filters in zip(_STRIDES, _FILTERS, strict=True):
            shapes.append((4 * stride * stride * channels, filters))
            channels, sides = filters, sides // stride - 1
        flat = channels * int(sides.prod()) + (observations.horizon is not None)
        super().__init__([*shapes, (flat, _HIDDEN), (_HIDDEN, outputs)])
        self._apply = jax.jit(self._forward)
        self._add_gradient = jax.jit(self._backward, donate_argnums=0)
        self._made_from = observations, outputs

    def __reduce__(self) -> tuple[Any, ...]:
        return Convolution, self._made_from  # compiled functions cannot be pickled

    def apply(self, parameters: Array, x: Array) -> Array:
        layers = jax.device_put(self.layers(parameters))
        return np.concatenate([self._apply(layers, part) for part in _parts(x)])[: len(x)]

    def vjp(self, parameters: Array, x: Array) -> tuple[Array, Pullback]:
        def back(slopes: Array) -> Array:
            layers = jax.device_put(self.layers(parameters))
            total = jax.tree.map(jnp.zeros_like, layers)
            for pair in zip(_parts(x), _parts(slopes.astype(np.float32)), strict=True):
                total = self._add_gradient(total, layers, *pair)
            return np.concatenate([np.asarray(part).ravel() for part in jax.tree.leaves(total)])

        return self.apply(parameters, x), back

    def _forward(self, layers: Any, rows: Any) -> Any:
        count, pixels = len(rows), int(np.prod(self._shape))
        x = rows[:, :pixels].reshape(count, *self._shape).transpose(0, 2, 3, 1, 4)
        x = x.reshape(*x.shape[:3], -1).astype(jnp.float32) / _UNIT
        x = jnp.pad(x, [(0, 0), *self._margins, (0, 0)])
        *filters, hidden, last = layers
        for stride, (matrix, bias) in zip(_STRIDES, filters, strict=True):
            kernel = matrix.reshape(2 * stride, 2 * stride, -1, len(bias))
            x = jax.lax.conv_general_dilated(
                x, kernel, (stride, stride), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            x = jax.nn.relu(x + bias)
        x = jnp.concatenate([x.reshape(count, -1), rows[:, pixels:] / _UNIT], axis=1)
        return jax.nn.relu(x @ hidden[0] + hidden[1]) @ last[0] + last[1]

    def _backward(self, total: Any, layers: Any, rows: Any, slopes: Any) -> Any:
        (gradient,) = jax.vjp(lambda at: self._forward(at, rows), layers)[1](slopes)
        return jax.tree.map(jnp.add, total, gradient)


def encode_pictures(rows: Array, moments: Moments, farthest: float) -> Array:
    """Without its mean, a picture shows what moves, and that is learned far sooner."""
    scale = moments.mean.astype(np.float32), moments.deviation.astype(np.float32)
    mean, deviation = scale if moments.weight else (0.0, 255.0)
    parts = [_standardise(part, mean, deviation, farthest) for part in _parts(rows)]
    return np.concatenate(parts)[: len(rows)]


@jax.jit
def _standardise(rows: Any, mean: Any, deviation: Any, farthest: Any) -> Any:
    return (_UNIT * jnp.clip((rows - mean) / deviation, -farthest, farthest)).astype(jnp.int16)


def _parts(rows: Array) -> list[Array]:
    """Every new shape is compiled afresh, so the last part is padded to one of a few."""
    *parts, last = (rows[first : first + _MOST_ROWS] for first in range(0, len(rows), _MOST_ROWS))
    missing = next(size for size in (1, 16, _MOST_ROWS) if size >= len(last)) - len(last)
    return [*parts, np.pad(last, [(0, missing), (0, 0)]) if missing else last]
