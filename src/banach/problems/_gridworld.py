"""A walk on a slippery grid."""

from collections.abc import Iterator, Sequence

from banach.errors import ModelError
from banach.models.build.function import MAX_STATES, from_function
from banach.models.mdp import MDP
from banach.models.numbers import as_flag
from banach.problems._checks import check_chances, check_numbers
from banach.problems._maps import MOVES, Cell, marked, moved, read_map

_SIDEWAYS = dict.fromkeys(("up", "down"), ("left", "right"))
_SIDEWAYS |= dict.fromkeys(("left", "right"), ("up", "down"))


def gridworld(
    layout: str | Sequence[str] = "...G/.#.X/S...",
    *,
    slip: float = 0.2,
    step_reward: float = -0.04,
    goal_reward: float = 1.0,
    pit_reward: float = -1.0,
    random_goal: bool = False,
) -> MDP:
    """Reach a goal on a slippery grid, without falling into a pit.

    A state is (row, column). With `random_goal` it is (cell, goal).

    Args:
        layout: `#` wall, `.` floor, `S` start, `G` goal, `X` pit. With no `S`, start on any floor.
        slip: The chance of moving sideways, half to each side.
        step_reward: Paid for every move.
        goal_reward: Added on reaching a goal, which ends the episode.
        pit_reward: Added on falling into a pit, which ends it too.
        random_goal: Draw each episode's one goal from all the cells but pits and its start.
    """
    check_chances(slip=slip)
    check_numbers(step_reward=step_reward, goal_reward=goal_reward, pit_reward=pit_reward)
    as_flag(random_goal, "random_goal")
    cells = read_map(layout, ".SGX")
    starts, safe = marked(cells, "S") or marked(cells, "."), marked(cells, ".SG")
    if not starts or (random_goal and len(safe) < 2):
        raise ModelError("The layout needs somewhere to start, S or ., and somewhere to go.")
    if random_goal and len(safe) * len(cells) > MAX_STATES:
        raise ModelError(f"With a random goal, this layout has more than {MAX_STATES:,} states.")

    def prize(cell: Cell, goal: Cell | None) -> float | None:
        if cell == goal or (goal is None and cells[cell] == "G"):
            return goal_reward
        return pit_reward if cells[cell] == "X" else None

    def actions(cell: Cell, goal: Cell | None = None) -> list[str]:
        return list(MOVES) if prize(cell, goal) is None else []

    def outcomes(
        cell: Cell, move: str, goal: Cell | None = None
    ) -> Iterator[tuple[float, Cell, float]]:
        for heading in (move, *_SIDEWAYS[move]):
            after = moved(cells, cell, heading)
            chance = 1 - slip if heading == move else slip / 2
            yield chance, after, step_reward + (prize(after, goal) or 0)

    if not random_goal:
        return from_function(dict.fromkeys(starts, 1 / len(starts)), actions, outcomes)
    openings = [(cell, goal) for cell in starts for goal in safe if goal != cell]
    return from_function(
        dict.fromkeys(openings, 1 / len(openings)),
        lambda s: actions(*s),
        lambda s, move: [(p, (cell, s[1]), r) for p, cell, r in outcomes(s[0], move, s[1])],
    )
