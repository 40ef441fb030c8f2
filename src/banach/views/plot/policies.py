"""Values and policies."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_rgba

from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.learn.run import Run
from banach.models.chain import MarkovChain
from banach.models.labels import Label
from banach.models.mdp import MDP
from banach.models.objectives import StateValues
from banach.models.policies import StagedPolicy, StochasticPolicy
from banach.models.policies.coerce import as_policy, as_values
from banach.models.pomdp.alpha import AlphaPolicy
from banach.planning.beliefs.solution import BeliefSolution
from banach.planning.solution import Solution
from banach.views import sheets
from banach.views.diagram import reads_as_graph
from banach.views.layout import layout_of
from banach.views.limits import check_size
from banach.views.palette import DARK_FROM
from banach.views.plot import amounts, cells, style
from banach.views.plot.beliefs import alpha_vectors, search_bounds
from banach.views.plot.curves import learning
from banach.views.plot.graphs import graph
from banach.views.plot.style import TOKENS, styled
from banach.views.plot.subjects import policy_in
from banach.views.sheets import ENDED, AnyPolicy, Sheet, actions_of
from banach.views.text import brief, shortened
from banach.views.variables import ABSENT, Choice, Variable, chosen, without
from banach.views.words import caveats, infinite_in_words, payoff_noun

STEPS_LEFT = "steps_left"
_COARSE_ARROWS = 30  # along a side
_LEAST_CHANCE = 0.005  # that gets an arrow


@styled
def overview(subject: Any, *, ax: Axes | None = None) -> Axes:
    """The most telling picture of a solution, policy, model, chain or run, as `--plot` draws."""
    if isinstance(subject, Run):
        return learning(subject, ax=ax)
    if isinstance(subject, BeliefSolution):
        flat = len(subject.model.states) == 2 and isinstance(subject.policy, AlphaPolicy)
        return alpha_vectors(subject, ax=ax) if flat else search_bounds(subject, ax=ax)
    if isinstance(subject, MarkovChain):
        return (graph if reads_as_graph(subject) else amounts.stationary)(subject, ax=ax)
    if isinstance(subject, MDP):
        return graph(subject, ax=ax)
    policy = policy_in(subject)
    model, layout = policy.model, layout_of(policy.model)
    if hasattr(subject, "policy") and layout.grid:
        return values(subject, ax=ax)
    named = len(layout.variables) == 1 and not layout.variables[0].numeric
    if named and not sheets.is_staged(policy) and reads_as_graph(model, policy):
        return graph(subject, ax=ax)
    return policy_map(subject, ax=ax)


@styled
def values(
    subject: Any, values: StateValues | None = None, policy: Any = None, *, ax: Axes | None = None
) -> Axes:
    """The values; on a grid, with the policy's arrows. Other states are drawn as by `by_state`.

    Args:
        subject: A solution, a learner's run or a step of a textbook method; or a model.
        values: With a model: a number for each state.
        policy: With a model: in any form that `evaluate` takes. Default: no arrows.
    """
    if isinstance(subject, MDP):
        if values is None:
            raise ModelError("Give the values to draw with the model, or give a solution.")
        check_size(subject)
        model, rule = subject, None if policy is None else as_policy(subject, policy)
    elif hasattr(subject, "policy"):
        model, rule = policy_in(subject).model, policy_in(subject)
        rule = rule if policy is None else as_policy(model, policy)
    else:
        raise ModelError(f"This needs a solution or a model, not a {type(subject).__name__}.")
    numbers = np.array(subject.values) if values is None else as_values(model, values, "values")
    numbers[model.ended] = np.nan
    noun, note = payoff_noun(subject if isinstance(subject, Solution) else model), caveats(subject)
    if not (grid := layout_of(model).grid):
        return amounts.draw(model, numbers, noun, noun.capitalize(), note, False, ax)

    actions = np.where(np.isnan(numbers), ENDED, 0) if rule is None else actions_of(rule)
    sheet = sheets.grid_sheet(grid, actions, cells.MOST_CELLS)
    pooled = sheet.amounts(numbers)
    ax = cells.frame(sheet, ax)
    places = cells.shade(ax, sheet, pooled, noun, None)
    own = isinstance(subject, Solution) and policy is None
    idle = sheets.indifferent(subject) if own else None
    coarse = sheet.side > cells.MOST_ARROWS
    notes = [note, infinite_in_words(numbers), sheet.left_out(np.isnan(numbers))]
    if rule is not None:
        notes.append(sheets.dots_in_words(model, sheet, None if coarse else idle))
    style.headline(ax, (noun if rule is None else f"{noun} and policy").capitalize(), *notes)
    written = cells.write(ax, sheet, pooled, places, brief, 0 if rule is None else 0.29)
    if rule is not None and coarse:
        _coarse_arrows(ax, sheet, sheets.grid_sheet(grid, actions, _COARSE_ARROWS), places)
    elif rule is not None:
        _arrows(ax, sheet, sheets.rule_of(rule), idle, places, 0.12 if written else 0)
    cells.mark_ends(ax, sheet, model)
    return ax


def _arrows(ax: Axes, sheet: Sheet, rule: Any, idle: Any, places: Floats, lift: float) -> None:
    """A random policy has an arrow for each action, whose area follows its chance."""
    model, chances = rule.model, rule.pair_probabilities()
    assert sheet.arrows is not None
    cell_of = np.full(len(model.states), ABSENT)
    cell_of[sheet.members] = sheet.cells
    owners = model.pair_states()
    pairs = np.flatnonzero((chances > _LEAST_CHANCE) & (cell_of[owners] != ABSENT))
    where, steps = cell_of[owners[pairs]], sheet.arrows[model.pair_actions[pairs]]
    steps = steps / np.maximum(np.hypot(*steps.T), 1)[:, None] * np.sqrt(chances[pairs])[:, None]
    random = isinstance(rule, StochasticPolicy)
    if idle is not None and not random:
        steps[idle[owners[pairs]]] = 0
    centres = np.column_stack(np.divmod(where, sheet.columns.size)) - np.array([lift, 0])
    length, pivot = (0.44 if lift else 0.62, "mid") if not random else (0.46 - lift, "tail")
    if len(pairs):
        cells.point(ax, centres, steps, places.flat[where] >= DARK_FROM, length, pivot)


def _coarse_arrows(ax: Axes, fine: Sheet, coarse: Sheet, places: Floats) -> None:
    """One for each block of a large grid, for its commonest action."""
    assert coarse.arrows is not None
    block, acting = coarse.rows.span / fine.rows.span, coarse.actions >= 0
    centres = np.minimum((np.argwhere(acting) + 0.5) * block - 0.5, np.array(places.shape) - 1)
    dark = places[tuple(centres.astype(int).T)] >= DARK_FROM
    cells.point(ax, centres, coarse.arrows[coarse.actions[acting]], dark, 0.6 * block, "mid")


@styled
def policy_map(
    subject: Any,
    x: Choice | None = None,
    y: Choice | None = None,
    *,
    where: Mapping[Choice, Label] | None = None,
    steps_left: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The action in each state, over two state variables, or against one.

    Args:
        subject: A solution, a policy or a learner's run.
        x: A part of the state's label, by position or name, or a function of the state. Under a
            horizon, also "steps_left". Default: the variables that say most about the action.
        y: Another.
        where: Values for other variables, as in `{"season": "winter"}`. Where several states are
            left in one cell, it shows their commonest action, and a dot if they differ.
        steps_left: Under a horizon, the decision to show. Default: the first.
    """
    policy = policy_in(subject)
    model, layout = policy.model, layout_of(policy.model)
    known, where = layout.variables, where or {}
    kept, free = sheets.states_where(model, known, where)

    def restricted(found: Variable) -> Variable:
        return found._replace(codes=np.where(kept, found.codes, ABSENT))

    ended, most = model.ended, cells.MOST_CELLS
    named = [chosen(c, known, model.states, ended) for c in (x, y) if c not in (None, STEPS_LEFT)]
    actions, others = actions_of(policy, steps_left), without(free, named)
    staged = sheets.is_staged(policy) and steps_left is None
    usual = sheets.most_informative(others, np.where(kept, actions, ABSENT)) if others else []
    pair = [restricted(each) for each in (*named, *usual)][:2] or [restricted(known[0])]
    if STEPS_LEFT in (x, y) or (staged and len(pair) == 1):
        if not isinstance(policy, StagedPolicy) or steps_left is not None:
            raise ModelError('"steps_left" is an axis only for the whole of a horizon\'s policy.')
        sheet = sheets.stages_sheet(policy, pair[0], most)
    elif not named and not where:
        sheet = sheets.natural_sheet(model, layout, actions, most)
    elif len(pair) == 1:
        sheet = sheets.line_sheet(model, pair[0], actions, most)
    else:
        first, second = pair[::-1] if x is None and y is not None else pair
        sheet = sheets.map_sheet(first, second, actions, most)
    notes = [caveats(subject, first=False)]
    notes += [
        f"{chosen(choice, known, model.states, ended).name} = {shortened(level)}."
        for choice, level in where.items()
    ]
    if sheet.kind != "stages":
        left = f"Steps left: {steps_left or policy.horizon:,}." if sheets.is_staged(policy) else ""
        notes += [left, sheet.left_out(ended | ~kept)]
    return _draw_actions(policy, sheet, notes, ax)


