"""One state's Bellman backup, term by term."""

from typing import Any

import numpy as np

from banach.lab.solved import SolvedMDP
from banach.lab.track import Snapshot
from banach.planning import textbook

TIED = 1e-12
"""Values this close, as a share of their size, are shown as equal."""

_MOST_TERMS = 5


def backup(solved: SolvedMDP, snapshot: Snapshot, state: int) -> dict[str, Any]:
    """A row for each action, with Q = reward + discount * sum of chance * value; and the result."""
    model, basis, objective = solved.model, snapshot.basis, solved.objective
    pairs = range(*model.dynamics.first_pair[state : state + 2].tolist())
    q, shares = solved.look_ahead(basis), snapshot.policy.pair_probabilities()
    if snapshot.averaged:
        result = textbook.bellman_expectation(model, snapshot.policy, basis, objective)[state]
    else:
        result = textbook.bellman_optimality(model, basis, objective)[state]
        shares = np.isclose(q, result, rtol=TIED, atol=0).astype(np.float64)
    rows = [
        {
            "action": int(model.pair_actions[pair]),
            "reward": model.rewards[pair],
            "q": q[pair],
            "estimate": snapshot.q[pair],
            "share": shares[pair],
        }
        | _terms(solved, snapshot, pair)
        for pair in pairs
    ]
    return {
        "state": state,
        "averaged": snapshot.averaged,
        "rows": rows,
        "result": result,
        "value": snapshot.values[state],
    }


def _terms(solved: SolvedMDP, snapshot: Snapshot, pair: int) -> dict[str, Any]:
    """The likeliest successors one by one, and the sum over any others."""
    starts, columns, weights = solved.model.dynamics.rows
    entries = slice(starts[pair], starts[pair + 1])
    order = np.argsort(-weights[entries], kind="stable")
    states, chances = columns[entries][order], weights[entries][order]
    values = snapshot.basis[states]
    shown = len(order) if len(order) <= _MOST_TERMS else _MOST_TERMS - 1
    return {
        "terms": [
            {"state": states[k], "chance": chances[k], "value": values[k]} for k in range(shown)
        ],
        "others": len(order) - shown,
        "rest": chances[shown:] @ values[shown:],
    }
