"""A small convolutional network for pictures. Importing this needs JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from banach.learn.approximate.functions import Dense, Pullback
from banach.learn.approximate.observations import Array, Observations

_STRIDES, _FILTERS, _HIDDEN = (4, 2), (16, 32), 256
_MOST_ROWS = 256


class Convolution(Dense):
    """16 filters of 8 x 8 at stride 4, 32 of 4 x 4 at stride 2, and 256 units, all rectified."""

    dtype = np.float32

    def __init__(self, observations: Observations, outputs: int) -> None:
        assert observations.image is not None
        shape = [1, *observations.image.tolist()][-3:]
        self._channels_last = shape[2] < shape[0]
        self._shape = observations.stack, *shape
        channels, height, width = np.roll(shape, int(self._channels_last)).tolist()
        channels, shapes = channels * observations.stack, []
        for stride, filters in zip(_STRIDES, _FILTERS, strict=True):
            shapes.append((4 * stride * stride * channels, filters))
            channels, height, width = filters, max(height // stride, 2) - 1, width // stride
            width = max(width, 2) - 1
        flat = channels * height * width + (observations.horizon is not None)
        super().__init__([*shapes, (flat, _HIDDEN), (_HIDDEN, outputs)])
        self._apply = jax.jit(self._forward)
        self._pull = jax.jit(lambda theta, x: jax.vjp(lambda p: self._forward(p, x), theta))
        self._back = jax.jit(lambda back, slopes: back(slopes)[0])

    def apply(self, parameters: Array, x: Array) -> Array:
        parts = [self._apply(parameters, _padded(part)) for part in _parts(x)]
        return np.concatenate(parts)[: len(x)]

    def pull(self, parameters: Array, x: Array) -> tuple[Array, Pullback]:
        outputs, backs = zip(*(self._pull(parameters, _padded(p)) for p in _parts(x)), strict=True)

        def back(slopes: Array) -> Array:
            pairs = zip(backs, _parts(slopes.astype(np.float32)), strict=True)
            return np.array(sum(self._back(own, _padded(part)) for own, part in pairs))

        return np.concatenate(outputs)[: len(x)], back

    def _forward(self, parameters: Any, rows: Any) -> Any:
        count, pixels = len(rows), int(np.prod(self._shape))
        x = rows[:, :pixels].reshape(count, *self._shape)
        x = x.transpose((0, 2, 3, 1, 4) if self._channels_last else (0, 3, 4, 1, 2))
        x = x.reshape(*x.shape[:3], -1)
        *filters, hidden, last = self.layers(parameters)
        for depth, (stride, (matrix, bias)) in enumerate(zip(_STRIDES, filters, strict=True)):
            x = jax.nn.relu(_convolve(x, matrix if depth else matrix / 255, stride) + bias)
        x = jnp.concatenate([x.reshape(count, -1), rows[:, pixels:] / 255], axis=1)
        return jax.nn.relu(x @ hidden[0] + hidden[1]) @ last[0] + last[1]


def _convolve(x: Any, matrix: Any, stride: int) -> Any:
    """A filter two strides wide, as one matrix product over blocks of a stride's width."""
    count, height, width, channels = x.shape
    down, across = height // stride, width // stride
    blocks = x[:, : down * stride, : across * stride]
    blocks = blocks.reshape(count, down, stride, across, stride * channels).swapaxes(2, 3)
    blocks = blocks.reshape(count * down * across, -1).astype(jnp.float32)
    y = (blocks @ matrix.reshape(blocks.shape[1], -1)).reshape(count, down, across, 4, -1)
    y = jnp.pad(y, [(0, 0), (0, int(down == 1)), (0, int(across == 1)), (0, 0), (0, 0)])
    return y[:, :-1, :-1, 0] + y[:, :-1, 1:, 1] + y[:, 1:, :-1, 2] + y[:, 1:, 1:, 3]


def _parts(rows: Array) -> list[Array]:
    return [rows[first : first + _MOST_ROWS] for first in range(0, len(rows), _MOST_ROWS)]


def _padded(rows: Array) -> Array:
    """Every new shape is compiled afresh, so only a few are used."""
    missing = next(size for size in (1, 16, 64, _MOST_ROWS) if size >= len(rows)) - len(rows)
    return np.pad(rows, [(0, missing), (0, 0)]) if missing else rows
