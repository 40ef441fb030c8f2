"""What a waiting user sees, on standard error."""

import functools
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from typer import Exit

from banach.bars import terminal_bar
from banach.errors import NotConverged
from banach.formats.tables.unused import noting_unused_columns, take_unused_columns
from banach.views.text import printable

if TYPE_CHECKING:
    from banach.planning.budget import Progress


def announcing_compilation(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that it says, once, when it has to compile kernels."""

    @functools.wraps(command)
    def wrapped(**options: Any) -> None:
        from banach.kernels.runtime.jit import on_compile

        @functools.cache
        def announce() -> None:
            from banach.kernels.runtime.cache import is_writable

            unkept = "Compiling kernels. To keep them, set NUMBA_CACHE_DIR to a writable folder."
            kept = "First run: compiling kernels. Later runs reuse them."
            print(kept if is_writable() else unkept, file=sys.stderr)

        with on_compile(announce):
            command(**options)

    return wrapped


def listing_unused_columns(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that its summary ends with the columns that it did not use."""

    @functools.wraps(command)
    def wrapped(**options: Any) -> None:
        stream = sys.stderr
        with noting_unused_columns():
            try:
                command(**options)
                stream = sys.stdout
            except (Exit, NotConverged):  # these come after a summary
                stream = sys.stdout
                raise
            finally:
                if not options.get("as_json"):  # JSON has them as a field
                    print_unused_columns(stream)

    return wrapped


def print_unused_columns(stream: TextIO) -> None:
    for source, headers in take_unused_columns().items():
        print(printable(f"Columns not used in {source}: {', '.join(headers)}."), file=stream)


@contextmanager
def progress_bar() -> Iterator["Callable[[Progress], None] | None"]:
    """A `progress=` callback that shows the gap closing, or None if nobody is watching."""
    with terminal_bar() as bar:

        def show(report: "Progress") -> None:
            gap = f"{report.gap:.1e}" if math.isfinite(report.gap) else "not yet bounded"
            if bar:
                bar(report.fraction, f"gap {gap}", report.seconds)

        yield show if bar else None
