"""From a scene to its frame. Recent models and tracks are kept, which changes only the speed."""

import time
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from banach.errors import ModelError, NotConverged
from banach.lab.frames import panel_frame
from banach.lab.graph import Graph
from banach.lab.learners import TD, Learner, QLearning, Reinforce, Sarsa
from banach.lab.planners import PolicyEvaluation, PolicyIteration, ValueIteration
from banach.lab.presets import PRESETS
from banach.lab.scene import (
    LAYERS,
    MOST_DISCOUNT,
    MOST_SIDE,
    MOST_STEPS,
    Grid,
    Method,
    Panel,
    Scene,
)
from banach.lab.solved import SolvedMDP
from banach.lab.track import Track, spacing_for
from banach.models.mdp import MDP
from banach.models.numbers import as_between
from banach.problems import gridworld
from banach.views.text import printable

ALGORITHMS: dict[str, type[Track]] = {
    "policy_evaluation": PolicyEvaluation,
    "policy_iteration": PolicyIteration,
    "value_iteration": ValueIteration,
    "td": TD,
    "q_learning": QLearning,
    "sarsa": Sarsa,
    "reinforce": Reinforce,
}

PATIENCE = 0.03
"""Seconds. A track that has not reached its step by then is shown where it is, as `behind`."""


class Studio:
    def __init__(self, model: MDP | None = None, discount: float = 0.95, name: str = "") -> None:
        self._graph = None if model is None else Graph(model)
        self._discount, self._name = as_between(discount, "discount", 0, MOST_DISCOUNT), name
        self._launch = {"launch": uuid.uuid4().hex}  # tells a page left open that it is out of date
        self._solved = lru_cache(4)(self._solve)
        self._track = lru_cache(6)(self._new_track)
        self._worker = ThreadPoolExecutor(1, "banach-lab")

    def setup(self) -> dict[str, Any]:
        """What stays the same while the page is open."""
        return self._launch | {
            "discount": self._discount,
            "most_discount": MOST_DISCOUNT,
            "most_side": MOST_SIDE,
            "most_steps": MOST_STEPS,
            "presets": {name: grid._asdict() for name, grid in PRESETS.items()},
            "algorithms": {
                name: {
                    "title": kind.title,
                    "unit": kind.unit,
                    "settings": kind.settings,
                    "learns": issubclass(kind, Learner),
                }
                for name, kind in ALGORITHMS.items()
            },
            "graph": self._graph and self._graph.describe() | {"name": printable(self._name)},
        }

    def frame(self, scene: Scene, patience: float = PATIENCE) -> dict[str, Any]:
        """What to draw, or the `problem` that leaves nothing to draw."""
        try:
            return self._launch | self._frame(scene, time.perf_counter() + patience)
        except (ModelError, NotConverged) as error:
            return self._launch | {"problem": str(error)}

    def submit(self, scene: Scene) -> Future[dict[str, Any]]:
        """`frame`, from any thread."""
        return self._worker.submit(self.frame, scene)

    def rehearse(self) -> None:
        """Load the kernels, so that no click has to wait for one. Requests can cut in."""
        shown = [(Panel(Method(name), 200), "values") for name in ALGORITHMS]
        shown += [(Panel(Method("policy_iteration"), 1), layer) for layer in LAYERS]
        for grid in [None] if self._graph else [PRESETS["Two routes"], PRESETS["Large rooms"]]:
            for panel, layer in shown:
                self.submit(Scene(grid, self._discount, (panel,), layer, selected=0)).result()

    def _frame(self, scene: Scene, deadline: float) -> dict[str, Any]:
        solved = self._solved(scene.grid, scene.discount)
        model, places = solved.model, _places(solved.model, scene.grid)
        if scene.layer == "empowerment":  # first, so that the tracks get only the time that is left
            solved.empowerment(scene.lookahead)
        state = places.index(scene.selected) if scene.selected in places else None
        frames = []
        for side, panel in enumerate(scene.panels):
            track, now = self._track(solved, _essentials(panel.method), side), time.perf_counter()
            spacing = spacing_for(min(max(panel.step, panel.span), track.limit))
            track.seek(panel.step, spacing, now + (deadline - now) / (len(scene.panels) - side))
            frames.append(panel_frame(track, panel, scene, state))
            if self._graph:
                frames[-1]["flows"] = self._graph.flows(frames[-1]["shares"])
        return {
            "places": places,
            "first_pair": model.dynamics.first_pair,
            "pair_actions": model.pair_actions,
            "actions": [printable(action) for action in model.actions],
            "starts": np.flatnonzero(model.start),
            "minimize": model.minimize,
            "most_lookahead": solved.most_lookahead,
            "panels": frames,
        }

    def _solve(self, grid: Grid | None, discount: float) -> SolvedMDP:
        if self._graph and grid is None:
            return SolvedMDP(self._graph.model, discount)
        if self._graph or grid is None:
            raise ModelError("A scene has a grid if the lab has no model, and only then.")
        if not any("." in row or "S" in row for row in grid.layout):
            raise ModelError("There is nowhere to stand. Erase a cell, or draw a start.")
        model = gridworld(grid.layout, slip=grid.slip, step_reward=grid.step_reward)
        return SolvedMDP(model, discount)

    @staticmethod
    def _new_track(solved: SolvedMDP, method: Method, side: int) -> Track:
        """`side` keeps two alike panels from winding one track to and fro."""
        return ALGORITHMS[method.algorithm](solved, method)


def _essentials(method: Method) -> Method:
    """Without the settings that its algorithm ignores, so that a change to one costs nothing."""
    read = ALGORITHMS[method.algorithm].settings
    return Method(method.algorithm, **{name: getattr(method, name) for name in read})


def _places(model: MDP, grid: Grid | None) -> list[int]:
    """Where each state is drawn, as `Scene.selected` counts."""
    if grid is None:
        return list(range(len(model.states)))
    return [row * len(grid.layout[0]) + column for row, column in model.states]
