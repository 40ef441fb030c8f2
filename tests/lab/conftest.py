import secrets
import threading

import pytest

from banach.lab.access import Guard
from banach.lab.server import listen, server_for
from banach.lab.studio import Studio


@pytest.fixture(scope="module")
def serve():
    """`serve(model)` starts a lab on a free port, and gives its address with its token."""
    running, secret = [], secrets.token_hex()

    def start(model=None, name="", port=0):
        listener, token = listen(port), secrets.token_hex()
        server = server_for(Studio(model, 0.95, name), Guard(token, secret))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        running.append((server, thread))
        address = "http://{}:{}/?token={}".format(*listener.getsockname(), token)
        thread.start()
        return address

    def stop_last():
        server, thread = running.pop()
        server.should_exit = True
        thread.join()

    start.stop_last = stop_last
    yield start
    while running:
        stop_last()


@pytest.fixture(scope="module")
def lab(serve):
    return serve()
