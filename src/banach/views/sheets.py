"""A policy as a rectangle of cells, which the plots and the pages both draw."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeGuard

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Mask
from banach.models.labels import Label
from banach.models.mdp import MDP
from banach.models.policies import Policy, StagedPolicy, StochasticPolicy
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.solution import Solution
from banach.views.layout import GridAxes, StateLayout
from banach.views.palette import ActionKey, action_key
from banach.views.text import counted, number, shortened
from banach.views.variables import ABSENT, Choice, Codes, Variable, chosen, variable, without

AnyPolicy = Policy | StochasticPolicy | StagedPolicy
Kind = Literal["grid", "map", "line", "stages"]

ENDED, NO_ACTION = -2, -3
"""In place of an action: for a terminal state, and for one that the policy leaves out."""
IN_PLACE_OF_ACTIONS = {ENDED: "(terminal)", NO_ACTION: "(no action)"}
_LONGEST_LINE, _SAMPLED_STATES = 120, 20_000


class Axis(NamedTuple):
    name: str
    levels: Sequence[Label]
    span: int
    """How many levels share a cell."""
    numeric: bool

    @property
    def size(self) -> int:
        return -(-len(self.levels) // self.span)

    def text(self, position: int) -> str:
        """The level at a position."""
        level = self.levels[position]
        return number(level, 4) if isinstance(level, float) else shortened(level)

    def cell_text(self, cell: int) -> str:
        """Its level, or the first and last of them."""
        first, last = cell * self.span, min((cell + 1) * self.span, len(self.levels)) - 1
        return self.text(first) + (f" to {self.text(last)}" if last > first else "")

    def ticks(self, most: int) -> list[tuple[float, str]]:
        """Evenly spaced levels, round ones if integers, with places in cells from the edge."""
        levels = self.levels
        strides = (base * 10**power for power in range(10) for base in (1, 2, 5))
        stride, first = next(each for each in strides if len(levels) <= each * most), 0
        if isinstance(levels, range) and abs(levels.step) == 1:
            first = -levels.start * levels.step % stride
        return [((k + 0.5) / self.span, self.text(k)) for k in range(first, len(levels), stride)]


class Sheet(NamedTuple):
    """Arrays are rows x columns, from the top left."""

    kind: Kind
    rows: Axis
    columns: Axis
    actions: Codes
    """The commonest among a cell's states, or `ENDED`, or `ABSENT` if it has none."""
    states: Codes
    """One of the cell's states that takes that action."""
    mixed: Mask
    """Where the cell's states do not all act alike."""
    members: Codes
    """The states drawn, and in `cells` the flat position of each."""
    cells: Codes
    arrows: Floats | None = None

    @property
    def side(self) -> int:
        """The cells along its longer side."""
        return int(max(self.states.shape))

    @property
    def pooled(self) -> bool:
        """Whether some cell stands for several states."""
        return len(self.members) > int(np.count_nonzero(self.states != ABSENT))

    def total(self, numbers: Floats) -> Floats:
        """Over each cell's states. NaN where there is none."""
        sums = np.bincount(self.cells, numbers[self.members], self.states.size)
        return np.where(self.states == ABSENT, np.nan, sums.reshape(self.states.shape))

    def amounts(self, numbers: Floats, *, shares: bool = False) -> Floats:
        """What each cell shows: the sum of its shares, or else the mean. NaN leaves a state out,
        and is given for a terminal cell."""
        known = ~np.isnan(numbers)
        sums = self.total(np.where(known, numbers, 0))
        with np.errstate(all="ignore"):
            found = sums if shares else sums / self.total(known.astype(np.float64))
        return np.where(self.actions == ENDED, np.nan, found)

    def starts(self, model: MDP) -> list[list[int]]:
        """The row and column of the start, if it is one state with a cell of its own."""
        alone = (self.states != ABSENT) & (model.start[self.states] == 1) & (not self.pooled)
        cells: list[list[int]] = np.argwhere(alone).tolist()
        return cells

    def key(self, model: MDP) -> ActionKey:
        """The actions' colours. A line needs no legend, as its axis names them."""
        key = action_key(model.actions, self.actions)
        if self.kind == "line":
            plain = key.ramp or self.rows.numeric
            return ActionKey(dict.fromkeys(key.colours, "series-1") if plain else key.colours, [])
        blank = [words for k, words in IN_PLACE_OF_ACTIONS.items() if (self.actions == k).any()]
        if blank and not key.ramp:
            key.entries.append((" or ".join(blank), "line"))
        return key

    def left_out(self, ended: Mask) -> str:
        """A sentence on the states with a decision to make that are not drawn, or nothing."""
        missing = ~ended
        missing[self.members] = False
        count = int(missing.sum())
        return f"Not shown: {counted(count, 'other state')}." if count else ""


