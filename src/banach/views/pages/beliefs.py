"""The parts of a page about a POMDP's solution."""

from itertools import islice

import numpy as np

from banach.models.pomdp.alpha import AlphaPolicy
from banach.planning.beliefs.solution import BeliefSolution
from banach.views.beliefs import facts, plan_rows
from banach.views.envelope import envelope_of
from banach.views.pages.figures import curve
from banach.views.pages.pictures import Picture
from banach.views.pages.tables import Table
from banach.views.palette import action_key
from banach.views.text import DIGITS, shortened
from banach.views.words import payoff_noun

_MOST_LINKS = 12


def facts_of(solution: BeliefSolution, digits: int = DIGITS) -> dict[str, str]:
    loss = solution.loss if isinstance(solution.policy, AlphaPolicy) else None
    return dict(facts(solution, loss, digits))


def pictures_of(solution: BeliefSolution) -> list[Picture]:
    model, noun, pictures = solution.model, payoff_noun(solution.model.mdp), []
    if isinstance(solution.policy, AlphaPolicy) and len(model.states) > 1:
        line = envelope_of(solution.policy)
        key = action_key(model.actions, line.actions)
        owned = [line.actions == action for action in key.colours]
        parts = [np.where(own | np.append(False, own[:-1]), line.values, np.nan) for own in owned]
        figure = curve(line.chances, parts, line.x_name, noun, list(key.colours.values()))
        figure.key = key.entries
        caption = f"The state is hidden, so the action depends on what you believe. {line.note}"
        pictures.append(Picture("By belief", caption, figure))
    if len(solution.trace) > 1:
        seconds, lower, upper = solution.trace.T
        caption = "The proven bounds at the start, as the search went on."
        pictures.append(Picture("Bounds", caption, curve(seconds, [lower, upper], "seconds", noun)))
    return pictures


def plan_table(solution: BeliefSolution, most: int) -> tuple[Table, int]:
    """The first nodes of the policy graph, from its start, and how many it has."""
    graph = solution.policy.graph
    columns: dict[str, list[object]] = {"node": [], "action": [], "observation → next node": []}
    for node, action, links in plan_rows(graph, most):
        some = [f"{shortened(seen)} → {target}" for seen, target in islice(links, _MOST_LINKS)]
        onward = ", ".join(some) + (", …" if any(links) else "")
        for column, cell in zip(columns.values(), (node, action, onward), strict=True):
            column.append(cell)
    return Table.of(columns, list(columns)), len(graph.nodes)
