"""Models from Python functions, explored outward from the start."""

import struct
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import MAX_ENTRIES
from banach.linalg.rows import Rows
from banach.models.assembly import Draft, assemble
from banach.models.boundary import Start, Terminal, is_mapping
from banach.models.labels import Label, in_order, numbering
from banach.models.mdp import MDP

MAX_STATES = 2_000_000
MAX_TRANSITIONS = 100_000_000

Actions: TypeAlias = Callable[[Any], Iterable[Label] | None]
OutcomesOf: TypeAlias = Callable[[Any, Any], Iterable[tuple[float, Label, float]]]

_BATCH = 4096  # outcomes held as Python objects before they are packed


def from_function(
    start: Start,
    actions: Actions | Iterable[Label],
    outcomes: OutcomesOf,
    *,
    minimize: bool = False,
    terminal: Terminal = None,
    max_states: int = MAX_STATES,
    max_transitions: int = MAX_TRANSITIONS,
) -> MDP:
    """Build a model from its rules, finding the states that can be reached.

    States and actions are any hashable values. Integers are sorted; others stay in the order found.

    Args:
        start: A state, or a mapping from states to probabilities.
        actions: `actions(state)` gives the allowed actions, and none in a terminal state.
            A plain list is allowed everywhere.
        outcomes: `outcomes(state, action)` yields `(probability, next_state, reward)`.
            An outcome with probability 0 is not followed.
        minimize: Whether the rewards are costs.
        terminal: More terminal states, or a predicate. The functions are not called on these.
        max_states: Where to stop if the states do not.
        max_transitions: Likewise for the outcomes.
    """
    if not callable(outcomes):
        raise ModelError("`outcomes` must be a function of the state and the action.")
    for name, limit in (("max_states", max_states), ("max_transitions", max_transitions)):
        if not isinstance(limit, Real) or not float(limit) >= 1:
            raise ModelError(f"{name} must be a positive number, not {limit!r}.")
    chances = dict(start.items()) if is_mapping(start) else {_hashable(start, "The start"): 1.0}
    search = _Search(
        list(chances), int(min(max_states, MAX_ENTRIES)), int(min(max_transitions, MAX_ENTRIES))
    )
    search.run(_allowed(actions, terminal), outcomes)
    draft = search.draft()
    ended = np.bincount(draft.pair_states, minlength=len(draft.states)) == 0
    return assemble(draft, start=chances, minimize=minimize, terminal=ended, keep_action_order=True)


def _hashable(label: Label, what: str) -> Label:
    try:
        hash(label)
    except TypeError:
        raise ModelError(
            f"{what} is {label!r}, which is not hashable. "
            "Use a number, a string, a tuple or a frozen dataclass."
        ) from None
    return label


def _allowed(actions: Any, terminal: Terminal) -> Actions:
    if isinstance(actions, Iterable):
        everywhere = list(actions)
        return _allowed(lambda _: everywhere, terminal)
    if not callable(actions):
        raise ModelError("`actions` must be a function of the state, or a list of actions.")
    offered: Actions = actions
    if terminal is None:
        return offered
    if callable(terminal) and not isinstance(terminal, Iterable):
        return lambda state: () if terminal(state) else offered(state)
    ends = set()
    if isinstance(terminal, Iterable) and not isinstance(terminal, str):
        ends = {_hashable(state, "A terminal state") for state in terminal}
    if isinstance(terminal, Hashable):  # a tuple may be one state or several
        ends.add(terminal)
    return lambda state: () if state in ends else offered(state)


class _Column:
    """Values gathered in a list, and packed in batches to save memory."""

    def __init__(self, code: str) -> None:
        self.code, self.pending, self.packed = code, list[Any](), bytearray()

    def pack(self, values: Iterable[Any] | None = None) -> None:
        layout = struct.Struct(f"{len(self.pending)}{self.code}")
        self.packed += layout.pack(*(self.pending if values is None else values))
        self.pending.clear()

    def array(self) -> NDArray[Any]:
        return np.frombuffer(self.packed, self.code)


