"""Where experience comes from: a model's compiled loop, or an environment's steps."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from banach.errors import ModelError
from banach.formats.gymnasium.copies import copy_of
from banach.formats.gymnasium.masks import KEY, MaskReader, taxi_masks
from banach.formats.gymnasium.spaces import as_member
from banach.kernels.learning.loops import OVER, Place, learn_from_model, respond
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.learn.tabular.memory import RunArrays
from banach.learn.tabular.settings import LARGEST
from banach.learn.task import Task, starting_live
from banach.models.mdp import MDP
from banach.models.policies.base import as_label
from banach.sampling.alias import alias_table
from banach.sampling.episodes import outcome_table

_RESEED_AFTER = 2000
"""Steps after which the next episode is seeded afresh. It is too slow to do for each one."""
_MOST_EMPTY_EPISODES = 10_000


class ModelExperience:
    def __init__(self, model: MDP, memory: RunArrays) -> None:
        rows, payoffs = outcome_table(starting_live(model))
        if (largest := np.abs(payoffs).max()) > LARGEST:
            raise ModelError(f"Rewards can be at most {LARGEST:g} in size, not {largest:g}.")
        table = alias_table(rows, np.arange(len(payoffs), dtype=np.uint32))
        # With the successors in the cells themselves, a step waits for memory only once.
        sides = table.cells.view(np.uint32).reshape(-1, 4)[:, 2:]
        payoffs, sides[:] = payoffs[sides].ravel(), rows.columns[sides]
        self._lanes = memory.lanes
        first_pair = model.dynamics.first_pair
        self._arrays = memory.tables, memory.buffers, first_pair, memory.finals, *table, payoffs

    def advance_to(self, step: int) -> None:
        lanes = self._lanes
        cuts = even_cuts(len(lanes), 20 * len(lanes) * (step - int(lanes["step"][-1])))
        in_parallel(learn_from_model, cuts, step, lanes, *self._arrays)


class EnvironmentExperience:
    """The first run steps the user's environment, and each other run a copy."""

    def __init__(
        self, task: Task, memory: RunArrays, action_logs: list[list[int]] | None = None
    ) -> None:
        env, spaces, action_logs = task.env, memory.spaces, action_logs or [[]]
        members = [as_member(env.action_space, action) for action in spaces.actions]
        actions = [members[k] for k in spaces.pair_actions.tolist()]
        # A given policy is followed whatever the masks say.
        obeys, modelled = memory.settings.exploration is not None, task.model is not None
        if obeys and modelled and (masks := taxi_masks(env)) is not None:
            obeys = False
            for run in np.flatnonzero(memory.lanes["step"] == 0).tolist():
                memory.forbid(run, np.flatnonzero(~masks).astype(np.uint32))
        envs = [env, *(_copy(env) for _ in action_logs[1:])]
        self._players = [
            _Player(own, memory, run, actions, action_log, obeys, watches=obeys and not modelled)
            for run, (own, action_log) in enumerate(zip(envs, action_logs, strict=True))
        ]
        self._users, self._paused = env, False

    def advance_to(self, step: int) -> None:
        first = self._players[0]
        if self._paused and first.env is self._users:
            first.in_place = False
            with suppress(ModelError):  # a copy is put in place once, the user's own every time
                first.env = _copy(first.env)
                first.reader.follow(first.env)
        self._paused = False
        for player in self._players:
            player.advance_to(step)

    def pause(self) -> None:
        """Until the next step, the user may play in the environment."""
        self._paused = True


def _copy(env: Any) -> Any:
    return copy_of(env, "Each run needs its own copy, so call the learner once for each seed.")


