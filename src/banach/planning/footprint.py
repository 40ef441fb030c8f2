"""The memory that a solve needs, estimated before it starts."""

from banach.kernels.runtime.mpi import Communicator
from banach.models.arguments import require_model
from banach.models.mdp import MDP
from banach.models.memory import fits, require_memory
from banach.models.objectives import Objective, Total

_CHEAP = 1e9  # bytes


def sweep_bytes(model: MDP, objective: Objective) -> int:
    """For vectors and the result. A horizon adds its rules, compressed."""
    return len(model.states) * (64 if objective.horizon is None else 120)


def search_bytes(n_states: int, pairs: int, entries: int, objective: Objective) -> int:
    """Beyond the stored rows: the search's vectors, and a copy of one policy's rows."""
    if objective.undiscounted:  # it also builds graphs and a merged model
        return 480 * n_states + 64 * pairs + 40 * entries
    return 200 * n_states + 24 * pairs + 12 * entries * n_states // max(pairs, n_states)


def memory_needed(model: MDP, objective: Objective) -> int:
    """About how many bytes `solve` needs, beyond what the model already holds."""
    if not require_model(model).holds_rows:
        return sweep_bytes(model, objective)
    return search_bytes(len(model.states), model.n_pairs, model.n_outcomes, objective)


def can_search(model: MDP, objective: Objective) -> bool:
    """Whether there is room for the search of stored rows, and little to pay for storing them."""
    return fits(memory_needed(model, objective)) if model.holds_rows else worth_storing(model)


def worth_storing(model: MDP) -> bool:
    """Whether to store the rows unasked, for a method that needs them."""
    sizes = len(model.states), model.n_pairs, model.n_outcomes
    needed = model.stored_bytes + search_bytes(*sizes, Total())
    return needed < _CHEAP and fits(needed)


def require_room_to_search(model: MDP, objective: Objective) -> None:
    require_memory(
        memory_needed(stored := model.store(), objective),
        f"Solving {len(model.states):,} states with {stored.n_outcomes:,} stored transitions",
        "A model from banach.from_step stores none.",
    )


def require_room_to_sweep(
    model: MDP, objective: Objective, communicator: Communicator | None
) -> int:
    """Returns the bytes. Every rank ends with the whole solution, and neighbours share a memory."""
    needed, task = sweep_bytes(model, objective), f"Solving {len(model.states):,} states"
    if communicator is None:
        advice = "Narrow the variables' ranges, or learn a policy from samples with banach.learn."
        require_memory(needed, task, advice)
    else:
        require_memory(
            needed * communicator.neighbours,
            f"{task} with {communicator.neighbours} ranks on this machine",
            "Every rank keeps the values of all states, so start one rank on each machine: its "
            "threads will use the cores.",
        )
    return needed


def bias_bytes(model: MDP) -> int:
    """For one policy's rows, and the solves that bound its bias."""
    n_states = len(model.states)
    entries = model.n_outcomes * n_states // max(model.n_pairs, n_states)
    return 56 * entries + search_bytes(n_states, n_states, entries, Total())


def require_table(rows: int) -> None:
    require_memory(
        rows * 300,
        f"A table of {rows:,} states",
        "In Python, read the solution's `values` and `policy`, or its first rows with `head`.",
    )
