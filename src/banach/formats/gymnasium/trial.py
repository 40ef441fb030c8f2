"""Playing a copy of a home-made environment, to see whether its table and its start are true."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from scipy.special import gammaincc

from banach.errors import ModelError
from banach.formats.gymnasium.copies import branch_of
from banach.formats.gymnasium.masks import MaskReader
from banach.models.labels import Label
from banach.models.policies.base import as_label

Table: TypeAlias = dict[Label, dict[Label, Any]]
"""For each observation and action, a list of (probability, next, reward, terminated)."""

INSTEAD = "Record its steps, and build a model from them with banach.from_logs."
_RESETS, _MOST_RESETS, _STEPS, _SHORTEST_EPISODE, _MOST_COPIES = 1000, 20_000, 5000, 50, 5000
_FALSE_ALARM = 1e-9
_PATIENCE = 25  # an outcome is waited for this many times as long as it takes on average


class Trial:
    """Any wrappers of `env` are asked for masks, and are not stepped."""

    def __init__(self, env: Any, name: str, table: Table) -> None:
        self._env, self._name, self._table, self._reader = env, name, table, MaskReader(env)
        self.allowed: dict[Label, list[Label]] = {}
        """For each state seen, the actions that are in the table and are not masked."""

    def start(self, stated: Mapping[Label, float] | None) -> Mapping[Label, float]:
        """The `stated` chances if resets agree with them; else the one state that they give."""
        due = {s: _PATIENCE / p for s, p in (stated or {}).items() if p * _MOST_RESETS > _PATIENCE}
        seen = Counter(map(self._reset, range(math.ceil(max([_RESETS, *due.values()])))))
        if stated and due.keys() <= seen.keys() and _plausible([_divergence(seen, stated)]):
            return stated
        if len(seen) > 1:
            fault = "does not state where it starts, in" if stated is None else "does not start by"
            raise ModelError(
                f"{self._name} {fault} initial_state_distrib. "
                "Give the state or the probabilities with start=."
            )
        return dict.fromkeys(seen, 1.0)

    def check_steps(self) -> None:
        """Take the least tried action each time, and compare the outcomes with the table."""
        outcomes: dict[Label, Counter[int]] = defaultdict(Counter)
        tries: dict[Label, Counter[Label]] = defaultdict(Counter)
        state, longest = None, max(len(self._table), _SHORTEST_EPISODE)
        for step in range(_STEPS):
            if step % longest == 0 or not self.allowed.get(state):
                state = self._reset(step)
            if actions := self.allowed[state]:
                action = min(actions, key=tries[state].__getitem__)
                outcome, after = self._step(self._env, state, action)
                tries[state][action] += 1
                outcomes[state, action][outcome] += 1
                state = after
        found = {pair: _divergence(seen, self._chances(*pair)) for pair, seen in outcomes.items()}
        if found and not _plausible(list(found.values())):
            state, action = max(found, key=lambda pair: found[pair][0])
            raise self._refusal(state, action, "gave its outcomes with other chances than P lists")

    def find_masks(self, start: Mapping[Label, float]) -> None:
        """Go to each state that allowed actions can lead to, and that play has not shown."""
        if not self._reader.seen or not self._unseen(start):
            return
        saved: dict[Label, Any] = {}
        moves: list[tuple[float, int, int, Label, Label, Label]] = []

        def save(state: Label, env: Any) -> None:
            if state is not None and state not in saved:
                saved[state] = branch_of(env)
                for k, (chance, action, after) in enumerate(self._moves(state)):
                    heapq.heappush(moves, (-chance, len(saved), k, state, action, after))

        for seed in range(_RESETS):
            save(self._reset(seed), self._env)
        copies = 0
        while moves:  # the likeliest first, so that rare outcomes are waited for only if need be
            chance, _, _, state, action, wanted = heapq.heappop(moves)
            last = min(copies - _PATIENCE / chance, _MOST_COPIES)
            while wanted not in saved and copies < last:
                env, copies = branch_of(saved[state]), copies + 1
                self._reader.follow(env)
                save(self._step(env, state, action)[1], env)
        forbids = any(len(kept) < len(self._table[state]) for state, kept in self.allowed.items())
        if forbids and (unseen := self._unseen(start)):
            raise ModelError(
                f"{self._name} masks actions that P lists, and play did not show the mask of state "
                f"{unseen[0]!r}. Leave the forbidden actions out of P."
            )

    def _unseen(self, start: Mapping[Label, float]) -> list[Label]:
        ahead = [after for state in self.allowed for _, _, after in self._moves(state)]
        ahead += [state for state, chance in start.items() if chance > 0]
        return [state for state in ahead if state not in self.allowed and self._table.get(state)]

    def _moves(self, state: Label) -> list[tuple[float, Label, Label]]:
        return [
            (chance, action, after)
            for action in self.allowed[state]
            for chance, after, _, ends in self._table[state][action]
            if chance > 0 and not ends
        ]

    def _reset(self, seed: int) -> Label:
        observation, info = self._env.unwrapped.reset(seed=seed)
        if (state := as_label(observation)) not in self._table:
            raise ModelError(f"{self._name} starts at {state!r}, which is not in P. {INSTEAD}")
        self._see(state, observation, info)
        return state

    def _step(self, env: Any, state: Label, action: Label) -> tuple[int, Label]:
        """The outcome's place in its list, and the next state, or None if the episode is over."""
        observation, reward, terminated, truncated, info = env.unwrapped.step(action)
        after = as_label(observation)
        if (outcome := self._place(state, action, after, reward, terminated)) is None:
            gave = f"gave state {after!r}, reward {reward} and terminated={terminated}"
            raise self._refusal(state, action, f"{gave}, which P does not list")
        if terminated or truncated:
            return outcome, None
        self._see(after, observation, info)
        return outcome, after

    def _see(self, state: Label, observation: Any, info: Any) -> None:
        actions = self.allowed.setdefault(state, list(self._table[state]))
        if actions and (mask := self._reader.of_new_state(state, observation, info)) is not None:
            self.allowed[state] = list(compress(actions, self._reader.among(actions, mask, state)))

    def _place(
        self, state: Label, action: Label, after: Label, reward: Any, terminated: Any
    ) -> int | None:
        """The first of a pair's outcomes that looks like this one."""
        for k, (chance, successor, paid, ends) in enumerate(self._table[state][action]):
            alike = bool(ends) == bool(terminated) and (ends or successor == after)
            if chance > 0 and alike and math.isclose(paid, reward, rel_tol=1e-6):  # float32
                return k
        return None

    def _chances(self, state: Label, action: Label) -> dict[Any, float]:
        chances: dict[Any, float] = defaultdict(float)
        for chance, *outcome in self._table[state][action]:
            chances[self._place(state, action, *outcome)] += chance
        return chances

    def _refusal(self, state: Label, action: Label, fault: str) -> ModelError:
        return ModelError(
            f"The transition table of {self._name} does not describe it: action {action!r} in "
            f"state {state!r} {fault}. {INSTEAD}"
        )


def _divergence(seen: Counter[Any], chances: Mapping[Any, float]) -> tuple[float, int]:
    """Half the statistic of the G-test, and its degrees of freedom."""
    total, possible = seen.total(), {key for key, chance in chances.items() if chance > 0}
    if not possible.issuperset(seen):
        return math.inf, 1
    terms = (count * math.log(count / (total * chances[key])) for key, count in seen.items())
    return sum(terms), len(possible) - 1


def _plausible(divergences: list[tuple[float, int]]) -> bool:
    """Each alone, and all together. Twice the degrees of freedom allow for small counts."""
    halves, degrees = np.array([*divergences, np.sum(divergences, axis=0)]).T
    return bool(gammaincc(np.maximum(degrees, 1), np.maximum(halves, 0)).min() > _FALSE_ALARM)
