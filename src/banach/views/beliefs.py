"""A POMDP's solution in words, and as JSON fields."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from banach.models.labels import Label
from banach.models.pomdp.controller import Controller
from banach.views import text
from banach.views.solution import action_in_words, answer_fields, start_in_words, task_in_words
from banach.views.text import counted, lower_bound, number, printable, upper_bound

if TYPE_CHECKING:
    from banach.planning.beliefs.solution import BeliefSolution

_SMALL_GRAPH = 2000


def first_action(solution: "BeliefSolution") -> Any:
    policy = solution.policy
    return policy.action(policy.start) if isinstance(policy, Controller) else policy.act()


def facts(solution: "BeliefSolution", loss: float | None, digits: int) -> list[tuple[str, str]]:
    model, policy, (value, lower, upper) = solution.model, solution.policy, solution.start
    sizes = (counted(len(x), x.kind) for x in (model.states, model.actions, model.observations))
    bounds = lower_bound(lower, digits), upper_bound(upper, digits)
    span = f", surely between {bounds[0]} and {bounds[1]}"
    if solution.is_zero:
        bounds, span, loss = ("0", "0"), ", apart from rounding", loss and round(loss, 60)
    first = f"first action {printable(action_in_words(first_action(solution)))}"
    asked = task_in_words(solution.objective, model.minimize, not isinstance(policy, Controller))
    if isinstance(policy, Controller):
        held = counted(len(policy.nodes), "node")
        promise = "The bounds hold the policy's true value."
    else:
        held = counted(len(policy), "alpha vector")
        earned = f"costs at most {bounds[1]}" if model.minimize else f"earns at least {bounds[0]}"
        promise = f"The bounds hold the true optimum, and the policy {earned}."
    entries = [
        ("Model", ", ".join(sizes)),
        ("Objective", asked),
        ("Method", solution.method),
        ("Start", start_in_words(model.mdp)),
        ("Value", f"{number(value, digits)} at the start{span}"),
        ("Guarantee", promise),
        ("Policy", f"{held}, {first}"),
    ]
    if loss is not None and np.isfinite(loss):
        entries.append(("Loss", f"No policy beats this one by more than {upper_bound(loss, 4)}."))
    return entries


def graph_table(solution: "BeliefSolution", rows: int) -> str:
    """The policy graph, a row per node, if it has no more nodes than that; or else nothing."""
    policy = solution.policy
    if not isinstance(policy, Controller) and len(policy) > _SMALL_GRAPH:
        return ""
    if len((graph := policy.graph).nodes) > rows:
        return ""
    lines = [
        (node, action, ", ".join(f"{sight} -> {target}" for sight, target in links))
        for node, action, links in plan_rows(graph, rows)
    ]
    return text.table(("node", "action", "next node"), lines, ())


def plan_rows(
    graph: Controller, most: int
) -> Iterator[tuple[Label, str, Iterator[tuple[Label, Label]]]]:
    """The first nodes, from the start, each with its action and each observation's next node."""
    seen, nodes = graph.model.observations, graph.nodes
    for at in [graph.first, *(k for k in range(min(len(nodes), most)) if k != graph.first)][:most]:
        links = range(*graph.keys.searchsorted([at * len(seen), (at + 1) * len(seen)]))
        onward = ((seen[graph.keys[k] % len(seen)], nodes[graph.targets[k]]) for k in links)
        yield nodes[at], action_in_words(graph.action(nodes[at])), onward


def json_fields(solution: "BeliefSolution", loss: float | None) -> dict[str, Any]:
    policy = solution.policy
    size = (
        {"nodes": len(policy.nodes)} if isinstance(policy, Controller) else {"vectors": len(policy)}
    )
    return answer_fields(solution, loss) | {"action": first_action(solution)} | size
