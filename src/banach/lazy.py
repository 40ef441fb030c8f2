"""Libraries that are slow to import. Each is imported when something is first read from it.

`lazy_loader.load` would list them in `sys.modules` at once, as if they were in use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["pd", "scipy"]


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # tools that inspect a module look for such names
            raise AttributeError(attribute)
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import pandas as pd
    import scipy
else:
    pd, scipy = _LazyModule("pandas"), _LazyModule("scipy")
