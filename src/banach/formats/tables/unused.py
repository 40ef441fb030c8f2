"""Which columns went unused, in all the tables that a command reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_noted: ContextVar[dict[str, tuple[str, ...]]] = ContextVar("unused_columns")


@contextmanager
def noting_unused_columns() -> Iterator[dict[str, tuple[str, ...]]]:
    """A dictionary that gains the unused headers of each table that is read meanwhile."""
    token = _noted.set({})
    try:
        yield _noted.get()
    finally:
        _noted.reset(token)


def note_unused_columns(source: str, headers: tuple[str, ...]) -> None:
    _noted.get({})[source] = headers


def unused_columns() -> list[str]:
    return [header for headers in _noted.get({}).values() for header in headers]
