"""A small Pac-Man."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from banach.errors import ModelError
from banach.models.build.function import from_function
from banach.models.mdp import MDP
from banach.problems._checks import check_chances, check_numbers
from banach.problems._maps import MOVES, Cell, marked, moved, read_map

_State: TypeAlias = tuple[Cell, Cell, tuple[Cell, ...]]


def pacman(
    layout: str | Sequence[str] = "P...o/.#.#./o...G",
    *,
    chase: float = 0.5,
    step_reward: float = -1.0,
    pip_reward: float = 10.0,
    win_reward: float = 100.0,
    caught_reward: float = -100.0,
) -> MDP:
    """Eat every pip before the ghost catches you.

    A state is (Pac-Man's cell, the ghost's cell, the pips left), "won" or "caught". Pac-Man moves
    first, and waits by walking into a wall. Each pip doubles the number of states.

    Args:
        layout: `#` wall, `.` floor, `P` Pac-Man, `G` the ghost, `o` a pip.
        chase: The chance that the ghost steps towards Pac-Man, and not at random.
        step_reward: Paid for every move.
        pip_reward: Added for each pip.
        win_reward: Added for the last one.
        caught_reward: Added on meeting the ghost.
    """
    check_chances(chase=chase)
    check_numbers(step_reward=step_reward, pip_reward=pip_reward)
    check_numbers(win_reward=win_reward, caught_reward=caught_reward)
    cells = read_map(layout, ".PGo")
    players, ghosts, all_pips = (marked(cells, mark) for mark in "PGo")
    if len(players) != 1 or len(ghosts) != 1 or not all_pips:
        raise ModelError("The layout needs one P, one G and at least one pip, o.")
    exits = {c: [to for move in MOVES if (to := moved(cells, c, move)) != c] or [c] for c in cells}

    def ghost_moves(ghost: Cell, prey: Cell) -> Iterator[tuple[float, Cell]]:
        distances = [abs(row - prey[0]) + abs(column - prey[1]) for row, column in exits[ghost]]
        least = min(distances)
        for cell, distance in zip(exits[ghost], distances, strict=True):
            aimed = (distance == least) / distances.count(least)
            yield chase * aimed + (1 - chase) / len(distances), cell

    def outcomes(state: _State, move: str) -> list[tuple[float, _State | str, float]]:
        player, ghost, pips = moved(cells, state[0], move), state[1], state[2]
        if player == ghost:
            return [(1, "caught", step_reward + caught_reward)]
        reward = step_reward + pip_reward * (player in pips)
        pips = tuple(pip for pip in pips if pip != player)
        if not pips:
            return [(1, "won", reward + win_reward)]
        return [
            (p, "caught", reward + caught_reward)
            if to == player
            else (p, (player, to, pips), reward)
            for p, to in ghost_moves(ghost, player)
        ]

    start = (players[0], ghosts[0], tuple(all_pips))
    return from_function(start, list(MOVES), outcomes, terminal=lambda s: isinstance(s, str))
