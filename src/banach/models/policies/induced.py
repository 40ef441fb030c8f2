"""The process that a fixed policy leaves behind."""

import numpy as np

from banach.kernels.arrays import Floats, Indices, Mask
from banach.linalg.rows import Rows
from banach.models.build.distributions import (
    Wording,
    check_rows,
    expectations,
    mixtures,
    offsets,
    row_of,
)
from banach.models.build.faults import Faults
from banach.models.dynamics import Dynamics
from banach.models.mdp import MDP
from banach.models.policies import Policy, Rule


def induced(policy: Rule) -> Dynamics:
    """Dynamics with exactly one pair in each non-terminal state: the policy's choice or mix."""
    dynamics = _followed(policy)
    if policy.gaps is None or policy.unspecified is None:  # a stage's stand-ins do no harm
        return dynamics
    return _stopped(dynamics, policy.gaps.omitted)


def _stopped(dynamics: Dynamics, omitted: Mask) -> Dynamics:
    """These states pay nothing, and end if any state does: a stand-in could spoil a total."""
    first_pair, (starts, columns, weights), rewards, sizes = dynamics
    states, pairs = np.flatnonzero(omitted), first_pair[:-1][omitted]
    ends = np.flatnonzero(dynamics.terminal())
    stops = np.full_like(states, ends[0]) if len(ends) else states
    both = Rows(
        np.append(starts, starts[-1] + np.arange(1, len(stops) + 1, dtype=np.uint32)),
        np.append(columns, stops.astype(np.uint32)),
        np.append(weights, np.ones(len(stops))),
    )
    chosen = np.arange(len(rewards), dtype=np.uint32)
    chosen[pairs], rewards[pairs] = len(rewards) + np.arange(len(pairs)), 0.0
    return Dynamics(first_pair, both.take(chosen), rewards, sizes)


def _followed(policy: Rule) -> Dynamics:
    model = policy.model
    if isinstance(policy, Policy):
        return model.dynamics.restrict(policy.pairs)
    _, rows, rewards, sizes = model.dynamics

    chances = normalised_shares(model, policy.pair_probabilities())
    pairs = np.flatnonzero(chances).astype(np.uint32)
    shares = Rows(offsets(chances > 0)[_live_starts(model)], pairs, chances[pairs])
    means, mixed_sizes, _ = expectations(shares.starts, shares.weights, rewards[shares.columns])
    if sizes is not None:
        mixed_sizes = expectations(shares.starts, shares.weights, sizes[shares.columns])[0]
    cancel = (mixed_sizes != np.abs(means)).any()
    mixed = mixtures(rows, shares, len(model.states))
    return Dynamics(offsets(~model.ended), mixed, means, mixed_sizes if cancel else None)


def normalised_shares(model: MDP, chances: Floats) -> Floats:
    """A copy of the chance of each pair, checked, and divided by its state's exact sum."""
    starts, shares, faults = _live_starts(model), np.array(chances, np.float64), Faults()

    def subject(row: int) -> str:
        state = model.states[row_of(model.dynamics.first_pair, starts[row])]
        return f"the policy in state {state!r}"

    check_rows(Rows(starts, model.pair_actions, shares), model.actions, Wording(subject), faults)
    faults.refuse()
    return shares


def _live_starts(model: MDP) -> Indices:
    """`first_pair` without the terminal states."""
    return model.dynamics.first_pair.compress(np.append(~model.ended, True))
