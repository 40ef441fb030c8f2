"""Which pairs can be used for ever, and which lead somewhere. Pairs in play are `active`."""

from banach.kernels.arrays import NONE, Floats, Indices, Mask
from banach.kernels.runtime.jit import kernel


@kernel
def active_edges(
    first_pair: Indices,
    starts: Indices,
    columns: Indices,
    active: Mask,
    offsets: Indices,
    targets: Indices,
) -> None:
    """The graph of states that the active pairs make."""
    filled = 0
    for state in range(len(first_pair) - 1):
        offsets[state] = filled
        for pair in range(first_pair[state], first_pair[state + 1]):
            if active[pair]:
                for k in range(starts[pair], starts[pair + 1]):
                    targets[filled] = columns[k]
                    filled += 1
    offsets[len(first_pair) - 1] = filled


@kernel
def drop_leaving(
    begin: int,
    end: int,
    first_pair: Indices,
    starts: Indices,
    columns: Indices,
    labels: Indices,
    active: Mask,
    hurt: Mask,
) -> None:
    """Drop each pair that may lead to another label, and mark its state as hurt."""
    for state in range(begin, end):
        lost = False
        for pair in range(first_pair[state], first_pair[state + 1]):
            if active[pair]:
                stays = True
                for k in range(starts[pair], starts[pair + 1]):
                    stays &= labels[columns[k]] == labels[state]
                active[pair] = stays
                lost |= not stays
        hurt[state] = lost


@kernel
def seal_traps(
    first_pair: Indices,
    starts: Indices,
    columns: Indices,
    entry_starts: Indices,
    entry_pairs: Indices,
    owners: Indices,
    safe: Mask,
    active: Mask,
    hurt: Mask,
    pending: Indices,
    trap: Indices,
    in_trap: Mask,
    sealed: Mask,
) -> None:
    """Where a hurt state is shut in a set that fits in `trap` and has no safe state, drop the
    pairs that lead in; and follow that up. Otherwise a chain would lose one link per round."""
    count = 0
    for state in range(len(hurt)):
        pending[count] = state
        count += hurt[state]
    while count:
        count -= 1
        trap[0] = pending[count]
        hurt[trap[0]], in_trap[trap[0]] = False, True
        size, done, closed = 1, 0, not sealed[trap[0]]  # one search will do for each trap
        while closed and done < size:
            state = trap[done]
            done += 1
            closed = not safe[state]
            for pair in range(first_pair[state], first_pair[state + 1]):
                for k in range(starts[pair], starts[pair + (active[pair] & closed)]):
                    if not in_trap[columns[k]]:
                        closed = size < len(trap)
                        if not closed:
                            break
                        trap[size], in_trap[columns[k]] = columns[k], True
                        size += 1
        for i in range(size * closed):
            sealed[trap[i]] = True
            for k in range(entry_starts[trap[i]], entry_starts[trap[i] + 1]):
                owner = owners[entry_pairs[k]]
                if active[entry_pairs[k]] and not in_trap[owner]:
                    active[entry_pairs[k]] = False
                    if not hurt[owner]:
                        pending[count], hurt[owner] = owner, True
                        count += 1
        for i in range(size):
            in_trap[trap[i]] = False


@kernel
def choose_descents(
    begin: int,
    end: int,
    first_pair: Indices,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    active: Mask,
    rank: Indices,
    choice: Indices,
) -> None:
    """In each ranked state, the active pair likeliest to lead to a lower rank; else NONE."""
    for state in range(begin, end):
        chosen, best = NONE, 0.0
        for pair in range(first_pair[state], first_pair[state + (rank[state] != NONE)]):
            chance = 0.0
            for k in range(starts[pair], starts[pair + active[pair]]):
                chance += weights[k] * (rank[columns[k]] < rank[state])
            if chance > best:
                chosen, best = pair, chance
        choice[state] = chosen
