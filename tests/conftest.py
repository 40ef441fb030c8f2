import signal

from browser import chromium, visit  # noqa: F401 (fixtures)

# A shell starts a background job with Ctrl-C ignored, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
