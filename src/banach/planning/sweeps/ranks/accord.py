"""What the ranks settle before they sweep."""

from banach.errors import ModelError
from banach.kernels.runtime.mpi import Communicator
from banach.models.memory import require_memory


def require_accord(team: Communicator, request: dict[str, str]) -> None:
    """Ranks with different problems would each solve a mixture of them."""
    first, *others = team.collect(request)
    for rank, other in enumerate(others, 1):
        for part in first:
            if other.get(part) != first[part]:
                raise ModelError(
                    f"Ranks 0 and {rank} differ in their {part}. With comm=, all the ranks share "
                    "one solve. For a separate solve on each, leave it out."
                )


def require_team_memory(team: Communicator, each: int, n_states: int) -> None:
    """Every rank ends up with the whole solution, and neighbours draw on one memory."""
    require_memory(
        each * team.neighbours,
        f"Solving {n_states:,} states with {team.neighbours} ranks on this machine",
        "Every rank keeps the values of all states, so start one rank on each machine: its "
        "threads will use the cores.",
    )
