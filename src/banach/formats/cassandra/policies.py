"""A POMDP's policies as pomdp-solve's .alpha and .pg files, as Graphviz, and as tables."""

import os
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.formats.atomic import replacing
from banach.formats.tables.headers import Layout
from banach.formats.tables.reader import read_table
from banach.kernels.arrays import NONE, Integers
from banach.models.pomdp.alpha import AlphaPolicy
from banach.models.pomdp.controller import Controller, as_controller
from banach.models.pomdp.model import POMDP

_LAYOUT = Layout(("observation", "action"), ("probability", "node", "next_node"))


def export_policy(thing: Any, path: Path) -> None:
    """A policy, or a solution's."""
    policy = getattr(thing, "policy", thing)
    write = {".alpha": _alpha, ".pg": _policy_graph, ".dot": _graphviz}[path.suffix.lower()]
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in write(policy))


def _alpha(policy: AlphaPolicy | Controller) -> Iterator[str]:
    """pomdp-solve's readers take the largest, so costs are negated. A file holds one stage."""
    if isinstance(policy, Controller):
        raise ModelError("A controller has no alpha vectors. Save it as .pg, .dot or a table.")
    stages = policy.steps_left
    for number, vector in enumerate(policy.model.sign * policy.vectors + 0.0):
        if stages is None or stages[number] == policy.horizon:
            yield f"{policy.choices[number]}\n{' '.join(map(repr, vector.tolist()))}\n"


def _policy_graph(policy: AlphaPolicy | Controller) -> Iterator[str]:
    """A solution's nodes are numbered as in its .alpha file, and a controller begins in node 0.

    X marks what cannot be observed.
    """
    if isinstance(policy, AlphaPolicy) and policy.links is not None:
        actions, (_, keys, targets) = policy.choices, policy.links
    else:
        graph = policy.graph.from_start(np.ones(len(policy.graph.nodes), bool))
        actions, keys, targets = graph.choices.columns.astype(np.int64), graph.keys, graph.targets
        if len(actions) > len(graph.nodes):
            raise ModelError("A .pg file cannot mix actions. Save this controller as a table.")
    width = len(policy.model.observations)
    for node, (seen, onward) in enumerate(_by_node(keys, targets, len(actions), width)):
        links = dict(zip(seen, onward, strict=True))
        yield f"{node} {actions[node]}  {' '.join(str(links.get(k, 'X')) for k in range(width))}"


def _graphviz(policy: AlphaPolicy | Controller) -> Iterator[str]:
    graph = policy.graph
    labels = graph.model.observations
    yield "digraph policy {"
    for node, links in enumerate(
        _by_node(graph.keys, graph.targets, len(graph.nodes), len(labels))
    ):
        ring = ", peripheries=2" if node == graph.first else ""
        yield f"  {node} [label={_quoted(graph.action(graph.nodes[node]))}{ring}];"
        arrows: dict[int, list[str]] = {}
        for seen, target in zip(*links, strict=True):
            arrows.setdefault(target, []).append(str(labels[seen]))
        for target, names in arrows.items():
            yield f"  {node} -> {target} [label={_quoted(', '.join(names))}];"
    yield "}"


def _by_node(
    keys: Integers, targets: Integers, count: int, width: int
) -> Iterator[tuple[Any, Any]]:
    for begin, end in pairwise(np.searchsorted(keys, np.arange(count + 1) * width).tolist()):
        yield (keys[begin:end] % width).tolist(), targets[begin:end].tolist()


def _quoted(label: object) -> str:
    text = str(label).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + text.replace("\n", "\\n") + '"'


def read_controller(
    model: POMDP, path: str | os.PathLike[str], encoding: str | None = None
) -> Controller:
    """From a table of observation, action and perhaps probability.

    An empty observation gives the first action. With node and next_node, it has memory.
    """
    table = read_table(path, _LAYOUT, encoding=encoding)

    def columns(*roles: str, allow_empty: bool = False) -> list[list[Any]]:
        labels, codes = table.labels(*roles, kind=roles[0], allow_empty=allow_empty)
        return [[None if k == NONE else labels[k] for k in part.tolist()] for part in codes]

    [seen], [taken] = columns("observation", allow_empty=True), columns("action")
    chances = table.numbers("probability").tolist() if "probability" in table else [1.0] * len(seen)
    linked = "node" in table and "next_node" in table
    nodes, onward = columns("node", "next_node", allow_empty=True) if linked else (seen, seen)
    table.faults.refuse()
    mixes: dict[Any, dict[Any, float]] = {}
    links: dict[Any, dict[Any, Any]] = {}
    for node, action, chance, sight, target in zip(
        nodes, taken, chances, seen, onward, strict=True
    ):
        clash = mixes.setdefault(node, {}).setdefault(action, chance) != chance
        if clash or links.setdefault(node, {}).setdefault(sight, target) != target:
            raise ModelError(f"The rows of {Path(path).name} disagree about {node!r}.")
        links[node].pop(None, None)
    return Controller(model, mixes, links) if linked else as_controller(model, mixes)
