"""Episodes of a model, stepped side by side."""

from collections.abc import Sequence

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.kernels.sampling.episodes import step_episodes
from banach.linalg.rows import Rows
from banach.models.mdp import MDP
from banach.sampling.alias import alias_table

_NEVER = 2**63 - 1


def outcome_table(model: MDP) -> tuple[Rows, Floats]:
    """The rows that `step_episodes` expects, and each entry's reward, to be maximised."""
    rows, payoffs = model.outcome_rows, model.outcome_rewards()
    payoffs = 0.0 - payoffs if model.minimize else payoffs  # unlike negation, makes no -0.0
    first = np.flatnonzero(model.start)
    ends = len(rows.columns) + len(first) + np.arange(2)
    extended = Rows(
        np.concatenate([rows.starts, ends], dtype=np.uint32, casting="unsafe"),
        np.concatenate([rows.columns, first, [0]], dtype=np.uint32, casting="unsafe"),
        np.concatenate([rows.weights, model.start[first], [1.0]]),
    )
    return extended, np.append(payoffs, np.zeros(len(first) + 1))


class Episodes:
    """Set `actions` and `restart`, call `step`, and read the other arrays, which it overwrites.

    States and actions are positions in the model's labels. An action that a state does not allow
    is refused if `strict`, and otherwise stands for the state's first action.
    """

    def __init__(self, model: MDP, count: int, episode_steps: int | None, strict: bool) -> None:
        self.model = model
        self.actions, self.states = np.zeros(count, np.int64), np.zeros(count, np.int64)
        self.restart = np.zeros(count, bool)
        """Episodes that ignore their next action, and begin again."""
        self.rewards = np.zeros(count)
        self.terminated, self.truncated = np.zeros(count, bool), np.zeros(count, bool)
        self.masks = np.zeros((count, len(model.actions)), np.int8)
        self._keys, self._counter = np.zeros(count, np.uint64), 0
        self._ages = np.zeros(count, np.int64)
        self._most_steps, self._strict = min(episode_steps or _NEVER, _NEVER), strict
        self._prepare()

    def _prepare(self) -> None:
        rows, payoffs = outcome_table(self.model)
        table = alias_table(rows, np.arange(len(payoffs), dtype=np.uint32))
        pairs = self.model.dynamics.first_pair, self.model.pair_actions
        scratch = np.zeros((2, len(self.states)), np.int64)
        self._arguments = (
            *(*pairs, *table, rows.columns, payoffs, self._most_steps, self._strict),
            *(self._keys, scratch, self.actions, self.restart, self._ages),
            *(self.states, self.rewards, self.terminated, self.truncated, self.masks),
        )

    def reset(self, rng: np.random.Generator, seeds: Sequence[int | None] = ()) -> None:
        """Begin every episode. Later chance is decided by its own seed, or else by `rng`."""
        self.seed(rng)
        for lane, seed in enumerate(seeds):
            if seed is not None:
                self._keys[lane] = np.random.PCG64(seed).random_raw()
        self.restart.fill(True)
        self.step()
        self.restart.fill(False)

    def seed(self, rng: np.random.Generator) -> None:
        self._keys[:] = rng.bit_generator.random_raw(len(self._keys))
        self._counter = 0

    def step(self) -> None:
        """Take one step of every episode. If an action is refused, nothing moves."""
        if (run := step_episodes(*self._arguments, self._counter)) >= 0:
            raise self._refusal(int(self.states[run]), int(self.actions[run]))
        self._counter += 1

    def _refusal(self, state: int, action: int) -> ModelError:
        states, actions = self.model.states, self.model.actions
        if action not in range(len(actions)):
            return ModelError(f"Actions run from 0 to {len(actions) - 1}, so {action} is not one.")
        return ModelError(
            f"Action {action} ({actions[action]!r}) is not allowed in state {state} "
            f"({states[state]!r}). Choose among the ones in info['action_mask']."
        )
