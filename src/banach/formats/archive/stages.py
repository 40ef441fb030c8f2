"""A finite-horizon policy, saved as its changes from one stage to the next."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.formats.archive.container import Record, vector
from banach.models.policies.coerce import Rule
from banach.models.policies.policy import Policy, StagedPolicy


def pack_stages(policy: StagedPolicy) -> Record:
    """Each rule is a vector: a pair per state or, if any rule mixes, a chance per pair."""
    return _changes(policy, mixed=False) or _changes(policy, mixed=True)


def _changes(policy: StagedPolicy, mixed: bool) -> Record:
    stages, places, values = [], list[NDArray[Any]](), list[NDArray[Any]]()
    previous: NDArray[Any] | None = None
    for stage in range(policy.same_from):
        rule = policy.at(stage + 1)
        if mixed:
            entries: NDArray[Any] = rule.pair_probabilities()
        elif isinstance(rule, Policy):
            entries = rule.pairs
        else:
            return {}
        changed = (
            np.arange(len(entries)) if previous is None else np.flatnonzero(entries != previous)
        )
        if len(changed):
            stages.append(stage)
            places.append(changed.astype(np.uint32))
            values.append(entries[changed])
        previous = entries
    return {
        "horizon": policy.horizon,
        "field": "probabilities" if mixed else "pairs",
        "stages": np.array(stages, np.int64),
        "lengths": np.array([len(part) for part in places], np.int64),
        "places": np.concatenate(places),
        "values": np.concatenate(values),
    }


class SavedStages(Sequence[Rule]):
    """Rebuilds a stage's rule when it is asked for, from each entry's latest change."""

    def __init__(self, record: Record, build: Callable[[Record], Rule]) -> None:
        self._horizon, self._field, self._build = int(record["horizon"]), record["field"], build
        self.stages = vector(record, "stages", np.int64)
        lengths = vector(record, "lengths", np.int64, len(self.stages))
        places = vector(record, "places", np.uint32, int(lengths.sum())).astype(np.int64)
        if self.stages[0] != 0 or (np.diff(self.stages) <= 0).any():
            raise ValueError("its stages are out of order")
        keys = places << 32 | np.repeat(np.arange(len(lengths)), lengths)
        order = np.argsort(keys)
        self._keys, self._values = keys[order], record["values"][order]
        self._entries = np.arange(lengths[0]) << 32

    def __len__(self) -> int:
        return self._horizon

    def __getitem__(self, position: Any) -> Any:
        latest = np.searchsorted(self.stages, range(self._horizon)[position], "right") - 1
        found = np.searchsorted(self._keys, self._entries | latest, "right") - 1
        return self._build({self._field: self._values[found]})
