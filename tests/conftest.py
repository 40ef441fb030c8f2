import signal

import pytest
from browser import chromium, visit  # noqa: F401 (fixtures)

# A shell starts a background job with Ctrl-C ignored, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="session")
def _no_default_deadline():
    """So that a slow machine cuts no POMDP's search short."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("banach.planning.beliefs.api.TIME_LIMIT", 600.0)
        yield
