"""What the agent sees of a step that has been drawn, and what it then believes."""

from banach.kernels.arrays import Floats, Indices, Integers, Mask
from banach.kernels.casts import signed
from banach.kernels.runtime.jit import kernel
from banach.kernels.sampling.draws import Words, draw


@kernel
def observe(
    pairs: Indices,
    starts: Indices,
    successors: Indices,
    chances: Floats,
    sight_starts: Indices,
    sights: Indices,
    sight_chances: Floats,
    cells: Words,
    payoff_starts: Indices,
    payoffs: Floats,
    words: Words,
    moved: Mask,
    before: Integers,
    actions: Integers,
    after: Integers,
    seen: Integers,
    rewards: Floats,
    beliefs: Floats,
    ahead: Floats,
) -> None:
    """For each lane that moved, draw `seen`. `payoffs` and `beliefs` may be empty."""
    n_states = pairs.shape[1]
    for lane in range(len(moved)):
        if not moved[lane]:
            continue
        action = actions[lane]
        row = action * n_states + after[lane]
        entry = signed(draw(sight_starts, cells, row, words[lane]))
        seen[lane] = sights[entry]
        if len(payoffs):
            move = signed(starts[pairs[action, before[lane]]])
            while successors[move] != after[lane]:
                move += 1
            rewards[lane] = payoffs[payoff_starts[move] + (entry - sight_starts[row])]
        if not len(beliefs):
            continue
        for state in range(n_states):
            pair, weight = signed(pairs[action, state]), beliefs[lane, state]
            if weight > 0 and pair < len(starts):
                for k in range(starts[pair], starts[pair + 1]):
                    ahead[successors[k]] += weight * chances[k]
        ahead[after[lane]] += 1e-300  # so that underflow can never rule out the truth
        total = 0.0
        for state in range(n_states):
            row, weight = action * n_states + state, 0.0
            if ahead[state] > 0:
                for k in range(sight_starts[row], sight_starts[row + 1]):
                    if sights[k] == seen[lane]:
                        weight = ahead[state] * sight_chances[k]
            beliefs[lane, state], ahead[state] = weight, 0.0
            total += weight
        for state in range(n_states):
            beliefs[lane, state] /= total
