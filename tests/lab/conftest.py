import threading

import pytest

from banach.lab.server import listen, server_for
from banach.lab.studio import Studio


@pytest.fixture(scope="module")
def serve():
    """`serve(model)` starts a lab on a free port, and gives its address."""
    running = []

    def start(model=None, name=""):
        listener = listen(0)
        server = server_for(Studio(model, 0.95, name))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        running.append((server, thread))
        address = "http://{}:{}/".format(*listener.getsockname())
        thread.start()
        return address

    yield start
    for server, _ in running:
        server.should_exit = True
    for _, thread in running:
        thread.join()


@pytest.fixture(scope="module")
def lab(serve):
    return serve()
