"""Run a user's .py file for one of its variables."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from banach.errors import ModelError


def is_script(path: Path) -> bool:
    return path.suffix.lower() == ".py"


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
def users_code(*files: Path | str | None) -> Iterator[None]:
    """Send prints to standard error, and report a fault in one of these files with its line.

    A model or policy that is written as functions runs long after its file was read.
    """
    names = {str(Path(file)) for file in files if file}
    try:
        with redirect_stdout(sys.stderr):
            yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        places = [(frame.filename, frame.lineno) for frame in frames if frame.filename in names]
        what = str(error) if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"
        if isinstance(error, SyntaxError) and error.filename in names:
            places, what = [(error.filename, error.lineno)], f"{type(error).__name__}: {error.msg}"
        if not places:
            raise
        name, line = places[-1]
        message = [f"{name}, line {line}: {what}", *getattr(error, "__notes__", ())]
        raise ModelError("\n".join(message)) from error
