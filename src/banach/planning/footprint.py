"""The memory that a solve needs, estimated before it starts."""

from banach.models.mdp import MDP
from banach.models.memory import require_memory
from banach.models.objectives import FiniteHorizon, Objective


def sweep_bytes(n_states: int, objective: Objective) -> int:
    """For vectors and the result. A horizon adds its rules, compressed."""
    return n_states * (104 if isinstance(objective, FiniteHorizon) else 64)


def stored_solve_bytes(n_states: int, pairs: int, entries: int) -> int:
    """Beyond the model itself: the search's vectors, and a copy of one policy's rows."""
    return 160 * n_states + 24 * pairs + 12 * entries * n_states // max(pairs, n_states)


def require_room(model: MDP) -> None:
    """For a search of the stored rows."""
    states, rows = len(model.states), model.dynamics.rows
    require_memory(
        stored_solve_bytes(states, rows.height, len(rows.columns)),
        f"Solving {states:,} states with {len(rows.columns):,} stored transitions",
        'method="sweeps" needs less, and a model from banach.from_step stores no transitions.',
    )
