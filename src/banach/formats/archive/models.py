"""Models, policies and objectives as archive records. Reading one validates it afresh."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from banach.formats.archive.container import Record, vector
from banach.formats.archive.stages import SavedStages, pack_stages
from banach.kernels.arrays import NONE, Indices
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft, assemble
from banach.models.build.boundary import start_of
from banach.models.build.distributions import Wording, any_in_rows, check_rows, tidy_rows
from banach.models.build.faults import Faults
from banach.models.chain import MarkovChain
from banach.models.logged import LoggedMDP
from banach.models.mdp import MDP
from banach.models.objectives import (
    OBJECTIVES,
    Objective,
    stated_discount,
)
from banach.models.policies import Policy, StagedPolicy, StochasticPolicy
from banach.models.policies.coerce import Rule, as_values
from banach.models.policies.induced import normalised_shares
from banach.models.policies.partial import Gaps

_OBJECTIVES = {kind.name: kind for kind in OBJECTIVES}


def offsets_in(record: Record, name: str, count: int | None, total: int) -> Indices:
    """Offsets that cut `total` entries into `count` runs. Kernels would trust wrong ones."""
    starts: Indices = vector(record, name, np.uint32, None if count is None else count + 1)
    if starts[0] != 0 or starts[-1] != total or (starts[1:] < starts[:-1]).any():
        raise ValueError(f"its {name} do not fit the arrays that they index")
    return starts


def rows_in(record: Record, height: int) -> Rows:
    """Rows saved by `Rows._asdict`. Their columns and weights are still to be checked."""
    columns = vector(record, "columns", np.uint32)
    weights = vector(record, "weights", np.float64, len(columns))
    return Rows(offsets_in(record, "starts", height, len(columns)), columns, weights)


def pack_mdp(model: MDP) -> Record:
    rows, rewards = model.outcomes or (model.dynamics.rows, model.rewards)
    return {
        "states": model.states,
        "actions": model.actions,
        "start": model.start,
        "minimize": model.minimize,
        "discount": model.discount,
        "first_pair": model.dynamics.first_pair,
        "pair_actions": model.pair_actions,
        "rows": rows._asdict(),
        "rewards": rewards,
        "by_outcome": model.outcomes is not None,
        "counts": model.counts if isinstance(model, LoggedMDP) else None,
    }


def unpack_mdp(record: Record) -> MDP:
    states, actions, by_outcome = record["states"], record["actions"], record["by_outcome"]
    pair_actions = vector(record, "pair_actions", np.uint32)
    if pair_actions.max() >= len(actions):
        raise ValueError("an action is out of range")
    choices = np.diff(offsets_in(record, "first_pair", len(states), len(pair_actions)))
    pair_states = np.repeat(np.arange(len(states), dtype=np.uint32), choices)
    rows = rows_in(record["rows"], len(pair_actions))
    rewards = vector(
        record, "rewards", np.float64, len(rows.columns if by_outcome else pair_states)
    )
    start = vector(record, "start", np.float64, len(states))
    model = assemble(
        Draft(states, actions, pair_states, pair_actions, rows, rewards, by_outcome, stored=True),
        start=start,
        minimize=record["minimize"],
        terminal=choices == 0,
        keep_action_order=True,
    )
    if np.allclose(start, model.start, rtol=1e-15, atol=0):
        model = replace(model, start=start)  # to the last bit
    if record["discount"] is not None:
        model = replace(model, discount=stated_discount(record["discount"]))
    if record["counts"] is None:
        return model
    return LoggedMDP.of(model, vector(record, "counts", np.int64, len(pair_actions)))


def pack_chain(chain: MarkovChain) -> Record:
    rows = chain.rows._asdict()
    return {"states": chain.states, "start": chain.start, "rows": rows, "rewards": chain.rewards}


def unpack_chain(record: Record) -> MarkovChain:
    states, rewards, faults = record["states"], record["rewards"], Faults()
    rows, start = rows_in(record["rows"], len(states)), vector(record, "start", np.float64)
    flags = check_rows(rows, states, Wording(lambda row: f"row {row}"), faults, stored=True)
    faults.refuse()
    start_of(states, start)
    if rewards is not None:
        vector(record, "rewards", np.float64, len(states))
    return MarkovChain.of_rows(states, tidy_rows(rows, flags).merged, start, rewards)


def pack_policy(policy: Rule | StagedPolicy) -> Record:
    return {"model": pack_mdp(policy.model), "policy": pack_rules(policy)}


def unpack_policy(record: Record) -> Rule | StagedPolicy:
    return unpack_rules(unpack_mdp(record["model"]), record["policy"])


def pack_rules(policy: Rule | StagedPolicy) -> Record:
    """A policy without its model."""
    open_states = {} if policy.unspecified is None else {"unspecified": policy.unspecified}
    if isinstance(policy, Policy):
        return {"pairs": policy.given_pairs} | open_states
    if isinstance(policy, StochasticPolicy):
        return {"probabilities": policy.given_probabilities()} | open_states
    return pack_stages(policy) | open_states


def unpack_rules(model: MDP, record: Record) -> Rule | StagedPolicy:
    policy: Rule | StagedPolicy
    if "horizon" in record:
        rules = SavedStages(record, partial(_rule, model))
        policy = StagedPolicy(model, rules, same_from=int(rules.stages[-1]) + 1)
    else:
        policy = _rule(model, record)
    if "unspecified" in record:
        policy.unspecified = vector(record, "unspecified", np.bool_, len(model.states))
    return policy


def _rule(model: MDP, record: Record) -> Rule:
    """A state for which the record has no action gets its first as a stand-in."""
    first = model.dynamics.first_pair
    rule: Rule
    if "probabilities" in record:
        chances = vector(record, "probabilities", np.float64, len(model.pair_actions)).copy()
        omitted = ~any_in_rows(first, chances != 0) & ~model.ended
        chances[first[:-1][omitted]] = 1.0
        normalised_shares(model, chances)
        rule = StochasticPolicy(model, chances)
    else:
        pairs = vector(record, "pairs", np.uint32, len(model.states))
        if not ((pairs == NONE) | ((first[:-1] <= pairs) & (pairs < first[1:]))).all():
            raise ValueError("its policy takes an action that is not allowed")
        omitted = (pairs == NONE) & ~model.ended
        rule = Policy(model, np.where(omitted, first[:-1], pairs))
    rule.gaps = Gaps(omitted) if omitted.any() else None
    return rule


def pack_objective(model: MDP, objective: Objective) -> Record:
    settings: dict[str, Any] = dict(vars(objective))
    if (final := settings.get("final_values")) is not None:
        settings["final_values"] = as_values(model, final, "final values", 0.0)
    return {"name": objective.name, "settings": settings}


def unpack_objective(record: Record) -> Objective:
    objective: Objective = _OBJECTIVES[record["name"]](**record["settings"])
    return objective
