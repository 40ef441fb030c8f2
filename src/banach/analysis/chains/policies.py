"""A decision process under a policy."""

from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np

from banach.analysis.arguments import check_result_size
from banach.analysis.chains.steps import occupancy
from banach.analysis.labelled import Labelled
from banach.errors import ModelError
from banach.kernels.arrays import Floats, Mask
from banach.linalg.rows import Rows
from banach.linalg.submatrices import keep_entries, restrict
from banach.models.arguments import require_model, stationary_policy
from banach.models.build.boundary import Start, start_of
from banach.models.build.distributions import mixtures, offsets
from banach.models.chain import MarkovChain
from banach.models.labels import Labels
from banach.models.mdp import MDP
from banach.models.numbers import as_count
from banach.models.objectives import Discounted
from banach.models.policies import Rule, StagedPolicy
from banach.models.policies.coerce import as_policy
from banach.models.policies.induced import induced


def under(model: MDP, policy: Any, *, pairs: bool = False) -> MarkovChain:
    """The chain that a policy makes of a model, with its start. Terminal states absorb.

    With `pairs`, its states are `model.pairs`, followed by (state, None) for each terminal state.
    It leaves out those that may lead to a state for which the policy has no action.
    """
    rule = stationary_policy(model, policy)
    chain = _over_pairs(model, rule.pair_probabilities()) if pairs else induced_chain(rule)
    if (left_out := rule.unspecified) is None:
        return chain
    if pairs:
        by_pair = model.transitions @ left_out.astype(float) > 0
        left_out = np.append(by_pair | left_out[model.pair_states()], left_out[model.ended])
    kept = ~left_out
    states = Labels(compress(chain.states, kept), chain.states.kind)
    rewards = None if chain.rewards is None else chain.rewards[kept]
    return MarkovChain.of_rows(states, restrict(chain.rows, kept)[0], chain.start[kept], rewards)


def induced_chain(rule: Rule) -> MarkovChain:
    """The same over all of the model's states. Those without an action absorb, or end."""
    model = rule.model
    dynamics, ended = induced(rule), model.ended
    rewards = np.zeros(len(ended))
    rewards[~ended] += model.sign * dynamics.rewards
    padded = dynamics.rows._replace(starts=dynamics.rows.starts[dynamics.first_pair])
    rows = _fill_empty(padded, ended, np.flatnonzero(ended))
    return MarkovChain.of_rows(model.states, rows, model.start, rewards)


def _fill_empty(rows: Rows, empty: Mask, targets: np.ndarray) -> Rows:
    """Give each empty row one sure transition."""
    if not empty.any():
        return rows
    places = rows.starts[:-1][empty].astype(np.intp)
    columns, weights = np.insert(rows.columns, places, targets), np.insert(rows.weights, places, 1)
    return Rows(rows.starts + offsets(empty), columns, weights)


def _over_pairs(model: MDP, chances: Floats) -> MarkovChain:
    first_pair, moves, *_ = model.dynamics
    ended, count = model.ended, len(chances)
    names = Labels([*model.pairs, *((state, None) for state in model.terminal_states)], "pair")
    ends = np.arange(count, len(names))
    choices = Rows(first_pair, np.arange(count, dtype=np.uint32), chances)
    choices = _fill_empty(keep_entries(choices, chances > 0), ended, ends)
    rows = mixtures(choices, moves, len(names))
    rows = rows._replace(starts=np.pad(rows.starts, (0, len(ends)), "edge"))
    rows = _fill_empty(rows, np.arange(len(names)) >= count, ends)
    start = np.asarray(model.start @ choices.to_scipy(len(names)))
    return MarkovChain.of_rows(names, rows, start, np.pad(model.rewards, (0, len(ends))))


def rule_at_step(
    model: MDP, policy: Any, steps: int | None, start: Start = None
) -> tuple[Callable[[int], Floats], int]:
    """The chance of each pair at a step counted from 0, and the number of steps.

    A staged policy begins at its first stage, and the steps default to its horizon.
    """
    given = as_policy(require_model(model), policy, start=start)
    if not isinstance(given, StagedPolicy):
        if steps is None:
            raise ModelError("Give the number of `steps`: this policy has no horizon of its own.")
        chances = given.pair_probabilities()
        return lambda _: chances, as_count(steps, "steps")
    steps = given.horizon if steps is None else as_count(steps, "steps")
    if steps > given.horizon:
        raise ModelError(f"The policy covers {given.horizon:,} steps, not {steps:,}.")
    return lambda step: given.at(given.horizon - step).pair_probabilities(), steps


def marginals(model: MDP, policy: Any, steps: int | None = None, start: Start = None) -> Labelled:
    """A row per step from 0, with the chance of taking each of `model.pairs` at that step.

    A row adds up to the chance that the episode has not yet ended.
    """
    chances, steps = rule_at_step(model, policy, steps, start)
    owners, moves = model.pair_states(), model.transitions.T
    check_result_size(steps, len(owners), "Ask for fewer steps, or use `pair_occupancy`.")
    x = model.start if start is None else start_of(model.states, start)
    table = np.empty((steps, len(owners)))
    for step, row in enumerate(table):
        np.multiply(x[owners], chances(step), out=row)
        x = np.asarray(moves @ row)
    return Labelled(table, Labels(range(steps), "step"), Labels(model.pairs, "pair"))


def pair_occupancy(
    model: MDP,
    policy: Any,
    discount: float | Discounted,
    start: Start = None,
    *,
    normalize: bool = False,
) -> Labelled:
    """The `occupancy` of each of `model.pairs`. Times `model.rewards`, it is the policy's value."""
    rule = stationary_policy(model, policy, start)
    visits = occupancy(induced_chain(rule), discount, start, normalize=normalize)
    chances = rule.pair_probabilities()
    visits_by_pair = np.where(chances > 0, visits[model.pair_states()], 0)
    return Labelled(visits_by_pair * chances, Labels(model.pairs, "pair"))
