"""How far some tables are from the exact answer."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Indices
from banach.kernels.learning.scores import score
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.learn import exact
from banach.learn.history import Measures
from banach.models.mdp import MDP
from banach.models.objectives import Objective, Total
from banach.models.policies import Rule, StagedPolicy
from banach.planning.bellman.sparse import SparseOperator

_MOST_WAITING_BYTES = 1 << 28
"""Policies are priced only when read, unless keeping them would take more than this."""


class Scorer:
    """With a policy, the truth is its values. Without, it is the optimum."""

    def __init__(
        self, model: MDP, objective: Objective, policy: Rule | StagedPolicy | None
    ) -> None:
        self._model, self._objective, self._by_pair = model, objective, policy is None
        counted, self._gaps = exact.reachable(model, policy, objective), np.zeros(0)
        if policy is None:
            operator, q = SparseOperator(model.dynamics, 1.0), exact.optimal_q(model, objective)
            values = np.array([operator.best(stage)[1] for stage in q])
            tops = np.repeat(values, np.diff(model.dynamics.first_pair), axis=1)
            self._gaps = np.subtract(tops, q, out=np.zeros_like(q), where=tops > q).ravel()
        else:
            values = exact.policy_values(model, policy, objective)
        self.start = float(exact.start_value(model, values[-1]))
        """The true value at the start, to be maximised."""
        if objective.until_end:
            self._check_total(objective.must_end and policy is None)
        self._truth, self._counted = values.ravel(), counted.ravel()
        self._measured = np.count_nonzero(self._counted & np.isfinite(self._truth))
        self._waiting = 0

    def _check_total(self, must_end: bool) -> None:
        model = self._model
        if not np.isfinite(self.start):
            raise ModelError(
                f"Learners take Total only where episodes end, and here the total from the start "
                f"is {model.sign * self.start}. Use Discounted or FiniteHorizon."
            )
        if must_end:
            free = SparseOperator(model.dynamics, 1.0).best(exact.optimal_q(model, Total())[0])[1]
            if not np.isclose(exact.start_value(model, free), self.start, rtol=1e-5, atol=1e-12):
                raise ModelError(
                    "Learners cannot keep to Total(must_end=True) here, because never ending pays "
                    "better. Charge for each step, or use Total()."
                )

    def measure(self, tables: Floats, nodes: Indices) -> Measures:
        runs, _, cells = tables.shape
        slots = np.empty((runs, len(self._truth)), np.uint32)
        squares, regrets = np.empty((2, runs))
        truth = self._by_pair, self._truth, self._counted, self._gaps
        arrays = tables, nodes, *truth, slots, squares, regrets
        in_parallel(score, even_cuts(runs, 2 * runs * cells), *arrays)
        measures: Measures = {"value_error": np.sqrt(squares / self._measured)}
        if not self._by_pair:
            return measures
        return measures | self._greedy_losses(slots) | {"regret": regrets}

    def _greedy_losses(self, slots: NDArray[np.integer]) -> Measures:
        kept = slots.astype(np.min_scalar_type(len(self._model.actions)))
        return self._deferred(partial(self._losses, kept), kept.nbytes)

    def _deferred(self, losses: Callable[[], Floats], size: int) -> Measures:
        self._waiting += size
        return {"loss": losses if self._waiting < _MOST_WAITING_BYTES else losses()}

    def _losses(self, slots: NDArray[np.integer]) -> Floats:
        spellings = [policy.tobytes() for policy in slots]
        distinct = dict(zip(spellings, slots, strict=True))
        policies = np.array(list(distinct.values()))
        policies = policies.reshape(len(distinct), -1, len(self._model.states))
        worth = exact.start_values(self._model, policies, self._objective)
        losses = dict(zip(distinct, np.maximum(self.start - worth, 0.0), strict=True))
        return np.array([losses[spelling] for spelling in spellings])
