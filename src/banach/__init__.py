"""Sequential decisions under uncertainty, solved with proven error bounds.

`__init__.pyi` lists the names. Each is imported on first use, so that `banach --help` does not wait
for NumPy and Numba.
"""

import lazy_loader

__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("plot")  # `help` and `import *` would load it, though its extra may be missing


def __dir__() -> list[str]:
    return __all__
