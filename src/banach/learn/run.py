"""What every learner returns: a run that can be read, stepped, stopped and resumed."""

import copy
import pickle
import sys
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from banach.bars import terminal_bar
from banach.display import Displayed
from banach.errors import ModelError
from banach.formats.gymnasium.copies import can_travel
from banach.kernels.arrays import Floats
from banach.lazy import pd
from banach.learn import history
from banach.learn.history import History, Measures
from banach.learn.scoring import Scorer
from banach.learn.task import Task, as_steps
from banach.models.numbers import as_count
from banach.models.pickling import by_value
from banach.planning.budget import Interrupts

DETACHED = (
    "The run came without its environment. Give it again with `run.attach(env)`, "
    "or on the command line with --env."
)
OTHER_ENVIRONMENT = "This is not the environment that the run was learning from."
_SECONDS_PER_PART = 0.1  # between looks at the bar and at Ctrl-C


class Run(Displayed, ABC):
    """One or more independent runs of a learner, which keep in step.

    The result depends on the seed and the number of steps, and not on where they were paused.
    """

    followed: Any = None
    """The given policy whose values it learns, if it does not look for the best."""

    def __init__(self, learner: str, task: Task, runs: int, record_every: int) -> None:
        self.learner, self.task, self.runs = learner, task, runs
        self.interrupted = False
        """Whether Ctrl-C stopped the last call to `advance`."""
        self.recorded = History(record_every)
        self.scorer: Scorer | None = None
        self._part = 1

    @property
    @abstractmethod
    def steps(self) -> int:
        """The steps that each run has taken."""

    @abstractmethod
    def policy_of(self, run: int = 0) -> Any:
        """What one of the runs has learned: a greedy policy, or a policy gradient's random one."""

    @abstractmethod
    def attach(self, env: Any) -> Self:
        """Give a run that was loaded from a file its environment again, or the id of one."""

    @abstractmethod
    def _advance_to(self, step: int) -> None: ...

    @abstractmethod
    def _measure(self) -> Measures: ...

    def _portable_state(self) -> dict[str, Any]:
        """What a copy keeps. The next step rebuilds live environments, by replaying actions."""
        return vars(self)

    def __getstate__(self) -> bytes:
        # As bytes, since joblib would hand large tables over read-only.
        env = self.task.env
        stays = env is not None and not can_travel(env)
        return by_value(self._portable_state(), without=lambda part: stays and part is env)

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(self._portable_state(), memo))
        return twin

    @property
    def exact(self) -> float | None:
        """The true value at the start, if scored: the optimum, or the evaluated policy's."""
        return None if self.scorer is None else self.task.sign * self.scorer.start + 0.0

    @property
    def policy(self) -> Any:
        """The first run's policy. `policy.act(observation)` gives an action."""
        return self.policy_of(0)

    @property
    def history(self) -> "pd.DataFrame":
        """A row per recorded step. Several runs give means, with `_lower` and `_upper` bands."""
        return history.mean_frame(self._rows())

    def excerpt(self, rows: int) -> "pd.DataFrame":
        """Evenly spaced rows of `history`, without the work of scoring the others."""
        return history.mean_frame(self._rows(), as_count(rows, "rows", 1))

    @property
    def histories(self) -> "pd.DataFrame":
        """A row per run and recorded step."""
        return history.long_frame(self._rows())

    @property
    def latest(self) -> dict[str, Any]:
        """The last row of `history`, without the work of scoring the others."""
        return self.latest_every(1)

    def latest_every(self, steps: int) -> dict[str, Any]:
        """`latest`, with returns as if only multiples of `steps` had been recorded."""
        steps = as_count(steps, "steps", 1)
        rows = {at: row for at, row in self._rows().items() if at % steps == 0 or at == self.steps}
        row = history.with_bands(history.columns(rows, list(rows)[-1:]))
        return {"step": self.steps} | {name: values.item() for name, values in row.items()}

    def to_frame(self) -> "pd.DataFrame":
        """The history."""
        return self.history

    def advance(self, steps: int = 1, *, progress: bool = True) -> Self:
        """Take more steps. Ctrl-C stops early, keeps what was learned, and sets `interrupted`."""
        goal = as_steps(self.steps + as_steps(steps, "steps"), "steps")
        first, started = self.steps, time.perf_counter()
        interrupts = Interrupts(over_any_handler=False)
        with ExitStack() as stack:
            interrupts.listen()  # so that no step is left half taken
            stack.callback(interrupts.restore)
            show = stack.enter_context(terminal_bar()) if progress else None
            try:
                self._record()
                while self.steps < goal and not interrupts.pressed:
                    self._advance_a_part(min(goal, self.recorded.due()))
                    self._record()
                    if show:
                        words = f"{self.learner}, {self.steps:,} steps"
                        seconds = time.perf_counter() - started
                        show((self.steps - first) / (goal - first), words, seconds)
                self.interrupted = interrupts.pressed
            except KeyboardInterrupt:
                self.interrupted = True
        if self.interrupted:
            print(f"Interrupted after {self.steps:,} steps, which are kept.", file=sys.stderr)
        return self

    def _advance_a_part(self, limit: int) -> None:
        steps, started = min(self._part, limit - self.steps), time.perf_counter()
        self._advance_to(self.steps + steps)
        fitting = int(steps * _SECONDS_PER_PART / max(time.perf_counter() - started, 1e-6))
        self._part = max(1, min(fitting, 16 * self._part))

    def _record(self) -> None:
        if self.steps == self.recorded.due():
            self.recorded.rows[self.steps] = self._measure()

    def _returns(self, episodes: Floats, discounted: Floats, plain: Floats) -> Measures:
        """From each run's count of finished episodes, and their sums, which are to be maximised."""
        sums = (self.task.sign * part + 0.0 for part in (discounted, plain))
        return dict(zip(("episodes", *history.RETURNS), (episodes + 0.0, *sums), strict=True))

    def _rows(self) -> dict[int, Measures]:
        rows = self.recorded.rows
        return rows if self.steps in rows else rows | {self.steps: self._measure()}

    def _which(self, run: int) -> int:
        if np.ndim(run) or run not in range(self.runs):
            raise ModelError(f"The runs are numbered from 0 to {self.runs - 1}, not {run!r}.")
        return int(run)

    def __repr__(self) -> str:
        runs = f"{self.runs:,} runs of " if self.runs > 1 else ""
        stopped = "INTERRUPTED, " if self.interrupted else ""
        return f"Run({stopped}{self.learner}, {self.task.objective}, {runs}{self.steps:,} steps)"