def actions_of(policy: AnyPolicy, steps_left: int | None = None) -> Codes:
    """Each state's action, or its likeliest, as a position in `model.actions`, if it has one."""
    rule, model = rule_of(policy, steps_left), policy.model
    if isinstance(rule, Policy):
        pairs = rule.pairs
    else:
        pairs = SparseOperator(model.dynamics, 1.0).best(rule.pair_probabilities())[0]
    actions = model.pair_actions.take(pairs, mode="clip").astype(np.int64)
    return np.select([rule.acting(), model.ended], [actions, ENDED], NO_ACTION)


def is_staged(policy: object) -> TypeGuard[StagedPolicy]:
    """Whether it has more than one decision, so that a picture of the first is not all of it."""
    return isinstance(policy, StagedPolicy) and policy.horizon > 1


def rule_of(policy: AnyPolicy, steps_left: int | None = None) -> Policy | StochasticPolicy:
    """By default, a staged policy's first."""
    if isinstance(policy, StagedPolicy):
        return policy.at(policy.horizon if steps_left is None else steps_left)
    if steps_left is not None:
        raise ModelError("steps_left goes with FiniteHorizon. This policy has a single rule.")
    return policy


def natural_sheet(
    model: MDP, layout: StateLayout, actions: Codes, most: int, named: Sequence[Variable] = ()
) -> Sheet:
    """Over the variables `named`, or those that say most. With none named, perhaps a grid."""
    if not named and layout.grid:
        return grid_sheet(layout.grid, actions, most)
    others = without(layout.variables, named)
    x, *rest = [*named, *(most_informative(others, actions) if others and len(named) < 2 else [])]
    return map_sheet(x, rest[0], actions, most) if rest else line_sheet(model, x, actions, most)


