"""Which columns went unused, in all the tables that a command reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_noted: ContextVar[dict[str, tuple[str, ...]]] = ContextVar("unused_columns")


@contextmanager
def noting_unused_columns() -> Iterator[None]:
    token = _noted.set({})
    try:
        yield
    finally:
        _noted.reset(token)


def note_unused_columns(source: str, headers: tuple[str, ...]) -> None:
    _noted.get({})[source] = headers


def take_unused_columns() -> dict[str, tuple[str, ...]]:
    """The headers by table, for the tables that have any. Each is given only once."""
    noted = _noted.get({})
    return {source: headers for source in list(noted) if (headers := noted.pop(source))}
