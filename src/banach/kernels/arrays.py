"""The kinds of array that kernels take."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.uint32]
Integers: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

NONE = 0xFFFFFFFF
"""Stands for "no index" in an array of indices."""

MAX_ENTRIES = 2**31 - 1
"""The most states, pairs or transitions that can be stored."""

EPSILON = 2.0**-53
"""The resolution of float64, by which a search tells progress from noise. No bound rests on it."""