class _Player:
    """One run in one environment.

    `action_log` lists the pairs taken since the environment was last seeded, with `OVER` for each
    reset. Playing it again puts any copy of the environment back where this one was.
    It `obeys` a state's mask from the first visit, and `watches` for changes if no model says that
    there are none.
    """

    def __init__(
        self,
        env: Any,
        memory: RunArrays,
        run: int,
        actions: Sequence[Any],
        action_log: list[int],
        obeys: bool,
        watches: bool,
    ) -> None:
        self.env, self.memory, self.run, self.actions, self.action_log = (
            env,
            memory,
            run,
            actions,
            action_log,
        )
        self.arrays = memory.lanes[run : run + 1], memory.tables[run], memory.buffers[run]
        self.lane = memory.lanes[run]
        self.in_place = False
        self.places: dict[Any, Place] = {}
        self.reader, self.obeys, self.watches = MaskReader(env), obeys, watches
        self.end = self._place_at(len(memory.spaces.states) - 1)
        # Looking up the types of the arguments would take longer than the step itself.
        kinds = tuple(map(numba.typeof, (*self.arrays, self.end, 0.0, 0)))
        self.respond: Any = respond.compile(kinds) if hasattr(respond, "compile") else respond

    def advance_to(self, step: int) -> None:
        lane, (lanes, table, buffer) = self.lane, self.arrays
        if not self.in_place:
            self._replay()
        self.in_place = False  # in case a step raises
        take, actions, places, end = self.env.step, self.actions, self.places, self.end
        answer, note = self.respond, self.action_log.append
        plain = self.env.observation_space.shape == ()
        watches, always = self.watches, self.reader.beyond_info
        pair = int(lane["cell"] - lane["offset"]) if lane["age"] else OVER
        for now in range(int(lane["step"]), step):
            if pair == OVER:
                pair = answer(lanes, table, buffer, self._reset(now), 0.0, -1)
            observation, reward, terminated, truncated, info = take(actions[pair])
            if not abs(float(reward)) <= LARGEST:
                raise ModelError(f"At step {now:,} the environment gave a reward of {reward}.")
            if terminated:
                place = end
            else:
                try:
                    place = places[observation if plain else as_label(observation)]
                except (KeyError, TypeError):
                    place = self._place(observation)
                    self._mask(place, observation, info, truncated)
                if watches and (always or KEY in info):
                    self._mask(place, observation, info, truncated)
            note(pair)
            pair = answer(lanes, table, buffer, place, reward, 1 if truncated else 0)
        self.in_place = True

    def _reset(self, now: int) -> Place:
        """Begin an episode in which there is something to decide."""
        action_log = self.action_log
        for _ in range(_MOST_EMPTY_EPISODES):
            if len(action_log) > _RESEED_AFTER or not action_log:
                observation, info = self.env.reset(seed=self._seed(now))
                action_log[:] = [now]
            else:
                observation, info = self.env.reset()
                action_log.append(OVER)
            place = self._place(observation)
            if place[1] < place[2]:
                self._mask(place, observation, info)
                return place
        raise ModelError("The environment keeps starting in a terminal state.")

    def _seed(self, step: int) -> int:
        return int(np.random.SeedSequence([int(self.lane["key"]), step]).generate_state(1)[0])

    def _replay(self) -> None:
        """The log's first entry is the step at which it was seeded."""
        if not self.action_log:
            return
        env, lane = self.env, self.lane
        observation = env.reset(seed=self._seed(self.action_log[0]))[0]
        for pair in self.action_log[1:]:
            observation = (env.reset() if pair == OVER else env.step(self.actions[pair]))[0]
        if lane["age"] and self._place(observation)[1] != lane["node"] - lane["offset"]:
            # It does not obey its seed. Going on from a wrong state would learn a false step.
            self.memory.drop_episode(self.run)
            self.action_log.clear()

    def _place(self, observation: Any) -> Place:
        label = as_label(observation)
        if (place := self.places.get(label)) is None:
            if (state := self.memory.spaces.states.find(label)) is None:
                raise ModelError(
                    f"The environment gave the observation {observation!r}, which is not in "
                    f"{self.env.observation_space} or in its table."
                )
            place = self.places[label] = self._place_at(state)
        return place

    def _place_at(self, state: int) -> Place:
        first, last = self.memory.spaces.dynamics.first_pair[state : state + 2].tolist()
        return state, first, last, float(self.memory.finals[state])

    def _mask(self, place: Place, observation: Any, info: Any, truncated: bool = False) -> None:
        if not self.obeys:
            return
        (state, first, last, _), spaces = place, self.memory.spaces
        allowed = self.reader.of_new_state(state, observation, info, truncated)
        if allowed is not None and first < last:
            label = spaces.states[state]
            forbidden = np.logical_not(self.reader.among(spaces.actions_at(label), allowed, label))
            self.memory.forbid(self.run, (first + np.flatnonzero(forbidden)).astype(np.uint32))
