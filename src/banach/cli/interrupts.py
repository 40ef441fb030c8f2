"""Make Ctrl-C work even inside a library call that does not return to Python."""

import os
import signal
import socket
import threading
import time

from banach.formats.atomic import discard_drafts

GRACE_SECONDS = 0.5
"""How long the usual `KeyboardInterrupt` gets to end the process by itself."""


def enforce_interrupts(status: int) -> None:
    """From now on, end the process with this status soon after any SIGINT."""
    inbox, outbox = socket.socketpair()
    outbox.setblocking(False)
    signal.set_wakeup_fd(outbox.detach(), warn_on_full_buffer=False)

    def watch() -> None:
        while inbox.recv(1)[0] != signal.SIGINT:
            pass
        time.sleep(GRACE_SECONDS)
        discard_drafts()
        os._exit(status)

    threading.Thread(target=watch, name="banach-interrupts", daemon=True).start()
