"""What the user gave to `from_step`, and the compiled process that it describes."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.kernels.computed.backups import Jit, Process
from banach.kernels.distributions import ROUNDED_ZERO, SUM_TOLERANCE
from banach.kernels.runtime import user_code
from banach.models.build.boundary import terminal_positions
from banach.models.build.faults import Faults
from banach.models.computed.functions import draws_at_random, fingerprint, rebuilt
from banach.models.computed.variables import Grid, written
from banach.models.labels import Labels, named

MOST_CHOICES = 10_000_000
"""Of actions, and of events."""

Function = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Definition:
    """The functions are frozen copies of the user's own."""

    states: Grid
    actions: Labels
    action_values: Sequence[Any]
    """What the functions are given for each action."""
    events: Sequence[Any] | None
    chances: tuple[float, ...] | None
    """Each event's probability, unless there is a function for it."""
    step: Function
    probability: Function | None
    allowed: Function | None
    terminal: Function | None
    table: Floats | None = None
    """Every outcome as Python computed it, where the compiled functions would give others."""

    @property
    def n_events(self) -> int:
        return 1 if self.events is None else len(self.events)

    @property
    def width(self) -> int:
        """The most outcomes that one state has."""
        return len(self.actions) * self.n_events

    @property
    def functions(self) -> tuple[Any, ...]:
        return self.step, self.probability, self.allowed, self.terminal

    @property
    def contents(self) -> tuple[Any, ...]:
        """All that decides the outcomes."""
        choices = self.action_values, self.events, self.chances
        return self.states.scalar, self.states.ranges, choices, self.functions

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(*self.contents)

    def process(self, jit: Jit, compiled: tuple[Any, ...] | None = None) -> Process:
        """The model for one compiler. It uses `compiled` in place of `functions`, if given."""
        counts = len(self.states), len(self.actions), self.n_events, self.probability is None
        if self.table is not None:
            return Process(*counts, *map(jit, _looking_up(self.table, self.n_events)))
        step, probability, allowed, terminal = compiled or rebuilt(self.functions, jit)
        names = {"step": step, "probability": probability, "allowed": allowed, "ended": terminal}
        action, event = _spelt(self.action_values, "a", names), ""
        if self.events is not None:
            event = _spelt(self.events, "e", names)
        names["chances"] = np.array(self.chances or ())
        weight = "chances[np.uint64(e)]"
        if probability:
            weight = f"np.float64(probability(s, {action}, {event}))"
        parts = (
            written("s", "bool(ended(s))" if terminal else "False", **names),
            written("s, a", f"bool(allowed(s, {action}))" if allowed else "True", **names),
            written("s, a, e", weight, **names),
            written("s, a, e", f"step(s, {action}, {event})", **names),
        )
        return Process(*counts, *map(jit, self.states.coding() + parts))

    def check_types(self, compiled: tuple[Any, ...]) -> None:
        """Compile each function alone, so that a failure can be laid at its door."""
        given = self.states[0], self.action_values[0], *(self.events or [])[:1]
        names, counts = ("step", "probability", "allowed", "terminal"), (3, 3, 2, 1)
        for name, function, count in zip(names, compiled, counts, strict=True):
            with compiling(name):
                result = user_code.result_type(function, *given[:count])
            if result is None:
                continue
            if name == "step":
                self._check_step(result)
            elif not isinstance(result, user_code.NUMBER):
                wanted = "a number" if name == "probability" else "True or False"
                raise ModelError(f"`{name}` must always return {wanted}, but returns {result}.")

    def _check_step(self, result: Any) -> None:
        is_pair = isinstance(result, user_code.TUPLE) and len(result) == 2
        if not (is_pair and isinstance(result[1], user_code.NUMBER)):
            raise ModelError(
                f"`step` must always return (next state, reward), but returns {result}."
            )
        names, parts = list(self.states.variables), [result[0]] if self.states.scalar else result[0]
        if not isinstance(parts, list | user_code.TUPLE) or len(parts) != len(names):
            raise ModelError(
                f"The next state from `step` must be a tuple ({', '.join(names)},), not {parts}."
            )
        for name, part in zip(names, parts, strict=True):
            if not isinstance(part, user_code.INTEGER):
                raise ModelError(
                    f"`step` returns {part} for variable {name!r}, which must be an integer. "
                    "Divide with //, or round with int()."
                )


@contextmanager
def compiling(name: str) -> Iterator[None]:
    """Explains a failure to compile one of the user's functions."""
    try:
        yield
    except user_code.COMPILE_ERRORS as error:
        raise ModelError(
            f"Numba cannot compile `{name}`: {user_code.gist(error)}\n"
            "Use numbers, tuples, NumPy arrays and other plain functions. For a small model, "
            "banach.from_function takes any Python."
        ) from error


def _looking_up(table: Floats, n_events: int) -> list[Function]:
    """The functions of a `Process` whose states are positions, and whose outcomes are listed."""
    rows = table.reshape(len(table), -1, n_events, 3)
    names = {"rows": rows, "marks": rows[..., 1].any(axis=2)}
    return [
        written("position", "np.int64(position)"),
        written("s", "np.uint64(s)"),
        written("s", "True"),
        written("s", "False"),
        written("s, a", "marks[s, a]", **names),
        written("s, a, e", "rows[s, a, e, 1]", **names),
        written("s, a, e", "(np.int64(rows[s, a, e, 0]), rows[s, a, e, 2])", **names),
    ]


