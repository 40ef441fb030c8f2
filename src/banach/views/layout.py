"""Where to draw each state: in a cell of a grid, or as a node of a small graph."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from banach.kernels.arrays import Floats
from banach.lazy import scipy
from banach.models.chain import MarkovChain
from banach.models.mdp import MDP
from banach.views.variables import ABSENT, Variable, variables_of

_STEPS = {
    (-1, 0): "up north n u ^ ↑",
    (1, 0): "down south s d v ↓",
    (0, -1): "left west w l < ←",
    (0, 1): "right east e r > →",
    (-1, -1): "northwest nw upleft ↖",
    (-1, 1): "northeast ne upright ↗",
    (1, -1): "southwest sw downleft ↙",
    (1, 1): "southeast se downright ↘",
}
DIRECTIONS = {word: step for step, words in _STEPS.items() for word in words.split()}
"""For each word, the step down and the step to the right."""

_SAMPLED_PAIRS = 20_000
_MOST_GRID_ACTIONS = 16
_LEAST_NEIGHBOURLY = 0.7  # the share of moves that must reach a neighbour, for numbers to be a grid
_RELAXATIONS = 150


class GridAxes(NamedTuple):
    rows: Variable
    """Its codes count from the top."""
    columns: Variable
    arrows: Floats
    """Each action's step down and to the right, or zeros if it is not a move."""


class StateLayout(NamedTuple):
    """The variables that a model's states are made of, and their grid if they form one."""

    variables: list[Variable]
    grid: GridAxes | None


_layouts: WeakKeyDictionary[MDP | MarkovChain, StateLayout] = WeakKeyDictionary()


def layout_of(model: MDP | MarkovChain) -> StateLayout:
    """Worked out once for each model."""
    if model not in _layouts:
        known = variables_of(model.states)
        grid = grid_of(model, known) if isinstance(model, MDP) else None
        _layouts[model] = StateLayout(known, grid)
    return _layouts[model]


def direction(action: object) -> tuple[int, int]:
    """The step that a name such as "up", "NE" or "move_left" stands for, or (0, 0)."""
    word = str(action).casefold().translate(str.maketrans("", "", " _-"))
    return DIRECTIONS.get(word.removeprefix("move").removeprefix("go"), (0, 0))


def grid_of(model: MDP, known: list[Variable] | None = None) -> GridAxes | None:
    """The grid, if states are pairs of integers or cells numbered row by row, and actions move.

    The transitions say which way is up, so (row, column) and (x, y) are both drawn upright.
    """
    if not 2 <= len(model.actions) <= _MOST_GRID_ACTIONS:
        return None
    known = variables_of(model.states) if known is None else known
    if len(known) > 2 or not all(isinstance(each.levels, range) for each in known):
        return None
    arrows = np.array([direction(action) for action in model.actions], np.float64)
    named = np.count_nonzero(arrows.any(axis=1)) >= 2
    if not named and len(model.actions) != 4:
        return None
    moves = _moves(model, known[0])
    if len(known) == 1 and not (known := _folded(known[0], moves)):
        return None
    drifts = _drifts(known, moves, len(arrows))
    if not named:
        arrows = np.sign(drifts) * (np.abs(drifts) > np.abs(drifts[:, ::-1]))
        if len(np.unique(arrows[arrows.any(axis=1)], axis=0)) < 4:
            return None
    agreement = arrows.T @ drifts  # directions on the page x variables
    order = [1, 0] if np.abs(agreement[::-1]).trace() > np.abs(agreement).trace() else [0, 1]
    axes = []
    for way, (k, word) in enumerate(zip(order, ("row", "column"), strict=True)):
        name, levels, codes = known[k].flipped() if agreement[way, k] < 0 else known[k]
        if name == f"state[{k}]":
            name = word if order == [0, 1] else "yx"[way]
        axes.append(Variable(name, levels, codes))
    return GridAxes(axes[0], axes[1], arrows)


class _Moves(NamedTuple):
    sources: np.ndarray
    targets: np.ndarray
    actions: np.ndarray
    chances: Floats


