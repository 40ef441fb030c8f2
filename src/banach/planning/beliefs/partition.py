"""Sets of states, such that every belief that can be reached after the start lies within one.

Where part of the state is always known, such as a robot's own position, these are far smaller than
the model, and so are the beliefs and the alpha vectors.
"""

from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from banach.kernels.arrays import Integers
from banach.linalg.reach import reachable
from banach.linalg.rows import Rows

_MOST_PASSES = 100
_MOST_OVERLAP = 8
_MOST_SIGNALS = 30_000_000


def cover(
    moves: Any, emissions: Rows, n_observations: int, start: Integers
) -> tuple[list[Integers], Any]:
    """The sets, and a function from an action, a next state and an observation to one of them.

    `moves` has the row `action * n_states + state`.
    """
    n_states = moves.shape[1]
    per_action = moves.shape[0] // n_states * n_observations
    entries = moves.tocoo()
    actions, sources = np.divmod(entries.row.astype(np.int64), n_states)
    targets = entries.col.astype(np.int64)
    first = np.isin(sources, start)
    graph = csr_array((np.ones(len(sources)), (sources, targets)), (n_states, n_states))
    later = reachable(graph.indptr, graph.indices, targets[first])
    # The start is a cell of its own: only the first belief is spread over it.
    sources = np.append(sources[later[sources]], np.full(np.count_nonzero(first), n_states))
    actions, targets = (
        np.append(x[later[entries.row % n_states]], x[first]) for x in (actions, targets)
    )
    sights = emissions.to_scipy(n_observations)
    # One observation for each arrival makes most of the joins, at a fraction of the cost of all.
    counts = np.diff(sights.indptr) > 0
    columns, cells = sights.indices[sights.indptr[:-1][counts]], np.arange(n_states + 1)
    lowest = csr_array(
        (np.ones(len(columns)), columns, np.append(0, counts.cumsum())), sights.shape
    )
    for signals in (lowest, sights):
        cells = _joined(cells, sources, actions, targets, signals)

    arrived = np.flatnonzero(np.bincount(actions * n_states + targets, minlength=moves.shape[0]))
    seen = sights[arrived].tocoo()
    taken, states = np.divmod(arrived[seen.row], n_states)
    keys, groups = np.unique(
        cells[states] * per_action + taken * n_observations + seen.col, return_inverse=True
    )
    members = csr_array((np.ones(len(states), bool), (groups, states)), (len(keys), n_states))
    sets, homes = _merged(
        np.split(members.indices.astype(np.int64), members.indptr[1:-1])[: len(keys)]
    )
    if sum(map(len, sets)) > _MOST_OVERLAP * np.count_nonzero(later):
        used, homes = np.unique(keys // per_action, return_inverse=True)
        sets = [np.flatnonzero(later & (cells[:-1] == cell)) for cell in used]

    def home(action: Integers, state: Integers, observation: Integers) -> Integers:
        wanted = cells[state] * per_action + action * n_observations + observation
        found: Integers = homes[np.searchsorted(keys, wanted)]
        return found

    return sets, home


def _joined(
    cells: Integers, sources: Integers, actions: Integers, targets: Integers, sights: Any
) -> Integers:
    """Join cells until a cell, an action and an observation fix the next cell."""
    n_states, count = len(cells) - 1, int(cells.max()) + 1
    n_actions = sights.shape[0] // n_states
    for _ in range(_MOST_PASSES):
        places = cells[sources] * n_actions + actions, targets
        steps = csr_array((np.ones(len(targets)), places), (count * n_actions, n_states)).tocoo()
        arrivals = steps.row.astype(np.int64) % n_actions * n_states + steps.col
        if np.diff(sights.indptr)[arrivals].sum(dtype=np.int64) > _MOST_SIGNALS:
            break
        seen = sights[arrivals].tocoo()
        signals = steps.row[seen.row].astype(np.int64) * sights.shape[1] + seen.col
        order = np.argsort(signals, kind="stable")
        ends, alike = cells[steps.col[seen.row[order]]], np.diff(signals[order]) == 0
        alike &= ends[:-1] != ends[1:]
        if not alike.any():
            return cells
        joins = np.ones(np.count_nonzero(alike)), (ends[:-1][alike], ends[1:][alike])
        count, joined = connected_components(coo_array(joins, (count, count)), directed=False)
        cells = joined[cells].astype(np.int64)
    return np.zeros_like(cells)


def _merged(groups: list[Integers]) -> tuple[list[Integers], Integers]:
    """Join sets that are much alike, so that they share their plans and bounds."""
    sets: list[set[int]] = []
    holders: dict[int, list[int]] = {}
    known: dict[bytes, int] = {}
    homes = np.zeros(len(groups), np.int64)
    for position in sorted(range(len(groups)), key=lambda k: -len(groups[k])):
        if (key := groups[position].tobytes()) not in known:
            group = set(groups[position].tolist())
            near = holders.get(min(group), []) + holders.get(max(group), [])
            fits = (
                k
                for k in near[:64]
                if 4 * len(group) >= len(sets[k]) and 4 * len(group - sets[k]) <= len(group)
            )
            known[key] = home = next(fits, len(sets))
            if home == len(sets):
                sets.append(set())
            for state in group - sets[home]:
                holders.setdefault(state, []).append(home)
            sets[home] |= group
        homes[position] = known[key]
    return [np.array(sorted(members), np.int64) for members in sets], homes
