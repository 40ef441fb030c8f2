"""Models from Python functions, explored outward from the start."""

import struct
from bisect import bisect
from collections.abc import Callable, Iterable
from contextlib import suppress
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import MAX_ENTRIES, Indices
from banach.kernels.distributions import ROUNDED_ZERO
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft, assemble
from banach.models.build.boundary import (
    Start,
    Terminal,
    has_flags,
    is_mapping,
    is_predicate,
    is_stray_flag,
)
from banach.models.build.matrices import floats
from banach.models.build.near_duplicates import check_actions, check_states
from banach.models.labels import Label, in_order, numbering
from banach.models.mdp import MDP

MAX_STATES = 2_000_000
MAX_TRANSITIONS = 100_000_000

Actions: TypeAlias = Callable[[Any], Iterable[Label] | None]
OutcomesOf: TypeAlias = Callable[[Any, Any], Iterable[tuple[float, Label, float]]]
_Ends: TypeAlias = Callable[[Label], bool] | dict[Label, None]
"""A predicate, or the terminal states in the order given."""

_BATCH = 256  # Python keeps the integers up to here ready, so counting allocates nothing
_PACKERS = [struct.Struct(f"{_BATCH}{code}").pack for code in "dId"]
_NOT_PACKED = (struct.error, OverflowError, TypeError)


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
    if not chances:
        raise ModelError("The start is empty. Give a state, or a mapping to probabilities.")
    search = _Exploration(
        list(chances), int(min(max_states, MAX_ENTRIES)), int(min(max_transitions, MAX_ENTRIES))
    )
    ends = _ends(terminal)
    draft, positions = search.draft(search.run(_allowed(actions, ends), outcomes))
    check_states(draft.states)
    check_actions(draft.actions, draft.pair_states, draft.pair_actions)
    if isinstance(ends, dict):
        _check_reached(draft, ends)
    seeds = floats(list(chances.values()), "start probabilities")
    start = np.zeros(len(positions))
    start[positions[: len(seeds)]] = seeds
    ended = np.bincount(draft.pair_states, minlength=len(draft.states)) == 0
    return assemble(draft, start=start, minimize=minimize, terminal=ended, keep_action_order=True)


def _hashable(label: Label, what: str) -> Label:
    try:
        hash(label)
    except TypeError:
        raise ModelError(
            f"{what} is {label!r}, which is not hashable. "
            "Use a number, a string, a tuple or a frozen dataclass."
        ) from None
    return label


def _ends(terminal: Terminal) -> _Ends:
    if is_predicate(terminal):
        return terminal
    if has_flags(terminal):
        terminal = [state for state, flag in terminal.items() if flag]
    ends = []
    if isinstance(terminal, Iterable) and not isinstance(terminal, str):
        ends = [_hashable(state, "A terminal state") for state in terminal]
    elif terminal is not None:
        ends = [_hashable(terminal, "The terminal state")]
    if ends and isinstance(terminal, tuple | frozenset):  # it may be one state, or several
        ends.insert(0, terminal)
    return dict.fromkeys(ends)


def _allowed(actions: Any, ends: _Ends) -> Actions:
    if isinstance(actions, Iterable):
        everywhere = list(actions)
        return _allowed(lambda _: everywhere, ends)
    if not callable(actions):
        raise ModelError("`actions` must be a function of the state, or a list of actions.")
    offered: Actions = actions
    if callable(ends):
        return lambda state: () if ends(state) else offered(state)
    return (lambda state: () if state in ends else offered(state)) if ends else offered


def _check_reached(draft: Draft, ends: dict[Label, None]) -> None:
    """A terminal state may well be out of reach, but not every one, nor one that is misspelt."""
    if any(is_stray_flag(draft.states, state) for state in ends):
        raise ModelError(
            "`terminal` cannot be a mask here, since the states have no order until they are "
            "found. Give the terminal states, or a predicate."
        )
    missed = [state for state in ends if state not in draft.states]
    if len(missed) < len(ends):
        missed = [state for state in missed if isinstance(state, str)]
        spellings = {str(x).casefold() for x in draft.states if x not in ends} if missed else ()
        missed = [state for state in missed if state.casefold() in spellings]
    if missed:
        draft.faults.add(
            f"Terminal state {missed[0]!r} is never reached.{draft.states.nearest(missed[0])} "
            "If that is as it should be, give `terminal` as a predicate."
        )