def _moves(model: MDP, placed: Variable) -> _Moves:
    """A sample of the transitions between distinct states that both have a place."""
    count = len(model.pair_actions)
    pairs = np.arange(count, dtype=np.uint32)
    if count > _SAMPLED_PAIRS:
        pairs = np.unique(np.random.default_rng(0).choice(pairs, _SAMPLED_PAIRS))
    rows = model.dynamics.rows.take(pairs)
    pairs = np.repeat(pairs, np.diff(rows.starts))
    sources = model.dynamics.first_pair.searchsorted(pairs, side="right") - 1
    targets = rows.columns.astype(np.int64)
    kept = (sources != targets) & (np.minimum(placed.codes[sources], placed.codes[targets]) >= 0)
    return _Moves(sources[kept], targets[kept], model.pair_actions[pairs][kept], rows.weights[kept])


def _folded(numbers: Variable, moves: _Moves) -> list[Variable]:
    """Rows and columns, if nearly every move changes a state's number by 1 or by one width."""
    jumps = np.abs(numbers.codes[moves.targets] - numbers.codes[moves.sources])
    if not (jumps > 1).any() or not (jumps == 1).any():
        return []
    width, count = int(np.bincount(jumps[jumps > 1]).argmax()), len(numbers.levels)
    if count % width or np.isin(jumps, (1, width)).mean() < _LEAST_NEIGHBOURLY:
        return []
    rows, columns = np.where(numbers.codes == ABSENT, ABSENT, np.divmod(numbers.codes, width))
    return [Variable("row", range(count // width), rows), Variable("column", range(width), columns)]


def _drifts(known: list[Variable], moves: _Moves, actions: int) -> Floats:
    """Actions x variables: how each changes each, leaving out jumps such as a restart."""
    steps = np.array([each.codes[moves.targets] - each.codes[moves.sources] for each in known])
    chances = moves.chances * (np.abs(steps).max(axis=0) <= 2)
    sums = [np.bincount(moves.actions, chances * step, actions) for step in steps]
    return np.array(sums, np.float64).T


def graph_layout(count: int, sources: ArrayLike, targets: ArrayLike, first: int = 0) -> Floats:
    """An (x, y) for each of up to a few hundred nodes, from 0, with linked ones about 1 apart.

    The long side lies along x, with node `first` towards the top left. The method is stress
    majorisation, from classical scaling and from a few seeded starts.
    """
    if count == 1:
        return np.zeros((1, 2))
    linked = np.zeros((count, count))
    linked[np.asarray(sources, np.intp), np.asarray(targets, np.intp)] = 1
    wanted = np.asarray(scipy.sparse.csgraph.shortest_path(linked, directed=False, unweighted=True))
    wanted[np.isinf(wanted)] = wanted[np.isfinite(wanted)].max() / 2 + 1
    centring = np.eye(count) - 1 / count
    sizes, shapes = np.linalg.eigh(-centring @ wanted**2 @ centring / 2)
    noise = np.random.default_rng(0).normal(size=(6 if count <= 40 else 1, count, 2))
    starts = [shapes[:, -2:] * np.sqrt(np.abs(sizes[-2:])) + noise[0] / 1000, *noise[1:]]
    places = min((_relaxed(start, wanted) for start in starts), key=lambda found: found[0])[1]

    places -= places.mean(axis=0)
    spread, ways = np.linalg.eigh(places.T @ places)
    if spread[1] > 1.1 * spread[0]:
        places = places @ ways[:, ::-1]
    else:  # round, so turn it until the first node points left
        x, y = places[first if np.hypot(*places[first]) > 0.2 else first - 1]
        places = places @ np.array([[-x, y], [-y, -x]]) / (np.hypot(x, y) or 1)
    places *= np.where(places[first] > 1e-3, -1, 1)
    shifted: Floats = (places - places.min(axis=0)).round(3)
    return shifted


def _relaxed(places: Floats, wanted: Floats) -> tuple[float, Floats]:
    """The stress, and the places."""
    weights = np.divide(1, wanted**2, out=np.zeros_like(wanted), where=wanted > 0)
    inverse = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True)
    for _ in range(_RELAXATIONS):
        apart = np.hypot(*(places.T[:, :, None] - places.T[:, None])) + 1e-9
        pulls = weights * wanted / apart
        places = inverse @ (pulls.sum(axis=1)[:, None] * places - pulls @ places)
    return round(float((weights * (apart - wanted) ** 2).sum()), 3), places
