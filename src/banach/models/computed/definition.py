"""What the user gave to `from_step`, and the compiled process that it describes."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from banach.errors import ModelError
from banach.kernels.computed.backups import Jit, Process
from banach.kernels.distributions import SUM_TOLERANCE
from banach.kernels.runtime.jit import inlined
from banach.kernels.runtime.strict import StrictCompiler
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

    @property
    def n_events(self) -> int:
        return 1 if self.events is None else len(self.events)

    @cached_property
    def fingerprint(self) -> str:
        choices = self.action_values, self.events, self.chances
        functions = self.step, self.probability, self.allowed, self.terminal
        return fingerprint(self.states.scalar, self.states.ranges, choices, functions)

    def process(self, jit: Jit, own: Callable[[Function], Any] | None = None) -> Process:
        """The model for one compiler. `own` compiles the user's functions, if `jit` should not."""
        given = self.step, self.probability, self.allowed, self.terminal
        step, probability, allowed, terminal = rebuilt(given, own or jit)
        names = {"step": step, "probability": probability, "allowed": allowed, "ended": terminal}
        action, event = _spelt(self.action_values, "a", names), ""
        if self.events is not None:
            event = _spelt(self.events, "e", names)
        names["chances"] = np.array(self.chances or ())
        weight = "chances[np.uint64(e)]"
        if probability:
            weight = f"np.float64(probability(s, {action}, {event}))"
        decode, encode, inside = map(jit, self.states.coding())
        return Process(
            len(self.states),
            len(self.actions),
            self.n_events,
            probability is None,
            decode,
            encode,
            inside,
            jit(written("s", "bool(ended(s))" if terminal else "False", **names)),
            jit(written("s, a", f"bool(allowed(s, {action}))" if allowed else "True", **names)),
            jit(written("s, a, e", weight, **names)),
            jit(written("s, a, e", f"step(s, {action}, {event})", **names)),
        )

    def check_types(self, compiled: Callable[[Function], Any]) -> None:
        """Compile each function alone, so that a failure can be laid at its door."""
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return
        typeof: Any = numba.typeof
        state, action = typeof(self.states[0]), typeof(self.action_values[0])
        full = (state, action) if self.events is None else (state, action, typeof(self.events[0]))
        for name, kinds in (
            ("terminal", full[:1]),
            ("allowed", full[:2]),
            ("probability", full),
            ("step", full),
        ):
            if (function := getattr(self, name)) is None:
                continue
            result = _result_type(name, rebuilt(function, compiled), kinds)
            if name == "step":
                self._check_step(result)
            elif not _is_number(result):
                wanted = "a number" if name == "probability" else "True or False"
                raise ModelError(f"`{name}` must always return {wanted}, but returns {result}.")

    def _check_step(self, result: Any) -> None:
        if not (_is_tuple(result) and len(result) == 2 and _is_number(result[1])):
            raise ModelError(
                f"`step` must always return (next state, reward), but returns {result}."
            )
        names, parts = list(self.states.variables), [result[0]] if self.states.scalar else result[0]
        if not (self.states.scalar or _is_tuple(parts)) or len(parts) != len(names):
            raise ModelError(
                f"The next state from `step` must be a tuple ({', '.join(names)},), not {parts}."
            )
        for name, part in zip(names, parts, strict=True):
            if not isinstance(part, types.Integer | types.Boolean):
                raise ModelError(
                    f"`step` returns {part} for variable {name!r}, which must be an integer. "
                    "Divide with //, or round with int()."
                )


def checked(function: Function) -> Any:
    """Compiles a user's function for the CPU. A bad index, for one, raises."""
    checks = {"boundscheck": True, "error_model": "python", "pipeline_class": StrictCompiler}
    return inlined(function, False, _nrt=True, **checks)


def _is_tuple(kind: Any) -> bool:
    return isinstance(kind, types.BaseTuple)


def _is_number(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Float | types.Boolean)


def _result_type(name: str, function: Any, kinds: tuple[Any, ...]) -> Any:
    try:
        return function.get_call_template(kinds, {})[0].cases[-1].return_type
    except (NumbaError, UnsupportedBytecodeError, NotImplementedError, TypeError) as error:
        text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
        code = function.py_func.__code__
        file, line = code.co_filename, code.co_firstlineno
        if place := re.search(r'File "(.*)", line (\d+)', text):
            file, line = place.groups()
        reasons = [x for x in text.splitlines() if x.strip() and not x.startswith("Failed in ")]
        reason = " ".join(x.strip() for x in reasons[: 1 + reasons[0].endswith(":")])
        reason += (
            " " + reasons[1].strip()
            if "No implementation" in reason and ">>>" not in reason
            else ""
        )
        raise ModelError(
            f"Numba cannot compile `{name}` ({file}, line {line}): {reason}\n"
            "Use numbers, tuples, NumPy arrays and other plain functions. For a small model, "
            "banach.from_function takes any Python."
        ) from error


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


def _numbers(given: Iterable[Any], kind: str) -> list[Any]:
    """Plain numbers or tuples of them, all of one type."""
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
                f"{value!r}.{hint * (kind == 'action')}"
            )
    columns = [np.array(column).tolist() for column in zip(*rows, strict=True)]
    nested = isinstance(values[0], tuple | list | np.ndarray)
    return list(zip(*columns, strict=True)) if nested else columns[0]


def _listed(given: Any, kind: str) -> Iterable[Any]:
    if isinstance(given, int | np.integer) and not isinstance(given, bool):
        return range(given)
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ModelError(f"The {kind}s must be a count, a list or a mapping, not {given!r}.")
    return given


def _fixed_chances(events: Mapping[Any, Any]) -> tuple[list[Any], tuple[float, ...]]:
    for event, chance in events.items():
        if not isinstance(chance, Real) or not 0 <= float(chance) < math.inf:
            raise ModelError(f"Event {event!r} has probability {chance}. Give one from 0 to 1.")
    possible = {event: float(chance) for event, chance in events.items() if chance}
    if not abs((total := math.fsum(possible.values())) - 1) <= SUM_TOLERANCE:
        raise ModelError(f"The probabilities of the events sum to {total:.9g}, not 1.")
    return _numbers(possible, "event"), tuple(chance / total for chance in possible.values())


def _frozen(name: str, function: Any, parameters: str) -> Function | None:
    if function is None and name != "step":
        return None
    plain = getattr(function, "py_func", function)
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
    copy: Function = rebuilt(plain)
    return copy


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
    if isinstance(actions, Mapping):
        values = _numbers(actions.values(), "action")
        labels = named(actions.keys(), None, "action")
    else:
        values = _numbers(_listed(actions, "action"), "action")
        labels = named(values, None, "action")

    chances: tuple[float, ...] | None = None
    if probability is not None and (events is None or hasattr(events, "items")):
        raise ModelError("With a `probability` function, `events` must be a count or a list.")
    if events is None:
        chances = (1.0,)
    elif hasattr(events, "items"):
        events, chances = _fixed_chances(dict(events.items()))
    else:
        events = _numbers(_listed(events, "event"), "event")
        chances = None if probability else (1 / len(events),) * len(events)

    if terminal is not None and not callable(terminal):
        terminal = among(states, terminal)
    full = "state, action" if events is None else "state, action, event"
    return Definition(
        states,
        labels,
        values,
        events,
        chances,
        _frozen("step", step, full),  # type: ignore[arg-type]
        _frozen("probability", probability, full),
        _frozen("allowed", allowed, "state, action"),
        _frozen("terminal", terminal, "state"),
    )