class _Exploration:
    """A breadth-first search whose inner loop does as little as it can.

    Outcomes are written into short lists, which are packed into bytes whenever they fill.
    """

    def __init__(self, seeds: list[Label], max_states: int, max_transitions: int) -> None:
        self.states, self.actions = seeds, numbering()
        self.max_states, self.max_transitions = max_states, max_transitions
        self.batch: list[list[Any]] = [[0] * _BATCH for _ in _PACKERS]
        self.packed = [bytearray() for _ in _PACKERS]
        self.first_pairs: list[int] = []
        self.pair_actions: list[int] = []
        self.pair_starts: list[int] = []
        """Where in its batch each pair begins."""
        self.batch_pairs = [0]
        """How many pairs had begun before each batch."""

    def run(self, actions: Actions, outcomes: OutcomesOf) -> int:
        """Explore, and return the number of outcomes."""
        states, first_pairs, max_states = self.states, self.first_pairs, self.max_states
        pair_actions, pair_starts, codes = self.pair_actions, self.pair_starts, self.actions
        weights, successors, rewards = self.batch
        positions = {state: position for position, state in enumerate(states)}
        k, state, action, successor = 0, None, None, None
        try:
            for state in states:
                first_pairs.append(len(pair_starts))
                offered = actions(state)
                for action in () if offered is None else offered:
                    pair_actions.append(codes[action])
                    pair_starts.append(before := k)
                    for weights[k], successor, rewards[k] in outcomes(state, action):
                        position = positions.get(successor)
                        if position is None:
                            position = 0  # an outcome that cannot happen is dropped later
                            if not ROUNDED_ZERO <= weights[k] <= 0:
                                position = positions[successor] = len(states)
                                states.append(successor)
                                if position >= max_states:
                                    raise self._endless_states()
                        successors[k] = position
                        k += 1
                        if k == _BATCH:
                            self._pack(k)
                            k = 0
                    if k == before and self.batch_pairs[-1] != len(pair_starts):
                        raise ModelError(
                            f"Action {action!r} in state {state!r} has no outcomes. "
                            "Yield some, or leave it out of `actions(state)`."
                        )
        except ModelError:
            raise
        except Exception as error:
            begun = len(pair_starts) > first_pairs[-1]
            call = f"outcomes({state!r}, {action!r})" if begun else f"actions({state!r})"
            ours = error.__traceback__ is not None and error.__traceback__.tb_next is None
            if not ours or not isinstance(error, TypeError | ValueError):
                error.add_note(f"This happened in or just after {call}.")
                raise
            self._pack(k)  # which names a probability that is no number
            _hashable(action, f"An action in state {state!r}")
            _hashable(successor, f"A next state from {call}")
            wanted = "(probability, next_state, reward) for each outcome" if begun else "a list"
            raise ModelError(f"{call} must give {wanted}: {error}.") from None
        return self._pack(k)

    def _endless_states(self) -> ModelError:
        check_states(self.states)
        latest = ", ".join(map(repr, self.states[-3:]))
        return ModelError(
            f"The model has more than {self.max_states:,} states; the latest found are {latest}. "
            "If some part of the state grows without end, cap or round it. "
            "If the model is really this large, raise `max_states`."
        )

    def _pack(self, filled: int) -> int:
        """Store the batch and check the limits. Returns the number of outcomes so far."""
        try:
            for packed, pack, values in zip(self.packed, _PACKERS, self.batch, strict=True):
                packed += pack(*values)
        except _NOT_PACKED:
            raise self._not_a_number() from None
        full, most = len(self.batch_pairs) - 1, max(self.max_states, MAX_STATES)
        count, long_ago = full * _BATCH + filled, full - most // _BATCH - 1
        if long_ago >= 0 and self.batch_pairs[long_ago] > self.first_pairs[-1]:
            raise ModelError(
                f"State {self.states[len(self.first_pairs) - 1]!r} has more than {most:,} "
                "outcomes. If `actions` or `outcomes` never ends there, cut it off. "
                "If there are really so many, raise `max_states`."
            )
        if count > self.max_transitions:
            raise ModelError(
                f"The model has more than {self.max_transitions:,} transitions, after "
                f"{len(self.states):,} states. If some part of the state grows without end, cap "
                "or round it. If the model is really this large, raise `max_transitions`."
            )
        self.batch_pairs.append(len(self.pair_starts))
        return count

    def _not_a_number(self) -> ModelError:
        def fails(value: Any) -> bool:
            with suppress(*_NOT_PACKED):
                return not struct.pack("d", value)
            return True

        k, what, value = next(
            (k, what, values[k])
            for k in range(_BATCH)
            for what, values in (("probability", self.batch[0]), ("reward", self.batch[2]))
            if fails(values[k])
        )
        pair = bisect(self.pair_starts, k, self.batch_pairs[-1]) - 1
        state = self.states[bisect(self.first_pairs, pair) - 1]
        action = list(self.actions)[self.pair_actions[pair]]
        return ModelError(
            f"The {what} from outcomes({state!r}, {action!r}) is {value!r}, which is not a "
            "number. Each outcome is (probability, next_state, reward), in that order."
        )

    def draft(self, count: int) -> tuple[Draft, Indices]:
        """What was found, and each state's position in it by the order of discovery."""
        weights, successors, rewards = (
            np.frombuffer(packed, code, count)
            for packed, code in zip(self.packed, "dId", strict=True)
        )
        bases = np.arange(len(self.batch_pairs) - 1, dtype=np.uint32) * _BATCH
        starts = np.repeat(bases, np.diff(self.batch_pairs)) + _indices(self.pair_starts)
        choices = np.diff(_indices([*self.first_pairs, len(starts)]))
        found = np.arange(len(self.states), dtype=np.uint32)
        states, (found, successors) = in_order(self.states, "state", found, successors)
        actions, (taken,) = in_order(list(self.actions), "action", _indices(self.pair_actions))
        rows = Rows(np.append(starts, np.uint32(count)), successors, weights)
        draft = Draft(states, actions, np.repeat(found, choices), taken, rows, rewards, True)
        draft.if_empty = "To forbid the action, leave it out of `actions(state)`."
        return draft, found


def _indices(values: list[int]) -> Indices:
    return np.fromiter(values, np.uint32, len(values))