def _spelt(values: Sequence[Any], position: str, names: dict[str, Any]) -> str:
    """An expression for the value at a position. Adds the tables that it reads to `names`."""

    def column(numbers: Sequence[Any], table: str) -> str:
        array = np.array(numbers)
        if array.dtype.kind == "i":
            first, gap = int(array[0]), int(array[1] - array[0]) if len(array) > 1 else 0
            if (np.diff(array) == gap).all():
                return f"({first} + {gap} * {position})"
        names[table] = array
        return f"{table}[np.uint64({position})]"

    if not isinstance(values[0], tuple):
        return column(values, f"{position}_values")
    columns = zip(*values, strict=True)
    return f"({', '.join(column(x, f'{position}_values{k}') for k, x in enumerate(columns))},)"


def _numbers(given: Any, kind: str) -> list[Any]:
    """Plain numbers or tuples of them, all of one type, from a count or a list."""
    if isinstance(given, int | np.integer) and not isinstance(given, bool):
        given = range(given)
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ModelError(f"The {kind}s must be a count, a list or a mapping, not {given!r}.")
    if isinstance(given, range) and given[MOST_CHOICES:]:
        raise ModelError(f"A model can have at most {MOST_CHOICES:,} {kind}s.")
    values = list(given)
    if not values:
        raise ModelError(f"There must be at least one {kind}.")
    rows = [tuple(x) if isinstance(x, tuple | list | np.ndarray) else (x,) for x in values]
    for value, row in zip(values, rows, strict=True):
        plain = all(isinstance(x, Real | np.bool_) and abs(float(x)) < 2**63 for x in row)
        if not (plain and row and len(row) == len(rows[0])):
            hint = " To name actions, give a mapping such as {'wait': 0, 'sell': 1}."
            raise ModelError(
                f"The {kind}s must be numbers, or tuples of numbers of one length, and one is "
                f"{value!r}.{hint if kind == 'action' else ''}"
            )
    columns = [np.array(column).tolist() for column in zip(*rows, strict=True)]
    nested = isinstance(values[0], tuple | list | np.ndarray)
    return list(zip(*columns, strict=True)) if nested else columns[0]


def _fixed_chances(events: Mapping[Any, Any]) -> tuple[list[Any], tuple[float, ...]]:
    for event, chance in events.items():
        if not isinstance(chance, Real) or not ROUNDED_ZERO <= float(chance) < math.inf:
            raise ModelError(f"Event {event!r} has probability {chance}. Give one from 0 to 1.")
    possible = {event: float(chance) for event, chance in events.items() if chance > 0}
    if not abs((total := math.fsum(possible.values())) - 1) <= SUM_TOLERANCE:
        raise ModelError(f"The probabilities of the events sum to {total:.9g}, not 1.")
    return _numbers(possible, "event"), tuple(chance / total for chance in possible.values())


def _frozen(name: str, function: Any, parameters: str) -> Any:
    if function is None and name != "step":
        return None
    plain = user_code.python_function(function)
    if not inspect.isfunction(plain):
        raise ModelError(f"`{name}` must be a plain function of ({parameters}), not {function!r}.")
    try:
        inspect.signature(plain).bind(*parameters.split(","))
    except TypeError:
        raise ModelError(
            f"`{name}` must take ({parameters}), but takes {inspect.signature(plain)}."
        ) from None
    if plain.__code__.co_kwonlyargcount:
        raise ModelError(f"Numba cannot compile keyword-only parameters. Drop the * from `{name}`.")
    if draws_at_random(plain):
        raise ModelError(
            f"`{name}` draws random numbers. List the random events in `events`, and let each "
            "decide what happens."
        )
    return rebuilt(function)


def among(states: Grid, listed: Any, also: Function | None = None) -> Function:
    """A test for these terminal states, or for those that `also` accepts."""
    found = terminal_positions(states, listed, faults := Faults())
    faults.refuse()
    table, encode = np.append(np.sort(found), len(states)).astype(np.uint64), states.coding()[1]
    other = also or written("state", "False")

    def terminal(state: Any) -> bool:
        position, low, high = encode(state), 0, len(table) - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if table[middle] < position else (low, middle)
        return bool(table[low] == position or other(state))

    return terminal


def define(
    states: Grid,
    actions: Any,
    step: Any,
    events: Any,
    probability: Any,
    allowed: Any,
    terminal: Any,
) -> Definition:
    """Check all that can be checked without running the functions."""
    has_names = isinstance(actions, Mapping)
    values = _numbers(actions.values() if has_names else actions, "action")
    labels = named(actions.keys() if has_names else values, None, "action")

    chances: tuple[float, ...] | None = None
    if probability is not None and (events is None or hasattr(events, "items")):
        raise ModelError("With a `probability` function, `events` must be a count or a list.")
    if events is None:
        chances = (1.0,)
    elif hasattr(events, "items"):
        events, chances = _fixed_chances(dict(events.items()))
    else:
        events = _numbers(events, "event")
        chances = None if probability else (1 / len(events),) * len(events)

    if terminal is not None and not callable(terminal):
        terminal = among(states, terminal)
    full = "state, action" if events is None else "state, action, event"
    functions = (
        _frozen("step", step, full),
        _frozen("probability", probability, full),
        _frozen("allowed", allowed, "state, action"),
        _frozen("terminal", terminal, "state"),
    )
    return Definition(states, labels, values, events, chances, *functions)
