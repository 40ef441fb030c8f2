"""The decision process whose rows are computed when they are needed."""

import inspect
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import MAX_ENTRIES, Floats, Indices, Mask
from banach.kernels.computed import loops
from banach.kernels.computed.backups import Process, backups
from banach.kernels.runtime.jit import Function, inlined, specialised
from banach.kernels.runtime.sources import source_checksum
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.kernels.runtime.user_code import checked, unchecked
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft, assemble
from banach.models.build.boundary import Start, is_mapping, start_distribution
from banach.models.build.faults import Faults
from banach.models.computed.checking import (
    MOST_TABULATED,
    Interpreter,
    ModelStats,
    NotAsInPython,
    combined,
    survey_part,
)
from banach.models.computed.definition import Definition, among, compiling, define
from banach.models.computed.functions import fingerprint, rebuilt
from banach.models.computed.variables import Grid
from banach.models.dynamics import Dynamics
from banach.models.labels import Label, Labels
from banach.models.mdp import MDP, Outcomes
from banach.models.memory import require_memory
from banach.models.numbers import as_flag
from banach.models.pickling import by_value

Result = TypeVar("Result")

_BATCH = 1 << 28  # outcomes between chances for Ctrl-C
_CHECKED_AT_ONCE = 1 << 26  # outcomes; the rest of a larger model waits for its first use
_BLOCK = 1 << 20  # pairs held at once


