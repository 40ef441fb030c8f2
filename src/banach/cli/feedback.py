"""What a waiting user sees, on standard error."""

import functools
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from banach.planning.budget import Progress

QUIET_SECONDS = 0.3
"""A job that ends this soon shows no bar."""


def announcing_compilation(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that it says, once, when it has to compile kernels."""

    @functools.wraps(command)
    def wrapped(**options: Any) -> None:
        from banach.kernels.jit import on_compile

        @functools.cache
        def announce() -> None:
            print("First run: compiling kernels. Later runs reuse them.", file=sys.stderr)

        with on_compile(announce):
            command(**options)

    return wrapped


@contextmanager
def progress_bar() -> Iterator["Callable[[Progress], None] | None"]:
    """A `progress=` callback that shows the gap closing, or None if nobody is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    with ExitStack() as stack:

        @functools.cache
        def opened() -> Callable[..., None]:
            from rich import progress
            from rich.console import Console

            bar = progress.Progress(
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TextColumn("{task.description}"),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            stack.enter_context(bar)
            bar.console.show_cursor()  # a forced exit could not bring it back
            return functools.partial(bar.update, bar.add_task("", total=1))

        def show(report: "Progress") -> None:
            if report.seconds >= QUIET_SECONDS:
                gap = f"{report.gap:.1e}" if math.isfinite(report.gap) else "not yet bounded"
                opened()(
                    completed=report.fraction, description=f"gap {gap}  {report.seconds:.0f} s"
                )

        yield show
