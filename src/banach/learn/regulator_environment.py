"""The class behind `Regulator.environment`. Importing this needs Gymnasium."""

from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from banach.kernels.arrays import Floats
from banach.models.objectives import Objective

if TYPE_CHECKING:
    from banach.learn.regulator import Regulator


class RegulatorEnvironment(gymnasium.Env[Any, Any]):
    def __init__(self, regulator: "Regulator", ending: Objective | None) -> None:
        self.regulator, self._ending = regulator, ending
        self.observation_space, self.action_space = (
            gymnasium.spaces.Box(-np.inf, np.inf, (size,), np.float64)
            for size in regulator.control.shape
        )
        self._start, self._noise = _root(regulator.start), _root(regulator.noise)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._age = self._draw(self._start), 0
        return self._state.copy(), {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        system, ending = self.regulator, self._ending
        x, u = self._state, np.array(action, np.float64, ndmin=1)
        cost = x.dot(system.state_cost).dot(x) + u.dot(system.control_cost).dot(u)
        self._state = x = system.dynamics.dot(x) + system.control.dot(u) + self._draw(self._noise)
        self._age += 1
        ended = ending is not None and self._age == ending.horizon
        if ending is not None and ended:  # the final cost falls due a step later
            cost += ending.discount * x.dot(system.final_cost).dot(x)
        return x.copy(), -float(cost), ended, False, {}

    def _draw(self, root: Floats) -> Floats:
        drawn: Floats = root.dot(self.np_random.standard_normal(len(root)))
        return drawn


def _root(covariance: Floats) -> Floats:
    values, vectors = np.linalg.eigh(covariance)
    root: Floats = vectors * np.sqrt(np.maximum(values, 0))
    return root