def _draw_actions(policy: AnyPolicy, sheet: Sheet, notes: list[str], ax: Axes | None) -> Axes:
    key, colours = sheet.key(policy.model), cells.background(sheet)
    for action, colour in key.colours.items():
        colours[sheet.actions == action] = to_rgba(style.paint(colour))
    ax = cells.frame(sheet, ax)
    cells.fill(ax, sheet, colours)
    if key.ramp:
        bar = cells.colour_bar(ax, Normalize(0, 1), "action")
        bar.ax.set_ylim(key.entries[0][1], 1)
        bar.set_ticks([at for _, at in key.entries], labels=[text for text, _ in key.entries])
    elif key.entries:
        style.legend(ax, style.swatches(key.entries), "action", beside=True)
    if sheet.mixed.any() and sheet.side <= cells.MOST_ARROWS:
        notes.append("Each cell's commonest action; a dot if its states differ.")
        rows, columns = np.nonzero(sheet.mixed)
        ax.scatter(columns, rows, s=9, c="white", ec=TOKENS["ink"], lw=0.5)
    elif sheet.mixed.any():
        notes.append("Each cell's commonest action.")
    if isinstance(sheets.rule_of(policy), StochasticPolicy):
        notes.append("The likeliest action of a random policy.")
    style.headline(ax, "Policy", *notes)
    if key.ramp and not sheet.mixed.any():
        acting = sheet.actions >= 0
        amount, places = np.full((2, *acting.shape), np.nan)
        amount[acting] = policy.model.actions.take(sheet.actions[acting])
        places[acting] = [key.colours[action] for action in sheet.actions[acting].tolist()]
        cells.write(ax, sheet, amount, places, brief, 0)
    return ax
