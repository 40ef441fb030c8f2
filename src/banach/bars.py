"""A progress bar on standard error, for someone who is watching a terminal."""

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

QUIET_SECONDS = 0.3
"""A job that ends this soon shows no bar."""


def _in_a_worker() -> bool:
    """Bars from several threads or processes would draw over each other."""
    from multiprocessing import parent_process

    return parent_process() is not None or threading.current_thread() is not threading.main_thread()


@contextmanager
def terminal_bar() -> Iterator[Callable[[float, str, float], None] | None]:
    """`show(fraction, words, seconds)`, or None in a worker or with no terminal to draw on."""
    if sys.stderr is None or not sys.stderr.isatty() or _in_a_worker():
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

        def show(fraction: float, words: str, seconds: float) -> None:
            if seconds >= QUIET_SECONDS:
                opened()(completed=fraction, description=f"{words}  {seconds:.0f} s")

        yield show
