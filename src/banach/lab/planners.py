"""The textbook generators, as tracks."""

import time
from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from banach.kernels.arrays import Floats
from banach.lab.scene import Method
from banach.lab.solved import SolvedMDP
from banach.lab.track import Snapshot, Track
from banach.models.policies import Rule
from banach.planning import textbook
from banach.planning.action_values import ActionValues

SETTLED = 1e-6
"""Sweeps end when every error is within this share of the largest value."""


class Planner(Track):
    """Keeps every step's values, which is all that is needed to go back to one."""

    limit = 5000

    def __init__(self, solved: SolvedMDP, method: Method) -> None:
        super().__init__(solved, method)
        self.history: list[Floats] = []
        self._note(np.zeros(len(solved.model.states)))

    def seek(self, target: int, spacing: int, deadline: float) -> None:
        while len(self.history) <= min(target, self.limit):
            if self._extend():
                self.limit, self.settled = len(self.history) - 1, True
            if time.perf_counter() > deadline:
                break
        self.step = min(target, self.limit, len(self.history) - 1)

    @abstractmethod
    def _extend(self) -> bool:
        """Add to the history. Returns whether that is the end of it."""

    def _note(self, values: Floats) -> None:
        self.errors[len(self.history)] = self.truth.error(values)
        self.history.append(values)


class Sweeps(Planner):
    unit = "sweep"

    def __init__(self, solved: SolvedMDP, method: Method) -> None:
        super().__init__(solved, method)
        self._steps = self._from(self.history[0])
        self._close_enough = SETTLED * np.abs(self.truth.values).max()

    @abstractmethod
    def _from(self, values: Floats) -> Iterator[textbook.Step]: ...

    def _extend(self) -> bool:
        if (step := next(self._steps, None)) is None:
            return True
        self._note(step.values)
        return bool(np.abs(step.values - self.truth.values).max() <= self._close_enough)

    def snapshot(self) -> Snapshot:
        basis = self.history[max(self.step - 1, 0)]
        _, values, policy, q = next(self._from(basis))
        if self.step == 0:
            values, q = basis, ActionValues(q.model, np.zeros_like(q.by_pair))
            policy = policy if self.evaluates else textbook.greedy(q)
        return Snapshot(values, q.by_pair, policy, basis, self.evaluates)


class PolicyEvaluation(Sweeps):
    title, settings = "Policy evaluation", ("policy",)

    def _from(self, values: Floats) -> Iterator[textbook.Step]:
        solved = self.solved
        policy = solved.policy(self.method.policy)
        return textbook.iterative_evaluation(solved.model, policy, solved.objective, values)


class ValueIteration(Sweeps):
    title, greedy = "Value iteration", True

    def _from(self, values: Floats) -> Iterator[textbook.Step]:
        return textbook.value_iteration(self.solved.model, self.solved.objective, values)


class PolicyIteration(Planner):
    """From the random policy. Odd steps evaluate and even ones improve, so each can be seen."""

    title, unit = "Policy iteration", "half-round"

    def __init__(self, solved: SolvedMDP, method: Method) -> None:
        super().__init__(solved, method)
        self._rounds = textbook.policy_iteration(
            solved.model, solved.objective, solved.policy("random")
        )
        self._coming = next(self._rounds)
        self._policies: list[Rule] = [self._coming.policy]

    def _extend(self) -> bool:
        evaluated = self._coming
        self._coming = next(self._rounds, evaluated)
        self._note(evaluated.values)
        self._note(evaluated.values)
        self._policies.append(self._coming.policy)
        return self._coming is evaluated

    def snapshot(self) -> Snapshot:
        values, policy = self.history[self.step], self._policies[self.step // 2]
        if self.step == 0:
            return Snapshot(values, np.zeros(len(self.solved.owners)), policy, values, True)
        evaluating, details = self.step % 2 == 1, {"round": (self.step + 1) // 2}
        if not evaluating:
            before = self._policies[self.step // 2 - 1]
            differs = policy.pair_probabilities() != before.pair_probabilities()
            details["changed"] = len(np.unique(self.solved.owners[differs]))
        return Snapshot(values, self.solved.look_ahead(values), policy, values, evaluating, details)
