"""Information in chains and policies."""

from typing import Any

import numpy as np

from banach.analysis.arguments import as_chain
from banach.analysis.chains import long_run
from banach.analysis.information.terms import nats_per_unit, row_entropies, row_sums
from banach.analysis.labelled import Labelled
from banach.kernels.arrays import Floats
from banach.linalg.rows import Rows, owners_of
from banach.models.arguments import stationary_policy
from banach.models.build.boundary import Start
from banach.models.mdp import MDP
from banach.models.policies import Rule
from banach.models.policies.induced import induced


def entropy_rate(chain: Any, start: Start = None, base: float = 2) -> float:
    """The long-run entropy of a step. The start matters only with several recurrent classes."""
    chain, unit = as_chain(chain), nats_per_unit(base)
    entropies = row_entropies(chain.rows.starts, chain.rows.weights)
    return float((long_run(chain, start) * entropies).sum()) / unit


def policy_entropy(model: MDP, policy: Any, base: float = 2) -> Labelled:
    """The entropy of the action in each state."""
    rule = stationary_policy(model, policy)
    entropies = row_entropies(model.dynamics.first_pair, rule.pair_probabilities())
    return _where_given(rule, entropies / nats_per_unit(base))


def action_information(model: MDP, policy: Any, base: float = 2) -> Labelled:
    """I(next state; action) in each state: how much the policy's choice tells of the outcome."""
    rule, unit = stationary_policy(model, policy), nats_per_unit(base)
    chances, mixed = rule.pair_probabilities(), induced(rule)
    pairs = np.flatnonzero(chances).astype(np.uint32)
    starts, successors, given_action = model.dynamics.rows.take(pairs)
    taken = pairs[owners_of(starts)]
    states = model.pair_states()[taken]
    by_state = Rows(mixed.rows.starts[mixed.first_pair], mixed.rows.columns, mixed.rows.weights)
    overall = by_state.weights_at(states, successors)
    ratios = given_action / np.maximum(overall, np.finfo(float).tiny)
    totals = row_sums(states, chances[taken] * given_action * np.log(ratios), len(model.states))
    return _where_given(rule, np.maximum(totals, 0) / unit)


def _where_given(rule: Rule, numbers: Floats) -> Labelled:
    if rule.gaps is not None:
        numbers[rule.gaps.omitted] = np.nan
    return Labelled(numbers, rule.model.states)
