"""The linear-quadratic regulator: a continuous problem whose exact answer is known."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from banach.analysis.arguments import check_result_size
from banach.errors import ModelError
from banach.extras import require as require_extra
from banach.kernels.arrays import Floats
from banach.lazy import scipy
from banach.learn.task import check_steps_left
from banach.models.build.matrices import floats
from banach.models.numbers import as_count, read_only
from banach.models.objectives import Discounted, FiniteHorizon, Objective, require_objective

_FLAT = 1e-13  # the share of a matrix below which a direction is taken for rounding


@dataclass(frozen=True)
class RegulatorSolution:
    """The best control is u = -gain @ x, and the cost from x is x' cost_matrix x + constant."""

    gains: Floats
    """`gains[k - 1]` applies with k steps left. With no horizon there is one."""
    cost_matrix: Floats
    constant: float
    cost: float
    """The expected cost from the start."""

    @property
    def gain(self) -> Floats:
        """The first decision's."""
        gain: Floats = self.gains[-1].copy()
        return gain

    def act(self, state: Any, steps_left: int | None = None) -> Floats:
        """The best control. By default it is the first decision's."""
        check_steps_left(steps_left, len(self.gains))
        if (x := np.ravel(floats(state, "state"))).size != len(self.cost_matrix):
            raise ModelError(f"A state must be {len(self.cost_matrix)} numbers, not {state!r}.")
        control: Floats = -self.gains[int(steps_left or 0) - 1] @ x
        return control


class Regulator:
    """x' = dynamics @ x + control @ u + noise, at a cost of x' state_cost x + u' control_cost u.

    `noise` and `start` are the covariances of normals with mean 0. `final_cost` is charged on the
    state after a finite horizon. A number stands for that multiple of the identity.
    """

    def __init__(
        self,
        dynamics: Any,
        control: Any,
        state_cost: Any = 1.0,
        control_cost: Any = 1.0,
        *,
        noise: Any = 0.0,
        start: Any = 1.0,
        final_cost: Any = 0.0,
    ) -> None:
        self.dynamics, self.control = _matrix(dynamics, "dynamics"), _matrix(control, "control")
        states, controls = self.control.shape
        if self.dynamics.shape != (states, states):
            raise ModelError(
                "`dynamics` must be states x states, and `control` states x controls; "
                f"not {self.dynamics.shape} and {self.control.shape}."
            )
        self.state_cost = _semidefinite(state_cost, states, "state_cost")
        self.control_cost = _semidefinite(control_cost, controls, "control_cost")
        self.noise = _semidefinite(noise, states, "noise")
        self.start = _semidefinite(start, states, "start")
        self.final_cost = _semidefinite(final_cost, states, "final_cost")
        if np.linalg.eigvalsh(self.control_cost)[0] <= 0:
            raise ModelError("`control_cost` must be positive definite: no control may be free.")

    def solve(self, objective: Discounted | FiniteHorizon) -> RegulatorSolution:
        """By Riccati's recursion, or with no horizon by its fixed point."""
        goal = _checked(objective)
        discount = goal.discount
        if goal.horizon:
            check_result_size(goal.horizon, self.control.size, "Shorten the horizon.")
            matrix, constant, gains = self.final_cost, 0.0, []
            for _ in range(goal.horizon):
                gains.append(gain := self._greedy(matrix, discount))
                constant = discount * (constant + np.trace(matrix @ self.noise))
                closed = self.dynamics - self.control @ gain
                charge = self.state_cost + gain.T @ self.control_cost @ gain
                matrix = charge + discount * closed.T @ matrix @ closed
        else:
            matrix = self._fixed_point(discount)
            gains = [self._greedy(matrix, discount)]
            constant = discount / (1 - discount) * np.trace(matrix @ self.noise)
        cost = float(np.trace(matrix @ self.start) + constant)
        return RegulatorSolution(read_only(np.array(gains)), matrix, float(constant), cost)

    def evaluate(self, policy: Any, objective: Discounted | FiniteHorizon) -> float:
        """The exact expected cost of a gain matrix, or of anything whose `act` is linear in x.

        The policy may have a constant term. If it lets the discounted cost grow, that is inf.
        """
        goal = _checked(objective)
        # With a last state that is always 1, a constant term is one more column of the gain.
        noise, moments, final = (
            np.pad(x, (0, 1)) for x in (self.noise, self.start, self.final_cost)
        )
        moments[-1, -1], discount = 1, goal.discount
        if goal.horizon:
            cost = 0.0
            for step in range(goal.horizon):
                closed, charge = self._closed_loop(policy, goal.horizon - step)
                cost += discount**step * np.trace(charge @ moments)
                moments = closed @ moments @ closed.T + noise
            return float(cost + discount**goal.horizon * np.trace(final @ moments))
        closed, charge = self._closed_loop(policy, None)
        moments += discount / (1 - discount) * noise
        # Growth costs nothing in a direction that the state never takes, or that is not charged.
        for reached in (True, False):
            basis = _span(closed, moments) if reached else _span(closed.T, charge)
            closed, moments, charge = (basis.T @ x @ basis for x in (closed, moments, charge))
            if not len(closed):
                return 0.0
        if discount * np.abs(np.linalg.eigvals(closed)).max() ** 2 >= 1:
            return math.inf
        matrix = scipy.linalg.solve_discrete_lyapunov(math.sqrt(discount) * closed.T, charge)
        return float(np.trace(matrix @ moments).real)

    def environment(
        self,
        objective: Discounted | FiniteHorizon | None = None,
        *,
        episode_steps: int | None = None,
    ) -> Any:
        """A Gymnasium environment that pays minus the cost.

        Under a `FiniteHorizon` it ends there, and charges `final_cost`. Otherwise it has a time
        limit: by default 50 steps, or fewer if the state would grow tenfold without control.
        """
        wrappers = require_extra("gymnasium", "gym").wrappers
        from banach.learn.regulator_environment import RegulatorEnvironment

        if objective is None and self.final_cost.any():
            raise ModelError("Give the objective, to say when `final_cost` is charged.")
        if objective is not None and _checked(objective).horizon:
            if episode_steps is not None:
                raise ModelError("The horizon ends each episode. Drop `episode_steps`.")
            return RegulatorEnvironment(self, objective)
        if episode_steps is None:
            # Once the state dwarfs the controls that are tried, their effect cannot be seen.
            growth = math.log10(max(np.abs(np.linalg.eigvals(self.dynamics)).max(), 1.0))
            episode_steps = max(2, round(1 / max(growth, 1 / 50)))
        steps = as_count(episode_steps, "episode_steps", 1)
        return wrappers.TimeLimit(RegulatorEnvironment(self, None), steps)

    def _fixed_point(self, discount: float) -> Floats:
        """SciPy's would also pay to hold back the directions that are never charged."""
        basis, root = _span(self.dynamics.T, self.state_cost), math.sqrt(discount)
        if not basis.size:
            return np.zeros_like(self.dynamics)
        moves, costs = (basis.T @ x @ basis for x in (self.dynamics, self.state_cost))
        system = root * moves, root * basis.T @ self.control, (costs + costs.T) / 2
        try:
            matrix: Floats = (
                basis @ scipy.linalg.solve_discrete_are(*system, self.control_cost) @ basis.T
            )
        except np.linalg.LinAlgError:
            raise ModelError(
                "No control keeps this system's discounted cost from growing. "
                "Lower the discount, or use FiniteHorizon."
            ) from None
        return matrix

    def _greedy(self, matrix: Floats, discount: float) -> Floats:
        pull = discount * self.control.T @ matrix
        gain = np.linalg.solve(self.control_cost + pull @ self.control, pull @ self.dynamics)
        return np.asarray(gain, np.float64)

    def _closed_loop(self, policy: Any, steps_left: int | None) -> tuple[Floats, Floats]:
        states, controls = self.control.shape
        if hasattr(policy, "act") and not isinstance(policy, Mapping):
            probes = np.vstack([np.eye(states), np.zeros(states), -0.3 - np.arange(states)])
            staged = () if steps_left is None else (steps_left,)
            found = np.array([np.ravel(policy.act(x, *staged)) for x in probes], np.float64)
            law = np.column_stack([(found[:-2] - found[-2]).T, found[-2]])
            if not np.allclose(law @ np.append(probes[-1], 1), found[-1], rtol=1e-4, atol=1e-6):
                raise ModelError("This policy is not linear in the state, so it has no exact cost.")
        else:
            law = np.pad(-_matrix(policy, "gain"), ((0, 0), (0, 1)))
        if law.shape != (controls, states + 1):
            raise ModelError(f"The gain must be controls x states, {controls} x {states}.")
        closed = np.eye(states + 1)
        closed[:-1] = np.pad(self.dynamics, ((0, 0), (0, 1))) + self.control @ law
        return closed, np.pad(self.state_cost, (0, 1)) + law.T @ self.control_cost @ law


