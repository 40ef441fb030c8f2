"""The memory that a solve needs, estimated before it starts."""

from banach.models.arguments import require_model
from banach.models.computed.model import ComputedMDP
from banach.models.mdp import MDP
from banach.models.memory import fits, require_memory
from banach.models.objectives import Average, FiniteHorizon, Objective, Total
from banach.models.split import SplitMDP

_CHEAP = 1e9  # bytes


def sweep_bytes(n_states: int, objective: Objective) -> int:
    """For vectors and the result. A horizon adds its rules, compressed."""
    return n_states * (120 if isinstance(objective, FiniteHorizon) else 64)


def stored_solve_bytes(n_states: int, pairs: int, entries: int, objective: Objective) -> int:
    """Beyond the model itself: the search's vectors, and a copy of one policy's rows."""
    if isinstance(objective, Total | Average):  # they also build graphs and a merged model
        return 480 * n_states + 64 * pairs + 40 * entries
    return 200 * n_states + 24 * pairs + 12 * entries * n_states // max(pairs, n_states)


def can_search(model: MDP, objective: Objective) -> bool:
    """Whether there is room for the usual search of stored rows."""
    if isinstance(model, ComputedMDP):
        return worth_storing(model)
    return fits(memory_needed(model, objective))


def worth_storing(model: ComputedMDP) -> bool:
    """Whether to store the rows unasked, for a method that needs them."""
    _, pairs, outcomes, *_ = model.survey
    needed = model.stored_bytes + stored_solve_bytes(len(model.states), pairs, outcomes, Total())
    return needed < _CHEAP and fits(needed)


def memory_needed(model: MDP, objective: Objective) -> int:
    """About how many bytes `solve` needs, beyond what the model already holds."""
    model, states = require_model(model), len(model.states)
    if isinstance(model, ComputedMDP | SplitMDP):
        return sweep_bytes(states, objective)
    rows = model.dynamics.rows
    return stored_solve_bytes(states, rows.height, len(rows.columns), objective)


def require_room(model: MDP, objective: Objective) -> None:
    """For a search of the stored rows."""
    model = model.store() if isinstance(model, ComputedMDP) else model
    entries = len(model.dynamics.rows.columns)
    require_memory(
        memory_needed(model, objective),
        f"Solving {len(model.states):,} states with {entries:,} stored transitions",
        "A model from banach.from_step stores none.",
    )


def require_table(model: ComputedMDP, rows: int) -> None:
    require_memory(
        rows * (200 + 24 * len(model.states.shape)),
        f"A table of {rows:,} states",
        "In Python, read the solution's `values` and `policy`, or its first rows with `head`.",
    )
