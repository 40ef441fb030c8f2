"""A policy without its model, as an archive record.

Each rule is one vector: "pairs", with the pair chosen in each state, or "probabilities", with the
chance of each pair. A finite-horizon policy is saved as the changes from one stage to the next.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.formats.archive.container import Record, vector
from banach.kernels.arrays import NONE
from banach.models.build.distributions import any_in_rows
from banach.models.mdp import MDP
from banach.models.numbers import read_only
from banach.models.policies import Policy, Rule, StagedPolicy, StochasticPolicy
from banach.models.policies.coerce import MappedRules
from banach.models.policies.induced import normalised_shares
from banach.models.policies.partial import Gaps
from banach.models.policies.stage_rules import StageRules


def pack_rules(policy: Rule | StagedPolicy) -> Record:
    if isinstance(policy, StagedPolicy):
        record = _changes(policy, "pairs") or _changes(policy, "probabilities")
    else:
        field = "pairs" if isinstance(policy, Policy) else "probabilities"
        record = {field: _as_vector(policy, field)}
    return record if policy.unspecified is None else record | {"unspecified": policy.unspecified}


def _as_vector(rule: Rule, field: str) -> NDArray[Any]:
    if field == "probabilities" or not isinstance(rule, Policy):
        return rule.given_probabilities()
    pairs = rule.pairs
    if rule.gaps is not None:
        pairs[rule.gaps.omitted] = NONE
    return pairs


def _changes(policy: StagedPolicy, field: str) -> Record:
    """Empty if the field is "pairs" and a rule is random."""
    stages, places, values, previous = [], [], [], None
    for stage in range(policy.same_from):
        rule = policy.at(stage + 1)
        if field == "pairs" and not isinstance(rule, Policy):
            return {}
        entries = _as_vector(rule, field)
        changed = np.flatnonzero(entries != previous) if stage else np.arange(len(entries))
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


def unpack_rules(model: MDP, record: Record) -> Rule | StagedPolicy:
    field = "pairs" if "pairs" in record else "probabilities"
    policy = _staged(model, record) if "horizon" in record else _rule(model, field, record[field])
    if "unspecified" in record:
        policy.unspecified = read_only(vector(record, "unspecified", np.bool_, len(model.states)))
    return policy


def _staged(model: MDP, record: Record) -> StagedPolicy:
    stages = vector(record, "stages", np.int64)
    lengths = vector(record, "lengths", np.int64, len(stages))
    places, values = vector(record, "places", np.uint32, int(lengths.sum())), record["values"]
    if stages[0] != 0 or (np.diff(stages) <= 0).any():
        raise ValueError("its stages are out of order")
    has_gaps = np.count_nonzero(values == NONE) > np.count_nonzero(model.ended)
    rules = StageRules(record["horizon"], int(NONE) if has_gaps else len(model.actions))
    build = partial(_rule, model, record["field"])
    entries, ends = values[: lengths[0]].copy(), lengths.cumsum()
    for stage, begin, end in zip(stages.tolist(), ends - lengths, ends, strict=True):
        entries[places[begin:end]] = values[begin:end]
        build(entries)  # which checks them
        rules.append(stage, entries)
    return StagedPolicy(model, MappedRules(rules, build), rules.same_from)


def _rule(model: MDP, field: str, entries: NDArray[Any]) -> Rule:
    """A state for which the entries have no action gets its first as a stand-in."""
    first, record = model.first_pair, {field: entries}
    rule: Rule
    if field == "pairs":
        pairs = vector(record, field, np.uint32, len(model.states))
        if not ((pairs == NONE) | ((first[:-1] <= pairs) & (pairs < first[1:]))).all():
            raise ValueError("its policy takes an action that is not allowed")
        omitted = (pairs == NONE) & ~model.ended
        rule = Policy(model, np.where(omitted, first[:-1], pairs))
    else:
        chances = vector(record, field, np.float64, model.n_pairs).copy()
        omitted = ~any_in_rows(first, chances != 0) & ~model.ended
        chances[first[:-1][omitted]] = 1.0
        normalised_shares(model, chances)
        rule = StochasticPolicy(model, chances)
    rule.gaps = Gaps(omitted) if omitted.any() else None
    return rule