class _Search:
    """A breadth-first search whose inner loop does as little as it can."""

    def __init__(self, seeds: list[Label], max_states: int, max_transitions: int) -> None:
        self.states, self.actions = seeds, numbering()
        self.max_states, self.max_transitions = max_states, max_transitions
        self.weights, self.successors, self.rewards = _Column("d"), _Column("I"), _Column("d")
        self.pair_actions, self.pair_starts = _Column("I"), _Column("I")
        self.first_pairs: list[int] = []
        self._watched, self._watched_from = -1, 0

    def run(self, actions: Actions, outcomes: OutcomesOf) -> None:
        states, first_pairs, max_states = self.states, self.first_pairs, self.max_states
        weights, rewards = self.weights.pending, self.rewards.pending
        successors = self.successors.pending
        pair_actions, pair_starts = self.pair_actions.pending, self.pair_starts.pending
        positions = {state: position for position, state in enumerate(states)}
        pairs, count, pause = 0, 0, min(_BATCH, self.max_transitions + 1)
        state = action = successor = None
        try:
            for state in states:
                first_pairs.append(pairs)
                offered = actions(state)
                for action in () if offered is None else offered:
                    pair_actions.append(action)
                    pair_starts.append(before := count)
                    pairs += 1
                    for weight, successor, reward in outcomes(state, action):
                        position = positions.get(successor)
                        if position is None:
                            position = 0  # an outcome that cannot happen is dropped later
                            if weight != 0:
                                position = positions[successor] = len(states)
                                states.append(successor)
                                if position >= max_states:
                                    raise self._endless_states()
                        weights.append(weight)
                        successors.append(position)
                        rewards.append(reward)
                        count += 1
                        if count == pause:
                            pause = self._pause(count, state)
                    if count == before:
                        raise ModelError(
                            f"Action {action!r} in state {state!r} has no outcomes. "
                            "Yield some, or leave it out of `actions(state)`."
                        )
        except ModelError:
            raise
        except Exception as error:
            begun = pairs > first_pairs[-1]
            call = f"outcomes({state!r}, {action!r})" if begun else f"actions({state!r})"
            ours = error.__traceback__ is not None and error.__traceback__.tb_next is None
            if not ours or not isinstance(error, TypeError | ValueError):
                error.add_note(f"This happened in or just after {call}.")
                raise
            _hashable(successor, f"A next state from {call}")
            wanted = "(probability, next_state, reward) for each outcome" if begun else "a list"
            raise ModelError(f"{call} must give {wanted}: {error}.") from None
        pair_starts.append(count)
        first_pairs.append(pairs)
        self._pack()

    def _endless_states(self) -> ModelError:
        latest = ", ".join(map(repr, self.states[-3:]))
        return ModelError(
            f"The model has more than {self.max_states:,} states; the latest found are {latest}. "
            "If some part of the state grows without end, cap or round it. "
            "If the model is really this large, raise `max_states`."
        )

    def _pause(self, count: int, state: Label) -> int:
        """Pack the batch and check the limits. Returns the count at which to pause next."""
        if self._watched != len(self.first_pairs):
            self._watched, self._watched_from = len(self.first_pairs), count
        if count - self._watched_from > (most := max(self.max_states, MAX_STATES)):
            raise ModelError(
                f"State {state!r} has more than {most:,} outcomes. If `actions` or `outcomes` "
                "never ends there, cut it off. If there are really so many, raise `max_states`."
            )
        if count > self.max_transitions:
            raise ModelError(
                f"The model has more than {self.max_transitions:,} transitions, after "
                f"{len(self.states):,} states. If some part of the state grows without end, cap "
                "or round it. If the model is really this large, raise `max_transitions`."
            )
        self._pack()
        return min(count + _BATCH, self.max_transitions + 1)

    def _pack(self) -> None:
        try:
            self.pair_actions.pack(map(self.actions.__getitem__, self.pair_actions.pending))
        except TypeError:
            for action in self.pair_actions.pending:
                _hashable(action, "An action")
            raise
        self.pair_starts.pack()
        self.successors.pack()
        for column, what in ((self.weights, "probability"), (self.rewards, "reward")):
            try:
                column.pack()
            except (struct.error, OverflowError, TypeError):
                raise self._not_a_number(column, what) from None

    def _not_a_number(self, column: _Column, what: str) -> ModelError:
        def packs(value: Any) -> bool:
            with suppress(struct.error, OverflowError, TypeError):
                return bool(struct.pack("d", value))
            return False

        k = next(k for k, value in enumerate(column.pending) if not packs(value))
        pair = np.searchsorted(self.pair_starts.array(), len(column.array()) + k, "right") - 1
        state = self.states[np.searchsorted(self.first_pairs, pair, "right") - 1]
        action = list(self.actions)[self.pair_actions.array()[pair]]
        return ModelError(
            f"The {what} from outcomes({state!r}, {action!r}) is {column.pending[k]!r}, which is "
            "not a number. Each outcome is (probability, next_state, reward), in that order."
        )

    def draft(self) -> Draft:
        owners = np.repeat(np.arange(len(self.states), dtype=np.uint32), np.diff(self.first_pairs))
        states, (owners, successors) = in_order(
            self.states, "state", owners, self.successors.array()
        )
        actions, (choices,) = in_order(list(self.actions), "action", self.pair_actions.array())
        rows = Rows(self.pair_starts.array(), successors, self.weights.array())
        if_empty = "To forbid the action, leave it out of `actions(state)`."
        rewards = self.rewards.array()
        return Draft(states, actions, owners, choices, rows, rewards, True, if_empty=if_empty)
