"""The command line: one file per command.

Modules here import NumPy, Numba and pandas inside functions only, to keep `--help` quick.
"""

import gc
import io
import os
import sys
from collections.abc import Sequence
from enum import IntEnum
from functools import partial
from typing import NoReturn

from banach.cli import ranks
from banach.cli.interrupts import enforce_interrupts
from banach.errors import ModelError, NotConverged
from banach.extras import MissingExtra
from banach.views.text import printable


class Status(IntEnum):
    """Exit statuses."""

    FAILED = 1
    BAD_INPUT = 2
    NOT_CONVERGED = 3
    INTERRUPTED = 130


def main() -> NoReturn:
    """Run the command line as a process of its own."""
    enforce_interrupts(Status.INTERRUPTED)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports make most of a short run's objects, and collecting among them frees nothing.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:], *ranks.launch())
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str], size: int = 1, rank: int = 0) -> int:
    """Run one command and return its exit status. Expected faults become one plain message."""
    try:
        from banach.cli.app import app

        try:
            command = partial(app, list(arguments), prog_name="banach")
            if size > 1:
                ranks.share(command, arguments, size, rank)
            else:
                command()
        finally:
            sys.stdout.flush()
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        return _complain(str(stop.code), Status.FAILED)
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except BrokenPipeError:  # the reader has seen enough; stop Python's last flush failing too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Status.FAILED
    except (ModelError, MissingExtra, UnicodeError) as error:
        return _complain(str(error), Status.BAD_INPUT)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        return _complain(message, Status.BAD_INPUT)
    except NotConverged as error:
        return _complain(str(error), Status.NOT_CONVERGED)
    except MemoryError:
        return _complain("There is not enough memory for this model.", Status.FAILED)
    return 0


def _complain(message: str, status: Status) -> int:
    print("Error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return status
