"""Integer casts for use inside kernels, where they cost nothing."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

at = cast(Callable[[Any], int], np.uint64)
"""An unsigned index needs no check for wrapping round, so loops over it can vectorise."""

signed = cast(Callable[[Any], int], np.int64)
"""Keeps a difference from wrapping round, and a constant from compiling a kernel of its own."""
