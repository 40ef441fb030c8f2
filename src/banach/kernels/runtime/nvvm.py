"""Options of NVIDIA's compiler."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

import numba

SIMULATED = bool(numba.config.ENABLE_CUDASIM)  # type: ignore[attr-defined]


@contextmanager
def unfused() -> Iterator[None]:
    """Compile `a * b + c` with two roundings, as the CPU does for a user's functions.

    Fused, `int(0.1 * x + 0.5)` could name another state, and the GPU would solve another model.
    NVVM has an option for this, but numba-cuda has no argument that reaches it.
    """
    if SIMULATED:
        yield
        return
    nvvm: Any = import_module("numba.cuda.cudadrv.nvvm")
    with import_module("numba.cuda.core.compiler_lock").global_compiler_lock:
        usual = nvvm.compile_ir
        nvvm.compile_ir = partial(usual, fma=False)
        try:
            yield
        finally:
            nvvm.compile_ir = usual
