"""Make Ctrl-C work even inside a library call that does not return to Python."""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from banach.formats.atomic import discard_drafts

GRACE_SECONDS = 0.5
"""How long the usual `KeyboardInterrupt` gets to end the process by itself."""

_spared = threading.Event()


@contextmanager
def sparing_one_interrupt() -> Iterator[None]:
    """For a command that stops by itself on Ctrl-C, and then needs time to save its work."""
    _spared.set()
    try:
        yield
    finally:
        _spared.clear()


@contextmanager
def finishing_if_interrupted() -> Iterator[None]:
    """Ctrl-C stops every search in the block as a time limit would, and is raised at its end."""
    from banach.planning.budget import deferring_interrupts

    with sparing_one_interrupt(), deferring_interrupts(over_any_handler=True) as interrupts:
        interrupts.listen()
        yield
    if interrupts.pressed:
        raise KeyboardInterrupt


def enforce_interrupts(status: int) -> None:
    """From now on, end the process with this status soon after any SIGINT."""
    inbox, outbox = socket.socketpair()
    outbox.setblocking(False)
    signal.set_wakeup_fd(outbox.detach(), warn_on_full_buffer=False)

    def watch() -> None:
        while (number := inbox.recv(1)[0]) != signal.SIGINT or _spared.is_set():
            if number == signal.SIGINT:
                _spared.clear()
                if os.isatty(2):
                    os.write(2, b"\nStopping, with what there is. Ctrl-C again quits at once.\n")
        time.sleep(GRACE_SECONDS)
        discard_drafts()
        os._exit(status)

    threading.Thread(target=watch, name="banach-interrupts", daemon=True).start()
