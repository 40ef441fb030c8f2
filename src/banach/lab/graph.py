"""The user's own model, as nodes and edges."""

from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.learn.tabular.settings import LARGEST
from banach.linalg.rows import owners_of
from banach.models.arguments import require_model
from banach.models.mdp import MDP
from banach.views.layout import graph_layout, grid_of
from banach.views.text import printable
from banach.views.variables import ABSENT

MOST_STATES = 100
MOST_ACTIONS = 100

_DENSE = 0.5  # of all the edges that there could be


class Graph:
    def __init__(self, model: MDP) -> None:
        self.model = _checked(require_model(model))
        dynamics, count = model.dynamics, len(model.states)
        self._pairs = owners_of(dynamics.rows.starts)
        links = dynamics.pair_states()[self._pairs].astype(np.int64) * count + dynamics.rows.columns
        distinct, self._edge_of_entry = np.unique(links, return_inverse=True)
        self._sources, self._targets = np.divmod(distinct, count)

    def describe(self) -> dict[str, Any]:
        points = self._points()
        return {
            "names": [printable(state) for state in self.model.states],
            "points": (points - points.min(axis=0)).tolist(),
            "edges": np.column_stack([self._sources, self._targets]),
        }

    def flows(self, shares: Floats) -> Floats:
        """The chance of following each edge from its source, given the chance of each pair."""
        chances = shares[self._pairs] * self.model.dynamics.rows.weights
        return np.bincount(self._edge_of_entry, chances).astype(np.float64)

    def _points(self) -> Floats:
        model = self.model
        if (count := len(model.states)) > 4 and len(self._sources) > _DENSE * count**2:
            # Nearly all are neighbours, so only their order can tell where one is.
            turns = 2 * np.pi * np.arange(count) / count
            ring: Floats = -count / 8 * np.column_stack([np.cos(turns), np.sin(turns)])
            return ring
        if (grid := grid_of(model)) is None:
            first = int(model.start.argmax())
            return graph_layout(count, self._sources, self._targets, first)
        points = np.column_stack([grid.columns.codes, grid.rows.codes]).astype(np.float64)
        height, strays = len(grid.rows.levels), np.flatnonzero(grid.rows.codes == ABSENT)
        beyond, up = np.divmod(np.arange(len(strays)), height)
        points[strays] = np.column_stack([len(grid.columns.levels) + beyond, height - 1 - up])
        return points


def _checked(model: MDP) -> MDP:
    sizes = ("states", model.states, MOST_STATES), ("actions", model.actions, MOST_ACTIONS)
    for what, labels, most in sizes:
        if len(labels) > most:
            raise ModelError(
                f"The lab draws up to {most} {what}, and this model has {len(labels):,}. "
                "`banach report` shows far larger ones."
            )
    if (largest := model.dynamics.sizes().max()) > LARGEST / 1e4:
        raise ModelError(f"The lab takes rewards up to {LARGEST / 1e4:g} in size, not {largest:g}.")
    return model