def grid_sheet(grid: GridAxes, actions: Codes, most: int) -> Sheet:
    """`most` is the most cells along a side. Beyond it, neighbours share one."""
    span = -(-max(len(grid.rows.levels), len(grid.columns.levels)) // most)
    sheet = _sheet("grid", grid.rows, grid.columns, actions, np.arange(len(actions)), span, span)
    return sheet._replace(arrows=grid.arrows)


def map_sheet(x: Variable, y: Variable, actions: Codes, most: int, kind: Kind = "map") -> Sheet:
    """With y rising up the page."""
    spans = -(-len(y.levels) // most), -(-len(x.levels) // most)
    return _sheet(kind, y.flipped(), x, actions, np.arange(len(actions)), *spans)


def line_sheet(model: MDP, x: Variable, actions: Codes, most: int) -> Sheet:
    """The action against one variable. Names get a row each, as they read better so."""
    acting = (actions >= 0) & (x.codes != ABSENT)
    if not acting.any():
        raise ModelError("None of these states has an action to show.")
    used, codes = np.unique(actions[acting], return_inverse=True)
    y = variable("action", model.actions.take(used).tolist(), np.ones(len(used), bool))
    spread = np.full(len(actions), ABSENT)
    spread[acting] = y.codes[codes]
    y = y._replace(codes=spread)
    if not x.numeric:
        return map_sheet(y, x.flipped(), actions, most, "line")
    return map_sheet(x, y if y.numeric else y.flipped(), actions, min(most, _LONGEST_LINE), "line")


def stages_sheet(policy: StagedPolicy, y: Variable, most: int) -> Sheet:
    """The steps left count down from left to right. A long horizon is sampled evenly."""
    span, height = -(-policy.horizon // most), -(-len(y.levels) // most)
    stages = range(policy.horizon, 0, -span)
    members = np.flatnonzero(y.codes != ABSENT)
    members = members[:: max(1, len(members) // (16 * most))]
    actions = np.concatenate([actions_of(policy, left)[members] for left in stages])
    x = Variable("steps left", stages, np.repeat(np.arange(len(stages)), len(members)))
    y = y._replace(codes=np.tile(y.codes[members], len(stages))).flipped()
    return _sheet("stages", y, x, actions, np.tile(members, len(stages)), height, 1)


def most_informative(known: list[Variable], actions: Codes) -> list[Variable]:
    """The two variables that say most about the action, by the states they get right."""
    varied = [each for each in known if len(each.levels) > 1] or known[:1]
    varied.sort(key=lambda each: not each.numeric)  # numbers read better along the page
    if len(varied) <= 2:
        return varied
    sample = np.flatnonzero(actions >= 0)
    sample = np.random.default_rng(0).permutation(sample)[:_SAMPLED_STATES]

    def score(pair: tuple[Variable, Variable]) -> int:
        first, second = (each.codes[sample] * 50 // len(each.levels) + 50 for each in pair)
        return int(_commonest(first * 101 + second, actions[sample])[2].sum())

    return list(max(((a, b) for k, a in enumerate(varied) for b in varied[k + 1 :]), key=score))


def states_where(
    model: MDP, known: list[Variable], where: Mapping[Choice, Label]
) -> tuple[Mask, list[Variable]]:
    """The states in which each variable named has the value given, and the other variables."""
    kept, fixed = np.ones(len(model.states), bool), []
    for choice, level in where.items():
        found = chosen(choice, known, model.states, model.ended)
        if level not in found.levels:
            some = ", ".join(map(repr, found.levels[:8])) + (", ..." if found.levels[8:] else "")
            raise ModelError(f"{found.name or 'The variable'} is never {level!r}. It takes {some}.")
        kept &= found.codes == found.levels.index(level)
        fixed.append(found)
    if not kept.any():
        raise ModelError(f"No state has all of {dict(where)!r}.")
    return kept, without(known, fixed)


def endings(model: MDP) -> tuple[Floats, Mask]:
    """The mean reward or cost of the outcomes that enter each state, and whether it is a pit.

    A pit gains nothing, and is worse to enter than another ending or than every other state. So
    the goal of a shortest path, which costs one more step, is not a pit.
    """
    rows, paid = model.outcome_rows, model.outcome_rewards()
    count = len(model.states)
    with np.errstate(all="ignore"):
        sums = np.bincount(rows.columns, rows.weights * paid, count)
        means = np.asarray(sums / np.bincount(rows.columns, rows.weights, count), np.float64)
    gains, ended = model.sign * means, model.ended
    fair = np.fmax.reduce(gains[ended], initial=np.fmin.reduce(gains[~ended], initial=np.nan))
    return means, ended & (gains <= 0) & (gains < fair - 1e-9 * abs(fair))


def dots_in_words(model: MDP, sheet: Sheet, idle: Mask | None) -> str:
    """A sentence on the cells of a grid that have a dot for an arrow, or nothing."""
    assert sheet.arrows is not None
    tied = np.zeros(sheet.states.shape, bool) if idle is None else idle[sheet.states]
    acting = sheet.actions >= 0
    still = [k for k in np.unique(sheet.actions[acting & ~tied]) if not sheet.arrows[k].any()]
    names = " or ".join(shortened(model.actions[int(k)]) for k in still)
    meanings = [f"the action is {names}"] if still else []
    if (acting & tied).any():
        meanings.append("all actions are as good")
    return f"At a dot, {', or '.join(meanings)}." if meanings else ""


def indifferent(solution: Solution) -> Mask:
    """The states with several actions, all exactly as good: an arrow there would mean nothing.

    Without a discount, a tied action may only put off the reward for ever, so the choice matters
    unless there is none to collect. A policy that was given is always shown.
    """
    dynamics = solution.model.dynamics
    owners, q = dynamics.pair_states(), solution.q.by_pair
    matters = (q != q[dynamics.first_pair[owners]]) | solution.evaluated
    if solution.objective.undiscounted:
        matters |= (q != 0) | (solution.values[owners] != 0)
    unlike = np.bincount(owners, matters, dynamics.n_states)
    return np.asarray((unlike == 0) & (np.diff(dynamics.first_pair) > 1))


def _sheet(
    kind: Kind, y: Variable, x: Variable, actions: Codes, states: Codes, height: int, width: int
) -> Sheet:
    rows = Axis(y.name, y.levels, height, y.numeric)
    columns = Axis(x.name, x.levels, width, x.numeric)
    placed = (x.codes != ABSENT) & (y.codes != ABSENT)
    cells = y.codes[placed] // height * columns.size + x.codes[placed] // width
    actions, states, shape = actions[placed], states[placed], (rows.size, columns.size)
    filled, winners, counts = _commonest(cells, actions)
    drawn, typical = np.full(shape, ABSENT), np.full(shape, ABSENT)
    drawn.flat[filled], typical.flat[filled] = actions[winners], states[winners]
    mixed = np.zeros(shape, bool)
    mixed.flat[filled] = counts < np.bincount(cells[actions >= 0], minlength=mixed.size)[filled]
    return Sheet(kind, rows, columns, drawn, typical, mixed, states, cells)


def _commonest(cells: Codes, actions: Codes) -> tuple[Codes, Codes, Codes]:
    """The cells in use; in each, an entry with its commonest action, and how many have it."""
    keys = cells * (actions.max(initial=0) - NO_ACTION + 1) + actions - NO_ACTION
    _, entries, counts = np.unique(keys, return_index=True, return_counts=True)
    order = np.lexsort((-counts * (actions[entries] >= 0), cells[entries]))
    filled, firsts = np.unique(cells[entries[order]], return_index=True)
    return filled, entries[order[firsts]], counts[order[firsts]]
