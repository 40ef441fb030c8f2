"""Collecting everything that is wrong with an input before refusing it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError

_SHOWN = 5


class Faults:
    """Messages, each worded only when it is read: a large model can have millions."""

    def __init__(self) -> None:
        self._kinds: list[tuple[Sequence[int] | NDArray[Any], Callable[[int], str]]] = []

    def add(self, message: str) -> None:
        self._kinds.append(([0], lambda _: message))

    def add_where(self, wrong: NDArray[Any], describe: Callable[[int], str]) -> None:
        """A fault at each position where `wrong` is not zero."""
        if wrong.any():
            self._kinds.append((np.flatnonzero(wrong), describe))

    def __len__(self) -> int:
        return sum(len(positions) for positions, _ in self._kinds)

    def __iter__(self) -> Iterator[str]:
        for positions, describe in self._kinds:
            yield from (describe(int(position)) for position in positions)

    def refuse(self) -> None:
        """Raise, if there is any fault."""
        if self._kinds:
            raise InvalidModel(self)


class InvalidModel(ModelError):
    """The message gives the first few faults; `faults` yields them all."""

    def __init__(self, faults: Faults) -> None:
        lines = list(islice(faults, _SHOWN))
        if len(faults) > _SHOWN:
            lines.append(f"... and {len(faults) - _SHOWN:,} more.")
        super().__init__("\n".join(lines))
        self.faults = faults

    def __reduce__(self) -> tuple[type[ModelError], tuple[str]]:
        return ModelError, (str(self),)


def refuse_where(wrong: NDArray[Any], describe: Callable[[int], str]) -> None:
    """For an input that can have only one kind of fault."""
    faults = Faults()
    faults.add_where(wrong, describe)
    faults.refuse()
