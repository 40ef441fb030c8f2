"""Fitted Q-iteration: regress Q(s, a) on r + discount * max Q(s', .), again and again."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from banach.learn.approximate.actions import allowed
from banach.learn.approximate.functions import Lookup, Perceptron
from banach.learn.approximate.interface import Interface
from banach.learn.approximate.learner import Learner, Settings
from banach.learn.approximate.observations import Array
from banach.learn.approximate.optimizers import ADAMS_STATE, Adam
from banach.learn.approximate.rollouts import Batch, NotFinite
from banach.learn.tabular.settings import Decay
from banach.learn.task import Task

_RIDGE = 1e-8
_MINIBATCH, _MINIBATCHES = 128, 64
_SUSPECT, _ABSURD = 2.0, 100.0  # times the most that any policy could earn


@dataclass(frozen=True)
class FittedSettings(Settings):
    step_size: Decay
    epsilon: Decay
    batch: int
    memory: int
    regressor: Any


class FittedQ(Learner):
    episodic, values_from = False, "outputs"
    kept = (*ADAMS_STATE, "memory", "seen", "largest", "excess")

    def __init__(self, task: Task, interface: Interface, settings: Any, key: int) -> None:
        super().__init__(task, interface, settings, key)
        self.settings: FittedSettings = settings
        self.ticks = max(1, settings.batch // settings.lanes)
        self.optimizer = Adam(self.agent.parameters)
        self.memory: Batch | None = None
        self.seen = 0
        self.largest = 0.0
        """The size of the largest reward so far."""
        self.excess = 0.0
        """The largest target, over the most that could be earned."""

    def choose(self, rows: Array, masks: Array | None) -> Array:
        q = allowed(self.agent.outputs(rows), masks)
        exploring = self.rng.random((len(q), 1)) < self.decayed(self.settings.epsilon)
        eligible = exploring | (q == q.max(axis=1, keepdims=True))
        return self.agent.interface.actions.best(eligible + self.rng.random(q.shape), masks)

    def update(self, batch: Batch | None) -> None:
        if batch is not None:
            self.remember(batch.flat())
        self.iterate()

    def iterate_to(self, count: int) -> None:
        """On the steps in memory alone."""
        while self.updates < count:
            before = self.agent.parameters
            self.learn(None)
            if self.settings.regressor is None and np.array_equal(before, self.agent.parameters):
                self.updates = count  # a fixed point

    def remember(self, steps: Batch) -> None:
        """The memory is a ring, whose arrays double until they are full size."""
        count, most = len(steps.rewards), self.settings.memory
        self.observe(steps.rows)
        if self.memory is None:
            self.memory = steps.each(np.copy)
        if (size := len(self.memory.rewards)) < min(self.seen + count, most):
            size = min(2 * (self.seen + count), most)
            self.memory = self.memory.each(lambda part: np.resize(part, (size, *part.shape[1:])))
        places = (self.seen + np.arange(count)) % size
        for kept, new in zip(self.memory, steps, strict=True):
            if kept is not None:
                kept[places] = True if new is None else new
        self.seen += count
        self.largest = max(self.largest, float(np.abs(steps.rewards).max()))

    def iterate(self) -> None:
        assert self.memory is not None
        agent, function = self.agent, self.agent.function
        linear = isinstance(function, Perceptron) and function.linear
        solved = linear or isinstance(function, Lookup) or self.settings.regressor is not None
        held = min(self.seen, len(self.memory.rewards))
        chosen = slice(held) if solved else self.rng.integers(held, size=_MINIBATCH * _MINIBATCHES)
        steps = self.memory.each(lambda part: part[chosen])
        futures = np.where(steps.terminated, 0, agent.values(steps.next_rows, steps.next_masks))
        targets = steps.rewards + self.task.discount * futures
        reach = min(1 / max(1 - self.task.discount, 1e-16), self.task.horizon or math.inf)
        most = self.largest * min(reach, self.updates + 1)
        self.excess = float(np.abs(targets).max() / (most or 1.0))
        if not self.excess < _ABSURD:
            raise NotFinite("the values have grown far beyond what the rewards allow")
        x = agent.encode(steps.rows)
        if self.settings.regressor is not None:
            self._fit_regressors(x, steps.actions, targets)
        elif solved:
            agent.parameters = _least_squares(agent.parameters, function, x, steps.actions, targets)
        else:
            self._descend(x, steps.actions, targets)

    def sound(self) -> bool:
        return self.excess < _SUSPECT

    def check(self) -> None:
        if not np.isfinite(self.agent.parameters).all():
            raise NotFinite("the parameters are no longer finite")

    def _fit_regressors(self, x: Array, actions: Array, targets: Array) -> None:
        regressors: list[Any] = [None] * self.agent.function.outputs
        for action in np.unique(actions).tolist():
            regressors[action] = regressor = copy.deepcopy(self.settings.regressor)
            if getattr(regressor, "random_state", 0) is None:
                regressor.random_state = int(self.rng.integers(2**31))
            regressor.fit(x[actions == action], targets[actions == action])
        self.agent.regressors = regressors

    def _descend(self, x: Array, actions: Array, targets: Array) -> None:
        agent, size = self.agent, self.decayed(self.settings.step_size)
        agent.targets = agent.targets.including(targets[:, None], 0.1)
        standard, rows = agent.targets.standardise(targets), np.arange(_MINIBATCH)
        for first in range(0, len(x), _MINIBATCH):
            part = slice(first, first + _MINIBATCH)
            q, back = agent.function.pull(agent.parameters, x[part])
            slopes = np.zeros_like(q)
            slopes[rows, actions[part]] = (standard[part] - q[rows, actions[part]]) / _MINIBATCH
            agent.parameters = self.optimizer.step(agent.parameters, back(slopes), size)


def _least_squares(old: Array, function: Any, x: Array, actions: Array, targets: Array) -> Array:
    """What no step bears on stays as it was."""
    outputs = function.outputs
    if not isinstance(function, Lookup):
        new, design = old.reshape(-1, outputs).copy(), np.column_stack([x, np.ones(len(x))])
        for action in np.unique(actions).tolist():
            own, wanted = design[actions == action], targets[actions == action]
            gram = own.T @ own
            gram[np.diag_indices_from(gram)] += _RIDGE * len(own)
            new[:, action] += np.linalg.solve(gram, own.T @ (wanted - own @ new[:, action]))
        return new.ravel()
    cells, tilings = (x * outputs + actions[:, None]).ravel(), x.shape[1]
    if tilings == 1:
        counts = np.bincount(cells, minlength=len(old))
        sums = np.bincount(cells, targets, len(old))
        return np.divide(sums, counts, out=old.copy(), where=counts > 0)
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import lsqr

    entries = np.full(len(cells), 1 / tilings), cells, np.arange(0, len(cells) + 1, tilings)
    tiles = csr_array(entries, shape=(len(x), len(old)))
    fitted: Array = old + lsqr(tiles, targets - tiles @ old, damp=0.5, iter_lim=30)[0]
    return fitted
