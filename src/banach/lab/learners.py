"""The library's learners, as tracks.

A run depends only on its seed and its number of steps. So going back is going forward again, from
a copy that was set aside on the way.
"""

import copy
import time
from abc import abstractmethod
from collections import deque
from typing import Any, ClassVar, NamedTuple

from banach import learn
from banach.kernels.arrays import Floats
from banach.lab.scene import MOST_STEPS, Method
from banach.lab.solved import SolvedMDP
from banach.lab.track import Snapshot, Track


class Move(NamedTuple):
    """States and actions are positions in the model's labels."""

    state: int
    action: int
    reward: float
    next_state: int
    update: dict[str, float] | None = None
    """The estimate `before` and `after`, and the one `ahead` that it was moved by."""


class Learner(Track):
    """The function of `banach.learn` that has the algorithm's name."""

    unit = "step"
    trail: ClassVar[int]
    """How many of the latest moves are shown."""
    stride: ClassVar[int]
    """The most steps between looks at the clock."""
    copy_every: ClassVar[int]
    """A multiple of `stride`."""
    longest_episode: ClassVar[int]

    def __init__(self, solved: SolvedMDP, method: Method) -> None:
        super().__init__(solved, method)
        self.run = getattr(learn, method.algorithm)(
            env=solved.model,
            objective=solved.objective,
            steps=0,
            seed=method.seed,
            step_size=method.step_size,
            episode_steps=min(max(100, 4 * len(solved.model.states)), self.longest_episode),
            score=False,
            record_every=MOST_STEPS,
            progress=False,
            **self._own_options(),
        )
        self.moves: deque[Move] = deque(maxlen=self.trail)
        self._copies = {0: self._copy(self.run)}
        self._furthest = 0
        self.errors[0] = self.truth.error(self._values())

    @abstractmethod
    def _own_options(self) -> dict[str, Any]: ...

    @abstractmethod
    def _values(self) -> Floats: ...

    @abstractmethod
    def _move(self) -> Move:
        """Take one step, and tell of it."""

    def seek(self, target: int, spacing: int, deadline: float) -> None:
        target = min(target, self.limit)
        watched = max(target - self.trail, 0)
        nearest = max(step for step in self._copies if step <= watched)
        if not nearest <= self.step <= target:
            self.run, self.step = self._copy(self._copies[nearest]), nearest
            self.moves.clear()
        while self.step < target:
            if self.step >= watched:
                self.moves.append(self._move())
            else:
                stops = (self.step - self.step % gap + gap for gap in (spacing, self.stride))
                self.run.advance(min(watched, *stops) - self.step, progress=False)
                self.moves.clear()
            self.step = self.run.steps
            if self.step % spacing == 0 and self.step not in self.errors:
                self.errors[self.step] = self.truth.error(self._values())
            if self.step % self.copy_every == 0 and self.step not in self._copies:
                self._copies[self.step] = self._copy(self.run)
            if self._furthest < self.step < watched and time.perf_counter() > deadline:
                break
        self._furthest = max(self._furthest, self.step)

    def snapshot(self) -> Snapshot:
        run, values = self.run, self._values()
        q = run.q.by_pair if self.greedy else self.solved.look_ahead(values)
        moves = [move._asdict() for move in self.moves]
        details = {"episodes": int(run.latest["episodes"]), "moves": moves}
        return Snapshot(values, q, run.policy, values, not self.greedy, details)

    def _copy(self, run: Any) -> Any:
        model = self.solved.model
        return copy.deepcopy(run, {id(part): part for part in (model, model.dynamics)})


class TemporalDifferences(Learner):
    run: learn.TabularRun
    limit, trail, stride, copy_every, longest_episode = MOST_STEPS, 12, 1 << 15, 1 << 16, 10_000

    def _values(self) -> Floats:
        return self.run.values

    def _estimates(self) -> Floats:
        """What it updates: V by state, or Q by pair."""
        return self.run.values if self.evaluates else self.run.q.by_pair

    def _ahead(self, values: Floats, estimates: Floats, next_state: int) -> float:
        return float(values[next_state])

    def _move(self) -> Move:
        model, values, estimates = self.solved.model, self.run.values, self._estimates()
        last = self.run.advance(progress=False).last_step
        assert last is not None
        state, next_state = model.states.index(last.state), model.states.index(last.next_state)
        entry = state if self.evaluates else model.pair(last.state, last.action)
        update = {
            "before": float(estimates[entry]),
            "ahead": self._ahead(values, estimates, next_state),
            "after": float(self._estimates()[entry]),
        }
        return Move(state, model.actions.index(last.action), last.reward, next_state, update)


class TD(TemporalDifferences):
    title, settings = "TD(0)", ("policy", "step_size", "seed")

    def _own_options(self) -> dict[str, Any]:
        return {"policy": self.solved.policy(self.method.policy)}


class QLearning(TemporalDifferences):
    title, settings, greedy = "Q-learning", ("step_size", "exploration", "seed"), True

    def _own_options(self) -> dict[str, Any]:
        return {"exploration": learn.EpsilonGreedy(self.method.exploration)}


class Sarsa(QLearning):
    title = "SARSA"

    def _ahead(self, values: Floats, estimates: Floats, next_state: int) -> float:
        if self.solved.model.dynamics.terminal()[next_state]:
            return 0.0
        # Unlike `position`, the lane still has the next action when a time limit cuts the episode.
        return float(estimates[self.run.memory.lanes["cell"][0]])


class Reinforce(Learner):
    """It learns a policy and not values, so those shown are its policy's exact ones."""

    title, settings = "REINFORCE", ("step_size", "exploration", "seed")
    limit, trail, stride, copy_every, longest_episode = 100_000, 4, 128, 1024, 250

    def _own_options(self) -> dict[str, Any]:
        return {"policy": learn.Tabular(), "lanes": 1, "entropy": self.method.exploration}

    def _values(self) -> Floats:
        return self.solved.values_of(self.run.policy)

    def _move(self) -> Move:
        tick = self.run.advance(progress=False).learners[0].rollouts.latest
        assert tick is not None
        reward = self.solved.model.sign * tick.rewards.item() + 0.0
        return Move(int(tick.rows.item()), tick.actions.item(), reward, int(tick.next_rows.item()))
