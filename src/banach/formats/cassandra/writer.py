"""Models as Cassandra's .pomdp and .mdp files, in forms that the reference parser takes.

What the format cannot say gets a stand-in for other programs, and a `# banach:` comment for us.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from banach.formats.atomic import replacing
from banach.formats.cassandra.parser import KEYWORDS
from banach.kernels.arrays import NONE, Floats
from banach.linalg.rows import Rows
from banach.models.build.boundary import has_default_start
from banach.models.build.distributions import expectations
from banach.models.labels import Labels
from banach.models.mdp import MDP
from banach.models.pomdp.emissions import joint
from banach.models.pomdp.model import POMDP

_RESERVED = KEYWORDS | {"include", "exclude", "uniform", "identity", "reset", "reward", "cost"}
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")


def write_cassandra(model: MDP | POMDP, path: Path) -> None:
    with replacing(path) as draft, draft.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines(model))


def lines(model: MDP | POMDP) -> Iterator[str]:
    pomdp, mdp = (model, model.mdp) if isinstance(model, POMDP) else (None, model)
    if mdp.discount is not None:
        yield f"discount: {_number(mdp.discount)}"
    yield f"values: {'cost' if mdp.minimize else 'reward'}"
    spelt = []
    for labels in (mdp.states, mdp.actions, *([pomdp.observations] if pomdp else [])):
        spelt.append(names := _spellings(labels))
        numbered = names[0] == "0"
        yield f"{labels.kind}s: {len(names) if numbered else ' '.join(names)}"
        for name, label in zip([] if numbered else names, labels, strict=False):
            if name != label:
                yield f"# {name} is {' '.join(ascii(label).splitlines())}"
    states, actions = spelt[:2]
    support, chances = np.flatnonzero(mdp.start), " ".join(map(_number, mdp.start.tolist()))
    if len(support) == 1 and (pomdp is None or states[0] != "0"):
        yield f"start: {states[support[0]]}"
    elif pomdp is not None:
        yield f"start: {chances}"
    elif not has_default_start(mdp):  # the reference allows an MDP only one state to start in
        yield f"# banach: start: {chances}"

    pay = pomdp is None or pomdp.payoffs is None
    yield from _dynamics(mdp, states, actions, " : *" if pomdp else "", pay)
    if pomdp is not None:
        yield from _observations(pomdp, states, actions, spelt[2])


def _dynamics(
    mdp: MDP, states: list[str], actions: list[str], tail: str, pay: bool
) -> Iterator[str]:
    """A terminal state stays put, and an unavailable action is a worse copy of another."""
    rows, first = mdp.dynamics.rows, mdp.dynamics.first_pair.tolist()
    payoffs, rewards = _transition_rewards(mdp), mdp.rewards.tolist()
    for state, name in enumerate(states):
        if first[state] == first[state + 1]:
            yield f"# banach: terminal: {name}"
            yield f"T: * : {name} : {name} 1.0"
            continue
        pairs = np.full(len(actions), NONE)
        pairs[mdp.pair_actions[first[state] : first[state + 1]]] = range(*first[state : state + 2])
        for action, pair in zip(actions, pairs.tolist(), strict=True):
            head, allowed = f"{action} : {name}", pair != NONE
            reward = rewards[pair := pair if allowed else first[state]]
            if not allowed:
                yield f"# banach: unavailable: {head}"
                reward -= mdp.sign * max(abs(reward), 1.0)
            yield from (f"T: {head} : {cell}" for cell in _cells(rows, pair, states, rows.weights))
            if pay and allowed and payoffs is not None:
                yield from (
                    f"R: {head} : {cell}" for cell in _cells(rows, pair, states, payoffs, tail)
                )
            elif pay and reward:
                yield f"R: {head} : *{tail} {_number(reward)}"


def _transition_rewards(mdp: MDP) -> Floats | None:
    """One for each transition. Outcomes with the same successor get their mean."""
    if mdp.outcomes is None:
        return None
    (starts, columns, weights), payoffs = mdp.outcomes
    if len(columns) == len(mdp.dynamics.rows.columns):
        return payoffs
    begins = np.append(True, columns[1:] != columns[:-1])
    begins[starts[:-1]] = True
    shares = weights / mdp.dynamics.rows.weights[np.cumsum(begins) - 1]
    cuts = np.flatnonzero(np.append(begins, True)).astype(np.uint32)
    return expectations(cuts, shares, payoffs)[0]


def _observations(
    model: POMDP, states: list[str], actions: list[str], seen: list[str]
) -> Iterator[str]:
    rows = model.sights
    for row in range(rows.height):
        head = f"O: {actions[row // len(states)]} : {states[row % len(states)]}"
        cells = _cells(rows, row, seen, rows.weights) or [f"{seen[0]} 1.0"]
        yield from (f"{head} : {cell}" for cell in cells)
    if model.payoffs is not None:
        mdp, cases = model.mdp, joint(model.mdp, rows)
        taken, sources = mdp.pair_actions[cases.pairs], mdp.dynamics.pair_states()[cases.pairs]
        columns: Any = taken, sources, cases.successors, cases.observations, model.payoffs
        for action, state, to, sight, paid in zip(*(x.tolist() for x in columns), strict=True):
            if paid:
                cell = actions[action], states[state], states[to], seen[sight]
                yield f"R: {' : '.join(cell)} {_number(paid)}"


def _cells(rows: Rows, row: int, names: Sequence[str], values: Floats, tail: str = "") -> list[str]:
    span = slice(*rows.starts[row : row + 2].tolist())
    entries = zip(rows.columns[span].tolist(), values[span].tolist(), strict=True)
    return [f"{names[column]}{tail} {_number(value)}" for column, value in entries if value]


def _number(value: float) -> str:
    """Every digit, and no exponent: the format's description allows none."""
    text = repr(float(value))
    return np.format_float_positional(value, trim="0") if "e" in text else text


def _spellings(labels: Labels) -> list[str]:
    """Positions for labels that are their own positions; otherwise distinct, legal names."""
    if labels == range(len(labels)):
        return list(map(str, range(len(labels))))
    legal = {x for x in labels if isinstance(x, str) and _NAME.fullmatch(x)} - _RESERVED
    taken, names = legal | _RESERVED, []
    for position, label in enumerate(labels):
        name = label
        if label not in legal:
            name = re.sub(r"[^A-Za-z0-9-]+", "_", str(label)).strip("_")
            name = name if name[:1].isalpha() else labels.kind[0] + name
            while name in taken:
                name += f"_{position}"
            taken.add(name)
        names.append(name)
    return names
