"""Policies for a POMDP that act on the belief, by alpha vectors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Integers, Mask
from banach.linalg.reach import reachable
from banach.linalg.rows import Rows
from banach.models.build.boundary import Start
from banach.models.labels import Label, Labels
from banach.models.numbers import as_steps_left, read_only
from banach.models.policies.base import NotByState
from banach.models.pomdp.controller import Controller
from banach.models.pomdp.model import POMDP

if TYPE_CHECKING:
    import pandas as pd

MAX_DENSE = 250_000_000
_SCORES_AT_ONCE = 1 << 22
_MOST_REFINEMENTS = 64


class Bundle(NamedTuple):
    """Vectors, to be maximised, that are stored for the same states."""

    states: Integers
    values: Floats
    """A row per vector."""
    floor: float
    """Their value in every other state, unless that is finished."""
    steps_left: int
    """0 if there is no horizon."""


class Links(NamedTuple):
    """Each vector's plan, as in `Controller`."""

    first: int
    keys: Integers
    targets: Integers


@dataclass(frozen=True, eq=False, repr=False)
class AlphaPolicy(NotByState):
    """Alpha vectors, and the policy graph that they stand for.

    `simulate`, `evaluate` and the exports follow the graph. Without one, the policy takes the
    action of the vector that is best at the belief.
    """

    model: POMDP
    bundles: tuple[Bundle, ...]
    choices: Integers
    """Each vector's position in `model.actions`, bundle after bundle."""
    finished: Mask
    """States in which every vector is 0."""
    plans: Links | None = None
    """The links that the vectors were backed up along."""
    close: Callable[["AlphaPolicy"], Links] | None = None
    """Makes better links from those, when they are first needed."""

    def __post_init__(self) -> None:
        held = (array for bundle in self.bundles for array in (bundle.states, bundle.values))
        for array in (self.choices, self.finished, *held, *(self.plans or ())[1:]):
            read_only(array)

    @cached_property
    def links(self) -> Links | None:
        """The policy graph, with a node for each vector."""
        if self.close is None:
            return self.plans
        links = self.close(self)
        read_only(links.targets)
        return links

    @property
    def on_belief(self) -> "AlphaPolicy":
        """The policy that tracks the belief, and calls `act`. It can be simulated, not priced."""
        return replace(self, plans=None, close=None)

    def __len__(self) -> int:
        return len(self.choices)

    @cached_property
    def horizon(self) -> int | None:
        """The number of decisions, or None if there is no last one."""
        return max(bundle.steps_left for bundle in self.bundles) or None

    @property
    def actions(self) -> list[Label]:
        """The action of each vector."""
        return list(self.model.actions.take(self.choices).tolist())

    @property
    def steps_left(self) -> Integers | None:
        """Under a horizon: the stage of each vector."""
        stages = [bundle.steps_left for bundle in self.bundles]
        return np.repeat(stages, np.diff(self._firsts)) if self.horizon else None

    @property
    def vectors(self) -> Floats:
        """A row per vector and a column per state, in the model's own sign."""
        if len(self) * len(self.finished) > MAX_DENSE:
            raise ModelError(
                f"{len(self):,} vectors of {len(self.finished):,} states are over {MAX_DENSE:,} "
                "numbers. `bundles` and a .banach file hold them compactly."
            )
        dense = np.empty((len(self), len(self.finished)))
        for first, bundle in zip(self._firsts, self.bundles, strict=False):
            rows = dense[first : first + len(bundle.values)]
            rows[:] = bundle.floor
            rows[:, bundle.states] = bundle.values
        dense[:, self.finished] = 0.0
        return np.subtract(0.0, dense, out=dense) if self.model.minimize else dense

    def act(self, belief: Start = None, steps_left: int | None = None) -> Label:
        """The action at a belief, by default the start; under a horizon, by default the first."""
        best = self.best(self.model.belief(belief)[None], steps_left)[0]
        return self.model.actions[self.choices[best[0]]]

    def value(self, belief: Start = None, steps_left: int | None = None) -> float:
        """The best vector's value at a belief. A solution's policy does at least this well."""
        score = self.best(self.model.belief(belief)[None], steps_left)[1]
        return float(self.model.sign * score[0]) + 0.0

    def best(self, beliefs: Floats, steps_left: int | None = None) -> tuple[Integers, Floats]:
        """For each row: the best vector's number, and its value, to be maximised."""
        stage = self.horizon or 0
        if stage and steps_left is not None:
            stage = as_steps_left(steps_left, stage)
        live = beliefs * ~self.finished if self.finished.any() else beliefs
        held, mass = live > 0, live.sum(axis=1)
        spread, present = np.count_nonzero(held, axis=1), np.asarray(held.any(axis=0))
        winners, scores = np.zeros(len(live), np.int64), np.full(len(live), -np.inf)
        stocked = self._stages.get(int(stage), [])
        for number in [k for k in stocked if present[self.bundles[k].states].any()]:
            states, values, floor, _ = self.bundles[number]
            inside = np.count_nonzero(held[:, states], axis=1)
            lanes = np.flatnonzero(inside)
            for part in np.array_split(lanes, 1 + len(lanes) * len(values) // _SCORES_AT_ONCE):
                weights = live[np.ix_(part, states)]
                table = weights @ values.T
                outside = np.where(inside[part] < spread[part], mass[part] - weights.sum(axis=1), 0)
                top = table.max(axis=1) + floor * np.maximum(outside, 0)
                better = top > scores[part]
                scores[part[better]] = top[better]
                winners[part[better]] = self._firsts[number] + table.argmax(axis=1)[better]
        floor = self.bundles[stocked[0]].floor if stocked else 0.0
        return winners, np.where(scores == -np.inf, floor * mass, scores)

    @cached_property
    def graph(self) -> Controller:
        """The part of the policy graph that can be reached. Nodes are numbered as the vectors."""
        if self.links is None:
            raise ModelError(
                "This policy acts on the belief and has no finite graph, so it cannot be priced "
                "exactly, or exported as one. Estimate its value with banach.simulate."
            )
        (first, keys, targets), count = self.links, len(self)
        sources, seen = np.divmod(keys, len(self.model.observations))
        starts = np.searchsorted(sources, np.arange(count + 1))
        twins = _twins(self.choices, starts, seen, targets)
        first, targets = int(twins[first]), twins[targets]
        actions = self.choices.astype(np.uint32)
        rows = Rows(np.arange(count + 1, dtype=np.uint32), actions, np.ones(count))
        nodes = Labels(range(count), "node")
        whole = Controller.of_arrays(self.model, nodes, first, rows, keys, targets)
        return whole.from_start(reachable(starts, targets, np.array([first])))

    def to_frame(self) -> "pd.DataFrame":
        """A row per vector: its action, perhaps steps_left, and its value in each state."""
        import pandas as pd

        names = pd.Index(list(self.model.states), dtype=object, tupleize_cols=False)
        frame = pd.DataFrame(self.vectors, columns=names)
        if self.horizon:
            frame.insert(0, "steps_left", self.steps_left, allow_duplicates=True)
        frame.insert(0, "action", self.model.actions.take(self.choices), allow_duplicates=True)
        return frame

    @cached_property
    def _firsts(self) -> Integers:
        return np.cumsum([0, *(len(bundle.values) for bundle in self.bundles)])

    @cached_property
    def _stages(self) -> dict[int, list[int]]:
        stages: dict[int, list[int]] = {}
        for number, bundle in enumerate(self.bundles):
            stages.setdefault(bundle.steps_left, []).append(number)
        return stages

    def __repr__(self) -> str:
        return f"AlphaPolicy({len(self):,} vectors, first action {self.act()!r})"


def _twins(actions: Integers, starts: Integers, seen: Integers, targets: Integers) -> Integers:
    """For each plan, one that behaves just as it does. Each is its own if that takes long to tell.

    This is Moore's refinement, with a plan's action and its links' classes summed into one hash.
    The classes that result are checked outright.
    """
    owners, classes, count = np.repeat(np.arange(len(actions)), np.diff(starts)), actions, 0
    rng = np.random.default_rng(0)
    for _ in range(_MOST_REFINEMENTS):
        codes, salts = (
            rng.bit_generator.random_raw(int(x.max(initial=0)) + 1) for x in (classes, seen)
        )
        marks = codes[classes]
        np.add.at(marks, owners, codes[classes[targets]] * salts[seen])
        _, firsts, classes = np.unique(marks, return_index=True, return_inverse=True)
        if len(firsts) == count:
            twins: Integers = firsts[classes]
            theirs = np.arange(len(seen)) + (starts[twins] - starts[:-1])[owners]
            same = np.array_equal(np.diff(starts)[twins], np.diff(starts)) and all(
                np.array_equal(x[k], x)
                for x, k in ((actions, twins), (seen, theirs), (twins[targets], theirs))
            )
            return twins if same else np.arange(len(actions))
        count = len(firsts)
    return np.arange(len(actions))
