"""Pickles of what `pickle` alone refuses, so that results can cross between processes."""

import io
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle


def by_value(thing: object, without: Callable[[object], bool] = lambda _: False) -> bytes:
    """With lambdas and closures, for `pickle.loads`. Objects that `without` picks become None."""

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: object) -> Any:
            return (type(None), ()) if without(part) else super().reducer_override(part)

    Pickler(buffer := io.BytesIO()).dump(thing)
    return buffer.getvalue()


class Portable:
    """A function that can be pickled, even if it is a lambda or a closure."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (by_value(self.function),)


def _restored(data: bytes) -> Portable:
    return Portable(pickle.loads(data))
