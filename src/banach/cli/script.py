"""Run a user's .py file for one of its variables."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from banach.errors import ModelError


def read_variable(path: Path, name: str) -> Any:
    """Run the file, skipping its `__main__` block, and return the variable."""
    path.open("rb").close()  # so that a missing file is not reported as a fault in the file
    folder = str(path.resolve().parent)
    if folder not in sys.path:
        sys.path.insert(0, folder)  # as `python FILE` does, so that it can import its neighbours
    with users_code(path):
        variables = runpy.run_path(str(path))
    if name not in variables:
        raise ModelError(f"{path} must set a variable named `{name}` at its top level.")
    return variables[name]


@contextmanager
def users_code(path: Path) -> Iterator[None]:
    """Send the file's prints to standard error, and report its faults with their line."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        what = str(error) if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError) and error.filename == str(path):
            lines, what = [error.lineno], f"{type(error).__name__}: {error.msg}"
        if not lines:
            raise
        message = [f"{path}, line {lines[-1]}: {what}", *getattr(error, "__notes__", ())]
        raise ModelError("\n".join(message)) from error
