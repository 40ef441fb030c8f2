"""The errors that Banach raises."""

from typing import Any


class ModelError(ValueError):
    """Bad input: the message names the place, in the user's own labels, and the fix."""


class NotConverged(RuntimeError):
    """The requested accuracy cannot be certified. `solution` is the best result so far."""

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a solve. `solution` has the bounds so far, which are true."""

    def __init__(self, solution: Any = None) -> None:
        super().__init__()
        self.solution = solution
