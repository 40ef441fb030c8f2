"""Fitted Q-iteration: regress Q(s, a) on r + discount * max Q(s', .), again and again."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.lazy import scipy
from banach.learn.approximate.actions import allowed
from banach.learn.approximate.classes import Tabular
from banach.learn.approximate.functions import Function, Lookup, Perceptron
from banach.learn.approximate.interface import Interface
from banach.learn.approximate.learner import Learner, LearnerSettings
from banach.learn.approximate.moments import LEAST_SHARE
from banach.learn.approximate.observations import Array
from banach.learn.approximate.optimizers import ADAMS_STATE, Adam
from banach.learn.approximate.rollouts import Batch, NotFinite
from banach.learn.tabular import free_loops
from banach.learn.tabular.evidence import SeenMoves
from banach.learn.tabular.settings import Decay
from banach.learn.task import Task

_RIDGE = 1e-8
_MINIBATCH, _MINIBATCHES = 128, 64
_MOST_FITTED = 1 << 21  # rows x features in a least-squares fit, while collecting


@dataclass(frozen=True)
class FittedSettings(LearnerSettings):
    step_size: Decay
    epsilon: Decay
    batch: int
    memory: int
    regressor: Any


class FittedQ(Learner):
    settings: FittedSettings
    episodic, values_from = False, "outputs"
    kept = (*ADAMS_STATE, "memory", "repeats", "seen", "moves", "agent.lookahead", "good.lookahead")

    def __init__(self, task: Task, interface: Interface, settings: Any, key: int) -> None:
        super().__init__(task, interface, settings, key)
        self.optimizer = Adam(self.agent.parameters)
        self.memory: Batch | None = None
        self.repeats: Array | None = None
        """For a table that is fitted to a log, how often each step in memory was logged."""
        self.seen = self.agent.lookahead = self.good.lookahead = 0
        self.moves: SeenMoves | None = None
        """All that were seen, if a table has to look out for loops that pay nothing."""
        self._may_loop = isinstance(interface.policy, Tabular) and free_loops.are_possible(task)

    def choose(self, rows: Array, masks: Array | None) -> Array:
        q = allowed(self.agent.outputs(rows), masks)
        exploring = self.rng.random((len(q), 1)) < self.decayed(self.settings.epsilon)
        eligible = exploring | (q == q.max(axis=1, keepdims=True))
        return self.agent.interface.actions.best(eligible + self.rng.random(q.shape), masks)

    def update(self, batch: Batch | None) -> None:
        if batch is not None:
            self._remember(batch := batch.flat())
        steps = self._recall(whole=batch is None)
        futures = np.where(steps.terminated, 0, self._futures(steps))
        targets = steps.rewards + self.task.discount * futures
        if np.isnan(targets).any():
            raise NotFinite("the values are no longer finite")
        if batch is not None:
            self.observe(batch.rows)  # only now, since a regressor reads the scale it was fitted on
        self._fit(self.agent.encode(steps.rows), steps.actions, targets)
        if self._may_loop:
            self._note_moves(steps if self.moves is None else batch)
            self._leave_free_loops()
        self.agent.lookahead += 1

    @property
    def _n_states(self) -> int:
        """The rows of the table, and one more for having ended."""
        return self.agent.function.size // self.agent.function.outputs + 1

    def _note_moves(self, steps: Batch | None) -> None:
        if steps is not None:
            here, there = (self.agent.encode(rows)[:, 0] for rows in (steps.rows, steps.next_rows))
            cells = here * self.agent.function.outputs + steps.actions
            moves = cells * self._n_states + np.where(steps.terminated, self._n_states - 1, there)
            self.moves = (self.moves or SeenMoves()).including(moves, steps.rewards, self.repeats)

    def _leave_free_loops(self) -> None:
        """Only the cells that have been tried count as pairs."""
        assert self.moves is not None
        agent, width, n_states = self.agent, self.agent.function.outputs, self._n_states
        cells, successors = np.divmod(self.moves.moves, n_states)
        cells, pairs = np.unique(cells, return_inverse=True)
        seen = replace(self.moves, moves=pairs * n_states + successors)
        q, owners = agent.parameters[cells], (cells // width).astype(np.uint32)
        must_end = self.task.objective.must_end
        agent.parameters[cells] = free_loops.corrected(q, seen, owners, n_states, must_end)

    def read(self, log: Batch, repeats: Array | None) -> None:
        self._remember(log)
        self.note_rewards(log.rewards, log.terminated)
        self.observe(log.rows)
        self.repeats = repeats

    def iterate_to(self, count: int) -> None:
        """On the steps in memory alone."""
        while self.updates < count:
            before = self.agent.parameters
            self.learn(None)
            if self.settings.regressor is None and np.array_equal(before, self.agent.parameters):
                self.updates = count  # a fixed point

    def _remember(self, steps: Batch) -> None:
        """The memory is a ring, whose arrays double until they are full size."""
        count, most = len(steps.rewards), self.settings.memory
        if self.memory is None:
            self.memory = steps.each(np.copy)
        for name in ("masks", "next_masks"):  # an environment may give its first mask at any time
            if getattr(self.memory, name) is None and getattr(steps, name) is not None:
                blank: Any = np.ones((len(self.memory.rewards), self.agent.function.outputs), bool)
                self.memory = self.memory._replace(**{name: blank})
        if (size := len(self.memory.rewards)) < min(self.seen + count, most):
            size = min(2 * (self.seen + count), most)
            self.memory = self.memory.each(lambda part: np.resize(part, (size, *part.shape[1:])))
        places = (self.seen + np.arange(count)) % size
        for kept, new in zip(self.memory, steps, strict=True):
            if kept is not None:
                kept[places] = True if new is None else new
        self.seen += count

    def _recall(self, whole: bool) -> Batch:
        """The steps to fit. A wide linear form gets a sample of them, unless they are a log."""
        assert self.memory is not None
        function, held = self.agent.function, min(self.seen, len(self.memory.rewards))
        count = _MINIBATCH * _MINIBATCHES
        if self.settings.regressor is not None or isinstance(function, Lookup):
            chosen: Any = slice(held)
        elif _is_linear(function):
            count = max(count, _MOST_FITTED * function.outputs // function.size)
            chosen = slice(held) if whole or held <= count else self.rng.choice(held, count, False)
        else:
            chosen = self.rng.integers(held, size=count)
        return self.memory.each(lambda part: part[chosen])

    @cached_property
    def _successors(self) -> tuple[Array, Array | None, Array]:
        """A tabled log's distinct next states, their masks, and each step's place among them."""
        log = self._recall(whole=True)
        rows, firsts, places = np.unique(log.next_rows, True, True, axis=0)
        return rows, None if log.next_masks is None else log.next_masks[firsts], places.ravel()

    def _futures(self, steps: Batch) -> Array:
        if self.repeats is None:
            return self.agent.values(steps.next_rows, steps.next_masks)
        rows, masks, places = self._successors
        return self.agent.values(rows, masks).take(places)

    def _fit(self, x: Array, actions: Array, targets: Array) -> None:
        agent, function = self.agent, self.agent.function
        if self.settings.regressor is not None:
            self._fit_regressors(x, actions, targets)
        elif isinstance(function, Lookup):
            cells = x * function.outputs + actions[:, None]
            agent.parameters = _fit_cells(agent.parameters, cells, targets, self.repeats)
        elif _is_linear(function):
            matrix = agent.parameters.reshape(-1, function.outputs)
            agent.parameters = _fit_linear(matrix, x, actions, targets).ravel()
        elif agent.rewards.any_step.any():  # until then a network would only learn its own noise
            self._descend(x, actions, targets)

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
            if np.size(found := regressor.predict(x[:2])) != len(x[:2]):
                raise ModelError(
                    f"The regressor must predict a number for each row, not {found!r}."
                )
            if not np.isfinite(found).all():
                raise NotFinite("the regressor's predictions are not finite")
        self.agent.regressors = regressors

    def _descend(self, x: Array, actions: Array, targets: Array) -> None:
        agent, size = self.agent, self.decayed(self.settings.step_size)
        agent.targets = agent.targets.including(targets[:, None], LEAST_SHARE)
        standard, rows = agent.targets.standardise(targets), np.arange(_MINIBATCH)
        for first in range(0, len(x), _MINIBATCH):
            part = slice(first, first + _MINIBATCH)
            q, back = agent.function.vjp(agent.parameters, x[part])
            slopes = np.zeros_like(q)
            slopes[rows, actions[part]] = (standard[part] - q[rows, actions[part]]) / _MINIBATCH
            agent.parameters = self.optimizer.step(agent.parameters, back(slopes), size)


def _is_linear(function: Function) -> bool:
    return isinstance(function, Perceptron) and function.linear


def _fit_linear(old: Array, x: Array, actions: Array, targets: Array) -> Array:
    """Least squares for each action's column. What no step bears on stays as it was."""
    new = old.copy()
    for action in np.unique(actions).tolist():
        wanted = targets[actions == action]
        design = np.column_stack([x[actions == action], np.ones(len(wanted))])
        gram = design.T @ design
        gram[np.diag_indices_from(gram)] += _RIDGE * np.maximum(gram.diagonal(), len(wanted))
        new[:, action] += np.linalg.solve(gram, design.T @ (wanted - design @ new[:, action]))
    return new


def _fit_cells(old: Array, cells: Array, targets: Array, repeats: Array | None) -> Array:
    """The same, where each step's Q is the mean of some cells of a table."""
    tilings, cells = cells.shape[1], cells.ravel()
    if tilings == 1:
        counts = np.bincount(cells, repeats, len(old))
        sums = np.bincount(cells, targets if repeats is None else repeats * targets, len(old))
        return np.divide(sums, counts, out=old.copy(), where=counts > 0)
    entries = np.full(len(cells), 1 / tilings), cells, np.arange(0, len(cells) + 1, tilings)
    tiles = scipy.sparse.csr_array(entries, shape=(len(targets), len(old)))
    change: Array = scipy.sparse.linalg.lsqr(tiles, targets - tiles @ old, damp=0.5, iter_lim=30)[0]
    return old + change
