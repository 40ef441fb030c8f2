"""A small model's transitions as boxes and arrows, which the plots and the pages both draw.

Lengths are in units in which a label's type is `FONT` high, and y runs down the page.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len

from banach.analysis.chains.policies import induced_chain
from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.linalg.rows import owners_of
from banach.models.chain import MarkovChain
from banach.models.mdp import MDP
from banach.models.policies import Policy
from banach.views.layout import graph_layout
from banach.views.limits import count_transitions
from banach.views.palette import ActionKey, Colour, action_key
from banach.views.sheets import AnyPolicy, actions_of, rule_of
from banach.views.text import number, shortened

MOST_STATES, MOST_ARROWS = 40, 200
_STATES_AT_A_GLANCE, _ARROWS_AT_A_GLANCE = 12, 36
FONT, SMALL_FONT = 14, 12

_LETTER = 8.6
_ALONG = np.linspace(0, 1, 161)[:, None]


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    label: str
    note: str
    """The action taken, if any."""
    colour: Colour
    ended: bool
    start: bool


class Arrow(NamedTuple):
    line: Floats
    head: Floats
    label: str
    at: Floats
    colour: Colour
    width: float


class Diagram(NamedTuple):
    corner: Floats
    size: Floats
    boxes: list[Box]
    arrows: list[Arrow]
    key: ActionKey | None
    """Where the arrows of several actions leave a state, the colour of each."""


def reads_as_graph(subject: MDP | MarkovChain, policy: AnyPolicy | None = None) -> bool:
    """Whether its graph is small enough to take in at a glance."""
    if len(subject.states) > _STATES_AT_A_GLANCE:
        return False
    if isinstance(subject, MDP) and policy is not None:
        subject = induced_chain(rule_of(policy))
    return count_transitions(subject) <= _ARROWS_AT_A_GLANCE


def diagram_of(
    subject: MDP | MarkovChain, policy: AnyPolicy | None = None, *, tall: bool = False
) -> Diagram:
    """Under a policy, only its transitions. `tall` suits a narrow screen."""
    count, key = len(subject.states), None
    _check_size(count, "states", MOST_STATES)
    notes = [""] * count
    ended = still = subject.ended if isinstance(subject, MDP) else np.zeros(count, bool)
    tints: list[Colour] = ["line-strong"] * count
    if isinstance(subject, MarkovChain):
        rows, owners, colours = subject.rows, np.arange(count), tints
    elif policy is None:
        rows = subject.dynamics.rows
        key = action_key(subject.actions, subject.pair_actions.astype(np.int64))
        owners = subject.pair_states().astype(np.int64)
        colours = [key.colours[action] for action in subject.pair_actions.tolist()]
    else:
        rule, actions, still = rule_of(policy), actions_of(policy), ~rule_of(policy).acting()
        rows, owners, colours = induced_chain(rule).rows, np.arange(count), tints
        by_action = action_key(subject.actions, actions).colours
        notes = ["no action" if lacks else "" for lacks in still & ~ended]
        for state in np.flatnonzero(~still).tolist():
            sure = isinstance(rule, Policy) or len(rule.choice(subject.states[state])) == 1
            notes[state] = shortened(subject.actions[actions[state]]) if sure else "at random"
            tints[state] = by_action[actions[state]] if sure else tints[state]

    entries = owners_of(rows.starts)
    kept = ~still[owners[entries]]
    _check_size(int(kept.sum()), "transitions", MOST_ARROWS)
    entries, targets, chances = entries[kept], rows.columns[kept], rows.weights[kept]
    labels, sources = [shortened(state) for state in subject.states], owners[entries]
    widths = [
        max(44, 22 + _LETTER * max(map(cell_len, x))) for x in zip(labels, notes, strict=True)
    ]
    sizes = np.column_stack([widths, [48 if note else 36 for note in notes]])
    places = graph_layout(count, sources, targets, int(subject.start.argmax()))
    places = _spread(places, sizes, len(entries) / count, tall)

    router = _Router(places, sizes, list(zip(sources.tolist(), targets.tolist(), strict=True)))
    arrows = [
        router.arrow(int(sources[k]), int(targets[k]), float(chances[k]), colours[entries[k]])
        for k in np.argsort(sources == targets, kind="stable")  # loops go where room is left
    ]
    boxes = [
        Box(x, y, w, h, labels[k], notes[k], tints[k], bool(ended[k]), subject.start[k] == 1)
        for k, (x, y, w, h) in enumerate(np.hstack([places, sizes]).tolist())
    ]
    extent = np.vstack([*(x.line for x in arrows), *_corners(router.labels, router.label_sizes)])
    extent = np.vstack([extent, *_corners(places, sizes + np.array([12, 0]))])
    return Diagram(extent.min(axis=0) - 8, np.ptp(extent, axis=0) + 16, boxes, arrows, key)


def _check_size(count: int, what: str, most: int) -> None:
    if count > most:
        raise ModelError(
            f"A graph can be read with up to {most} {what}, and this one has {count:,}. "
            "Draw the graph under one policy, or the policy as a map."
        )


def _corners(centres: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    return centres - sizes / 2, centres + sizes / 2


def _spread(places: Floats, sizes: Floats, crowding: float, tall: bool) -> Floats:
    """Far enough apart for the boxes, and for labelled arrows between them."""
    length, depth = places.max(axis=0)
    if tall:
        places = places[:, ::-1]
    elif length > 6 and depth < 1:  # a long chain is bent into an arch
        angles, radii = (places[:, 0] / length - 0.5) * 3.6, length / 3.6 + places[:, 1]
        places = np.column_stack([radii * np.sin(angles), -radii * np.cos(angles)])
    largest = sizes.max(axis=0)
    room = (45 if tall else 70) + 18 * min(crowding, 8)
    places = places * (largest + np.array([room, max(room, 85)]))
    apart = (np.abs(places[:, None] - places) / (largest + 40)).max(axis=2)
    nearest = apart[~np.eye(len(places), dtype=bool)].min(initial=1.0)
    return np.asarray(places / max(nearest, 0.4))


class _Router:
    """Gives each arrow in turn the course that least disturbs what is already there."""

    def __init__(self, places: Floats, sizes: Floats, links: list[tuple[int, int]]) -> None:
        self._places, self._sizes = places, sizes
        self._between = Counter(map(frozenset, links))
        self._ink: Floats = np.empty((0, 2))
        self.labels: Floats = np.empty((0, 2))
        self.label_sizes: Floats = np.empty((0, 2))

    def arrow(self, source: int, target: int, chance: float, colour: Colour) -> Arrow:
        label = number(chance, 2)
        label = number(chance, 4) if label == "1" else label
        label = ">0.9999" if label == "1" and chance < 1 - 1e-12 else label
        size = np.array([8 + 7.4 * len(label), 17])
        courses = self._loops(source) if source == target else self._curves(source, target)
        options = []
        for cost, course in courses:
            ends = [source, target]
            clear = ~_inside(course, self._places[ends], self._sizes[ends] + 6).any(axis=1)
            line = course[clear] if clear.sum() > 4 else course
            cost += self._line_cost(line[::4])
            for share in (0.48,) if source == target else (0.48, 0.35, 0.6):
                at = line[int(share * len(line))]
                options.append((cost + abs(share - 0.48) + self._label_cost(at, size), line, at))
        _, line, at = min(options, key=lambda option: option[0])
        self._ink = np.vstack([self._ink, line[::6]])
        self.labels = np.vstack([self.labels, at])
        self.label_sizes = np.vstack([self.label_sizes, size])

        width, tip = 1 + 1.6 * chance, line[-1]
        reach = np.hypot(*(line - tip).T)
        cut = int(np.flatnonzero(reach >= min(7 + width, reach.max()))[-1])
        way = (tip - line[cut]) / (reach[cut] or 1)
        base, side = tip - way * (8 + width), np.array([-way[1], way[0]]) * (3 + width * 0.6)
        body = np.vstack([line[:cut:4], base + way])
        return Arrow(body, np.array([tip, base + side, base - side]), label, at, colour, width)

    def _curves(self, source: int, target: int) -> list[tuple[float, Floats]]:
        begin, end = self._places[source], self._places[target]
        side = np.array([end[1] - begin[1], begin[0] - end[0]])
        usual = 0.2 * (self._between[frozenset((source, target))] > 1)
        return [
            (
                3 * abs(bend - usual),
                begin + _ALONG * (end - begin) + 2 * _ALONG * (1 - _ALONG) * bend * side,
            )
            for bend in (0, 0.2, -0.2, 0.35, -0.35, 0.5, -0.5, 0.7, -0.7)
        ]

    def _loops(self, state: int) -> list[tuple[float, Floats]]:
        centre, half = self._places[state], self._sizes[state] / 2
        outward = centre - self._places.mean(axis=0)
        outward /= np.hypot(*outward) or 1
        loops = []
        for across, down in ((0, -1), (0, 1), (-1, 0), (1, 0), (-1, -1), (1, -1), (-1, 1), (1, 1)):
            way = np.array([across, down]) / np.hypot(across, down)
            slant = bool(across and down)
            hub = centre + np.array([across, down]) * (half - 5 * slant) + 15 * way
            angles = np.arctan2(-way[1], -way[0]) + 2 * np.pi * _ALONG
            cost = 0.6 * slant + 0.3 * abs(across) + 0.05 * down - 0.25 * float(way @ outward)
            loops.append((cost, hub + 19 * np.hstack([np.cos(angles), np.sin(angles)])))
        return loops

    def _line_cost(self, points: Floats) -> float:
        boxes = _inside(points, self._places, self._sizes + 4).sum()
        labels = _inside(points, self.labels, self.label_sizes).sum()
        near = _inside(points[::2], self._ink, np.full(2, 14.0)).any(axis=1).mean()
        return float(1.5 * boxes + 0.4 * labels + 4 * near)

    def _label_cost(self, at: Floats, size: Floats) -> float:
        boxes = _inside(at[None], self._places, self._sizes + size).sum()
        labels = _inside(at[None], self.labels, self.label_sizes + size).sum()
        lines = _inside(at[None], self._ink, size + 4).any()
        return float(8 * (boxes + labels) + 1.5 * lines)


def _inside(points: Floats, centres: Floats, sizes: Floats) -> np.ndarray:
    """Points x rectangles."""
    return np.asarray((np.abs(points[:, None] - centres) < sizes / 2).all(axis=2))
