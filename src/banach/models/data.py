"""Further numbers that a model carries beside its rewards."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class NamedData:
    """Arrays by name. Building, changing and saving a model keep them, whatever they mean."""

    by_pair: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """In the order of the pairs."""
    by_outcome: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """In the order of the outcomes. Those with the same successor stay apart."""

    def take(self, pairs: Any, outcomes: Any) -> "NamedData":
        """The data at these positions or slices."""
        return NamedData(
            {name: values[pairs] for name, values in self.by_pair.items()},
            {name: values[outcomes] for name, values in self.by_outcome.items()},
        )


NO_NAMED_DATA = NamedData()
