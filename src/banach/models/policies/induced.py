"""The process that a fixed policy leaves behind."""

import numpy as np

from banach.kernels.arrays import Floats, Indices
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
