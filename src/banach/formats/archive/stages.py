"""A finite-horizon policy, saved as its changes from one stage to the next."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.formats.archive.container import Record, vector
from banach.models.mdp import MDP
from banach.models.policies import Policy, Rule, StagedPolicy
from banach.models.policies.coerce import MappedRules
from banach.models.policies.stage_rules import StageRules


def pack_stages(policy: StagedPolicy) -> Record:
    """Each rule is a vector: a pair per state or, if any rule mixes, a chance per pair.

    If sure rules leave out some states, they are saved as chances too, under the name "taken".
    """
    sure = "pairs" if policy.unspecified is None else "taken"
    return _changes(policy, sure) or _changes(policy, "probabilities")


def _changes(policy: StagedPolicy, field: str) -> Record:
    stages, places, values = [], list[NDArray[Any]](), list[NDArray[Any]]()
    previous: NDArray[Any] | None = None
    for stage in range(policy.same_from):
        rule = policy.at(stage + 1)
        entries: NDArray[Any]
        if isinstance(rule, Policy):
            entries = rule.pairs if field == "pairs" else rule.given_probabilities()
        elif field == "probabilities":
            entries = rule.given_probabilities()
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
        "field": field,
        "stages": np.array(stages, np.int64),
        "lengths": np.array([len(part) for part in places], np.int64),
        "places": np.concatenate(places),
        "values": np.concatenate(values),
    }


def unpack_stages(record: Record, model: MDP, build: Callable[[Record], Rule]) -> StagedPolicy:
    stages, rules = (
        vector(record, "stages", np.int64),
        StageRules(record["horizon"], len(model.actions)),
    )
    lengths = vector(record, "lengths", np.int64, len(stages))
    places, values = vector(record, "places", np.uint32, int(lengths.sum())), record["values"]
    if stages[0] != 0 or (np.diff(stages) <= 0).any():
        raise ValueError("its stages are out of order")
    rule, ends = values[: lengths[0]].copy(), lengths.cumsum()
    for stage, begin, end in zip(stages.tolist(), ends - lengths, ends, strict=True):
        rule[places[begin:end]] = values[begin:end]
        build({record["field"]: rule})  # which checks it
        rules.append(stage, rule)
    return StagedPolicy(
        model, MappedRules(rules, partial(_built, build, record["field"])), rules.same_from
    )


def _built(build: Callable[[Record], Rule], field: str, rule: NDArray[Any]) -> Rule:
    return build({field: rule})