class ComputedMDP(MDP):
    """An `MDP` that keeps a step function in place of its rows. Build one with `from_step`.

    Whatever needs the rows themselves, such as `transitions`, calls `store` first.
    """

    states: Grid
    definition: Definition
    given_start: Start
    cached: bool
    _kernels: dict[Any, Any]
    holds_rows = False

    def __init__(self, definition: Definition, start: Start, minimize: bool, cached: bool) -> None:
        start = dict(start.items()) if is_mapping(start) else start
        vars(self).update(
            states=definition.states,
            actions=definition.actions,
            minimize=as_flag(minimize, "minimize"),
            definition=definition,
            given_start=start.copy() if isinstance(start, list | np.ndarray) else start,
            cached=cached,
            _kernels={},
        )
        if not cached:
            definition.check_types(self._checked_functions)
        try:
            self._check_at_once()
        except NotAsInPython:
            if len(self.states) * self.width > MOST_TABULATED:
                raise
            vars(self).update(definition=replace(definition, table=self._python.table()))
            del vars(self)["_checked"], vars(self)["_checking"]
            self._check_at_once()
        except Exception:
            definition.check_types(self._checked_functions)
            raise
        if start is not None:
            _ = self.start_support

    def _check_at_once(self) -> None:
        if len(self.states) * self.width <= _CHECKED_AT_ONCE:
            _ = self.survey
        else:
            self.survey_of(0, max(1, _CHECKED_AT_ONCE // 16 // self.width))

    def __reduce__(self) -> Any:
        _sent[self._pickled] = self
        return _unpickled, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        return by_value((self.definition, self.given_start, self.minimize, self.cached))

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes, and a copy would have to be compiled again

    @property
    def width(self) -> int:
        """The most outcomes that one state has."""
        return self.definition.width

    def kernel(self, template: Function) -> Function:
        """One of `kernels.computed.loops`, compiled around this model."""
        if template not in self._kernels:
            _ = self.survey  # it has no checks of its own
            self._kernels[template] = specialised(template, self._sweeping, self._key)
        found: Function = self._kernels[template]
        return found

    @cached_property
    def _checked_functions(self) -> Any:
        with compiling("step"):  # a function with declared types is compiled now
            return rebuilt(self.definition.functions, checked)

    @cached_property
    def _checked(self) -> dict[str, Any]:
        """The parts of a `Process` that raises wherever it might part from Python."""
        return self.definition.process(inlined, self._checked_functions)._asdict()

    @cached_property
    def _checking(self) -> Callable[..., Any]:
        return specialised(loops.survey, self._checked, self._key, reorder=True)

    @cached_property
    def _python(self) -> Interpreter:
        return Interpreter(self.definition, specialised(loops.outcome_at, self._checked, self._key))

    @cached_property
    def _sweeping(self) -> dict[str, Any]:
        """The same parts without their checks, and the `Backups` made of them."""
        functions, names = self.definition.functions, dict(self._checked)
        fast = self.definition.process(inlined, rebuilt(functions, unchecked))
        for name in compress(("step", "weight", "allowed", "ended"), functions):
            names[name] = getattr(fast, name)
        return names | backups(Process(**names), inlined)._asdict()

    @property
    def _key(self) -> str | None:
        """Stands for the user's code and numbers, and for our own code that is put around them."""
        return self._fine_print if self.cached and self.definition.table is None else None

    @cached_property
    def _fine_print(self) -> str:
        ours = source_checksum(inspect.getfile(Definition))
        return fingerprint(*self.definition.contents, ours, finely=True)[:32]

    def over_states(
        self, task: Callable[..., Result], begin: int, end: int, *arguments: Any, width: int = 0
    ) -> Iterator[Result]:
        """`task(begin, end, *arguments)` on all threads, for parts of a range of states."""
        width = width or self.width
        for first in range(begin, end, size := max(1, _BATCH // width)):
            count = min(size, end - first)
            cuts = [first + cut for cut in even_cuts(count, count * width)]
            yield from in_parallel(task, cuts, *arguments)

    def survey_of(self, begin: int, end: int) -> ModelStats:
        """Check some of the states."""
        parts, python = [], self._python
        for part in self.over_states(survey_part, begin, end, self._checking, self.sign):
            if not isinstance(part, ModelStats):
                python.explain(part)
            parts.append(part)
        found = combined(parts)
        if self.definition.table is None:
            python.compare(begin, end, found)
        return found

    @cached_property
    def survey(self) -> ModelStats:
        """What a check of every outcome found. The first use runs it."""
        found = self.survey_of(0, len(self.states))
        if not found.pairs:
            raise ModelError("There is nothing to decide: no state has an action.")
        return found

    def allowed_in(self, begin: int, end: int) -> Mask:
        """Whether each action is allowed, with a row for each of these states."""
        marks = np.empty((end - begin, len(self.actions)), bool)
        cuts = even_cuts(len(marks), marks.size)
        in_parallel(self.kernel(loops.mark_allowed), cuts, begin, marks)
        return marks

    def blocks(self) -> Iterator[tuple[int, int]]:
        """Ranges of states, each small enough for a matrix of states x actions."""
        end, size = len(self.states), _BLOCK // len(self.actions) + 1
        return ((first, min(first + size, end)) for first in range(0, end, size))

    @cached_property
    def ended(self) -> Mask:
        """Which states are terminal."""
        ended = np.zeros(len(self.states), bool)
        for begin, end in self.blocks() if self.survey.terminal else ():
            ended[begin:end] = ~self.allowed_in(begin, end).any(axis=1)
        ended.flags.writeable = False
        return ended

    def actions_at(self, state: Label) -> list[Label]:
        """The actions allowed in a state. A terminal state has none."""
        position = self.states.index(state)
        marks = self.allowed_in(position, position + 1)[0]
        return list(self.actions.take(np.flatnonzero(marks)).tolist())

    @cached_property
    def start_support(self) -> tuple[Indices, Floats] | None:
        """The states that may come first, and their chances. None means the default."""
        start, states, faults = self.given_start, self.states, Faults()
        if start is None:
            return None
        listed: Labels = states
        if not isinstance(start, list | np.ndarray):  # read it among the states that it names
            named = {x: states.match(x) for x in (start if is_mapping(start) else [start])}
            for state in (state for state, place in named.items() if place is None):
                faults.add(f"Start state {state!r} is not in the model.{states.nearest(state)}")
            listed = Labels(named, "state")
        chances = start_distribution(listed, start, np.zeros(0, bool), faults)
        faults.refuse()
        possible = np.flatnonzero(chances)
        positions = possible if listed is states else np.array(list(named.values()))[possible]
        return positions.astype(np.uint32), chances[possible]

    @cached_property
    def start(self) -> Floats:
        """The probability of starting in each state."""
        if self.start_support is None:
            chances = start_distribution(self.states, None, self.ended, Faults())
        else:
            chances = np.zeros(len(self.states))
            np.add.at(chances, *self.start_support)
        chances.flags.writeable = False
        return chances

    @property
    def n_pairs(self) -> int:
        return self.survey.pairs

    @property
    def n_outcomes(self) -> int:
        return self.survey.outcomes

    @property
    def checksum(self) -> object:
        return self.definition.fingerprint

    @property
    def stored_bytes(self) -> int:
        """The most memory that `store` needs."""
        return 56 * self.survey.outcomes + 64 * self.survey.pairs + 48 * len(self.states)

    def store(self) -> MDP:
        """The same model with its rows in memory. Raises a `ModelError` if they do not fit."""
        return self._stored

    @cached_property
    def _stored(self) -> MDP:
        _, pairs, outcomes, *_ = self.survey
        task = f"Storing this model's {outcomes:,} transitions"
        advice = "`solve`, `evaluate`, `certify` and `simulate` work without storing them."
        if outcomes > MAX_ENTRIES:
            raise ModelError(f"{task} passes the limit of {MAX_ENTRIES:,}. {advice}")
        require_memory(self.stored_bytes, task, advice)
        states, actions = np.empty((2, pairs), np.uint32)
        filled = 0
        for begin, end in self.blocks():
            owners, taken = np.nonzero(self.allowed_in(begin, end))
            span = slice(filled, filled := filled + len(owners))
            states[span], actions[span] = begin + owners, taken
        return self.with_pairs(states, actions)

    def rows_of(self, states: Indices, actions: Indices) -> tuple[Rows, Floats]:
        """The outcomes of some pairs, given by position, and the reward of each."""
        room = min(len(states) * self.definition.n_events, self.survey.outcomes)
        starts, columns = np.zeros(len(states) + 1, np.uint32), np.empty(room, np.uint32)
        weights, rewards = np.empty(room), np.empty(room)
        self.kernel(loops.fill_rows)(states, actions, Rows(starts, columns, weights), rewards)
        return Rows(starts, columns[: starts[-1]], weights[: starts[-1]]), rewards[: starts[-1]]

    def with_pairs(self, states: Indices, actions: Indices) -> MDP:
        """The stored model that has only these pairs, given by position."""
        rows, rewards = self.rows_of(states, actions)
        draft = Draft(self.states, self.actions, states, actions.copy(), rows, rewards, True)
        start = None if self.given_start is None else self.start.copy()
        return assemble(draft, start=start, minimize=self.minimize, terminal=self.ended)

    @property
    def dynamics(self) -> Dynamics:
        """As in `MDP`. It calls `store`."""
        return self.store().dynamics

    @property
    def pair_actions(self) -> Indices:
        """As in `MDP`. It calls `store`."""
        return self.store().pair_actions

    @property
    def outcomes(self) -> Outcomes | None:
        """As in `MDP`. It calls `store`."""
        return self.store().outcomes

    def restated(self, start: Start, minimize: bool | None, terminal: Any) -> "ComputedMDP":
        """With another start, the other sense, or more terminal states."""
        definition = self.definition
        if terminal is not None:
            more = rebuilt(among(self.states, terminal, definition.terminal))
            definition = replace(definition, terminal=more, table=None)
        start = self.given_start if start is None else start
        minimize = self.minimize if minimize is None else minimize
        return ComputedMDP(definition, start, minimize, self.cached)

    def __repr__(self) -> str:
        return (
            f"ComputedMDP({len(self.states):,} states, {len(self.actions):,} actions, "
            f"{self.definition.n_events:,} events, {self.sense})"
        )


_sent: WeakValueDictionary[bytes, ComputedMDP] = WeakValueDictionary()


def _unpickled(data: bytes) -> ComputedMDP:
    """A pool sends the model with every task and result, and each copy would be compiled anew."""
    return _sent.get(data) or _received(data)


@lru_cache(maxsize=2)  # a worker holds nothing else between tasks
def _received(data: bytes) -> ComputedMDP:
    model = ComputedMDP(*pickle.loads(data))
    vars(model)["_pickled"] = data  # so that its sender knows it again
    return model


def from_step(
    variables: Mapping[str, int | range] | int | range,
    actions: int | Iterable[Any] | Mapping[Label, Any],
    step: Callable[..., tuple[Any, float]],
    events: int | Iterable[Any] | Mapping[Any, float] | None = None,
    *,
    probability: Callable[[Any, Any, Any], float] | None = None,
    allowed: Callable[[Any, Any], bool] | None = None,
    terminal: Callable[[Any], bool] | Iterable[Label] | Label | None = None,
    start: Start = None,
    minimize: bool = False,
    cache: bool = False,
) -> ComputedMDP:
    """A model that stores no transitions. Numba compiles its functions into each sweep.

    The functions may use numbers, tuples, NumPy arrays and other plain functions. They see the
    variables around them as those are now.

    Args:
        variables: Each state variable's name and range. A state is a tuple of them, in this
            order. With a range alone, states are integers.
        actions: A count; numbers, or tuples of numbers; or a mapping from names to those.
        step: `step(state, action, event)` returns `(next_state, reward)`. With no events, it is
            `step(state, action)`.
        events: A mapping from each random event, a number or a tuple, to its probability. Or a
            count or list of events, which are equally likely unless `probability` is given.
        probability: `probability(state, action, event)`. Where it is 0, `step` is not called.
        allowed: `allowed(state, action)`. A state that allows none is terminal.
        terminal: States, or a predicate.
        start: A state, or a mapping from states to probabilities.
        minimize: Whether `step` returns costs.
        cache: Keep the compiled code on disk, for later runs with the same code and numbers.

    Raises:
        ModelError: A function cannot be compiled, raises, leads out of range, or has probabilities
            that do not sum to 1; or in a large model, compiled arithmetic would not be Python's.
            A very large model is checked in full when it is first used.
    """
    definition = define(Grid(variables), actions, step, events, probability, allowed, terminal)
    return ComputedMDP(definition, start, minimize, bool(cache))