def _checked(objective: Any) -> Objective:
    if getattr(objective, "final_values", None) is not None:
        raise ModelError("A regulator takes `final_cost`, not final_values.")
    return require_objective(objective, Discounted, FiniteHorizon)


def _span(moves: Floats, seeds: Floats) -> Floats:
    """An orthonormal basis of the least subspace that holds the columns, and that `moves` keeps."""
    lengths = np.linalg.norm(seeds, axis=0)
    basis: Floats = scipy.linalg.orth(seeds / np.where(lengths > 0, lengths, 1), _FLAT)
    while 0 < basis.shape[1] < len(moves):
        wider = scipy.linalg.orth(
            np.hstack([basis, moves @ basis / (np.abs(moves).max() or 1)]), _FLAT
        )
        if wider.shape == basis.shape:
            return basis
        basis = np.asarray(wider, np.float64)
    return np.eye(len(moves)) if basis.size else basis


def _matrix(given: Any, name: str) -> Floats:
    matrix = np.array(floats(given, name), ndmin=2)
    if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
        raise ModelError(f"`{name}` must be a matrix of finite numbers.")
    return matrix


def _semidefinite(given: Any, size: int, name: str) -> Floats:
    matrix = _matrix(given, name)
    if np.ndim(given) == 0:
        matrix = matrix * np.eye(size)
    if matrix.shape != (size, size):
        raise ModelError(f"`{name}` must be a number or {size} x {size}, not {matrix.shape}.")
    slack = 1e-10 * np.abs(matrix).max()
    if np.abs(matrix - matrix.T).max() > slack or np.linalg.eigvalsh(matrix)[0] < -slack:
        raise ModelError(f"`{name}` must be symmetric, with no negative eigenvalue.")
    return (matrix + matrix.T) / 2
