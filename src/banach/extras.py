"""Import an optional dependency, or say how to install it."""

from importlib import import_module
from types import ModuleType


class MissingExtra(ModuleNotFoundError):
    """An optional dependency is not installed. The message gives the command."""


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, which comes with the named extra."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in (module, module.partition(".")[0]):
            raise  # it is installed, but broken
        raise MissingExtra(
            f"This needs {error.name}, which is not installed. "
            f'In your copy of Banach\'s repository, run: pip install ".[{extra}]"',
            name=error.name,
        ) from None
