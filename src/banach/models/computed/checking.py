"""One compiled pass over every outcome finds faults, and what the drivers need to know.

Python has the last word on what the functions mean. It explains a fault, is compared with the
compiled code on a sample, and lists every outcome of a model where the two part.
"""

import math
import traceback
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice, product
from typing import Any, NamedTuple, NoReturn

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.kernels.bounds.rounding import LARGEST
from banach.kernels.distributions import ROUNDED_ZERO, SUM_TOLERANCE
from banach.kernels.runtime.arithmetic import WrongInNumPyToo, WrongInPythonToo
from banach.models.computed.definition import Definition
from banach.models.computed.functions import reads_integer_arrays, rebuilt

MOST_TABULATED = 1 << 22
"""Outcomes that Python may list, at a few microseconds each."""
_COMPARED_IN_FULL = 1 << 13  # outcomes
_SAMPLED = 64  # of a larger model: this many outcomes that can happen, and as many of any kind
_TRIED = 8  # outcomes, for each that can happen
# Libraries round exp and powers differently. Only a small model can be left to Python for that.
_TIGHT, _LOOSE = 1e-13, 1e-10


class ModelStats(NamedTuple):
    """Rewards are to be maximised."""

    terminal: int
    pairs: int
    outcomes: int
    least: float
    """Below 0 if any outcome has a negative reward, and else 0."""
    greatest: float
    """Above 0 if any outcome has a positive reward, and else 0."""
    best: float
    """No pair's expected reward is higher."""

    @property
    def one_sign(self) -> bool:
        return not self.least < 0 < self.greatest


class NotAsInPython(ModelError):
    """The functions are sound in Python, and only their compiled form is at fault."""


def combined(parts: Iterable[ModelStats]) -> ModelStats:
    terminal, pairs, outcomes, least, greatest, best = zip(*parts, strict=True)
    return ModelStats(
        sum(terminal), sum(pairs), sum(outcomes), min(least), max(greatest), max(best)
    )


def survey_part(begin: int, end: int, survey: Callable[..., Any], sign: float) -> ModelStats | int:
    """What was found, or else the first faulty state."""
    place = np.full(1, -1.0)
    try:
        sound, *found = survey(begin, end, sign, place)
    except Exception:
        if place[0] < 0:
            raise
        sound = False
    return ModelStats(*found) if sound else int(place[0])


class _NumPyWarnings:
    """Makes errors of them, but for the infinities of a function such as `np.log(0)`."""

    def write(self, warning: str) -> None:
        if any(word in warning for word in ("invalid", "scalar", "cast")):
            raise FloatingPointError(warning.removeprefix("Warning: ").strip())


class Interpreter:
    """Runs a model's functions in Python. An outcome's index is `action * n_events + event`."""

    def __init__(self, definition: Definition, outcome_at: Callable[[int, int, int], Any]) -> None:
        self._model, self._outcome_at = definition, outcome_at
        self._functions = rebuilt(definition.functions, lambda x: getattr(x, "declared", x))

    def table(self) -> Floats:
        """For each state and outcome: the next position, the probability and the reward."""
        table = np.zeros((len(self._model.states), self._model.width, 3))
        for position, rows in enumerate(table):
            for index, *outcome in self._outcomes(position):
                rows[index] = outcome
        return table

    def explain(self, position: int) -> NoReturn:
        """Raise for what the compiled pass met in this state."""
        self._outcomes(position)
        for index in range(self._model.width):
            self._compare(position, index, _TIGHT)
        raise self._parting(position, -1, "they give a faulty outcome")

    def compare(self, begin: int, end: int, stats: ModelStats) -> None:
        """Raise if Python gives other outcomes than the compiled code, in these sound states."""
        n_states, width = len(self._model.states), self._model.width
        if n_states * width <= _COMPARED_IN_FULL:
            for position, index in product(range(begin, end), range(width)):
                self._compare(position, index, _TIGHT)
            return
        count, rng = round(_SAMPLED * (end - begin) / n_states), np.random.default_rng(0)
        tried = rng.integers((begin, 0), (end, width), (_TRIED * count, 2)).tolist()
        possible = (x for x in tried[count:] if self._compiled(*x)[1])
        for position, index in chain(tried[:count], islice(possible, count)):
            self._compare(position, index, _LOOSE, (0, 1, max(stats.greatest, -stats.least)))

    def _compiled(self, position: int, index: int) -> Any:
        try:
            return self._outcome_at(position, *divmod(index, self._model.n_events))
        except Exception as error:
            refusal, model = self._parting(position, index, error), self._model
            if isinstance(error, WrongInPythonToo) or (
                isinstance(error, WrongInNumPyToo)
                and reads_integer_arrays(model.step, model.probability, model.allowed)
            ):
                raise ModelError(*refusal.args) from None
            raise refusal from None

    def _compare(
        self, position: int, index: int, tolerance: float, scales: Sequence[float] = (0, 0, 0)
    ) -> None:
        """The tolerance is relative to each number of an outcome, or to its scale if larger."""
        compiled = self._compiled(position, index)
        [(_, *python)] = self._outcomes(position, index) or [(index, -1, 0.0, 0.0)]
        for k in (0, 1, 2) if compiled[1] and python[1] else (1,):
            ours, theirs = compiled[k], python[k]
            if not abs(ours - theirs) <= (tolerance * max(abs(theirs), scales[k]) if k else 0):
                if k == 0:
                    states = self._model.states
                    ours, theirs = states[ours] if ours >= 0 else "out of range", states[theirs]
                part = ("next state", "probability", "reward")[k]
                cause = f"the {part} is {ours} where Python has {theirs}"
                raise self._parting(position, index, cause)

    def _parting(self, position: int, index: int, cause: object) -> NotAsInPython:
        return NotAsInPython(
            f"For {self._place(position, index)}, the compiled functions cannot be trusted: "
            f"{cause}. Compiled numbers keep one type, of at most 64 bits. Use floats for large "
            "numbers and negative powers, as in 2.0 ** n, start a list of floats with 0.0, and "
            "give arrays the type int64 or float64."
        )

    def _place(self, position: int, index: int, of_pair: bool = False) -> str:
        """An index below 0 stands for the state alone."""
        model = self._model
        place = f"state {model.states[position]!r}"
        if index >= 0:
            action, event = divmod(index, model.n_events)
            place = f"action {model.actions[action]!r} in {place}"
            if model.events is not None and not of_pair:
                place = f"event {model.events[event]!r} after {place}"
        return place

    def _outcomes(self, position: int, only: int | None = None) -> list[tuple[Any, ...]]:
        """A state's possible outcomes, checked: the index, and then as in `table`."""
        model, (*_, allowed, terminal) = self._model, self._functions
        state, n_events = model.states[position], model.n_events
        found: list[tuple[Any, ...]] = []
        index, of_pair = -1, True
        try:
            with np.errstate(all="log", under="ignore", call=_NumPyWarnings()):
                if terminal is not None and terminal(state):
                    return found
                for first in range(0, model.width, n_events) if only is None else [only]:
                    index, of_pair, total = first, True, 0.0
                    action = model.action_values[first // n_events]
                    if allowed is not None and not allowed(state, action):
                        continue
                    of_pair = False
                    for index in range(first, first + (n_events if only is None else 1)):
                        if outcome := self._outcome(state, action, index % n_events):
                            found.append((index, *outcome))
                            total += outcome[1]
                    of_pair = True
                    if only is None and not abs(total - 1) <= SUM_TOLERANCE:
                        raise _Fault(f"The probabilities of {{}} sum to {total:.9g}, not 1.")
        except _Fault as fault:
            place = self._place(position, index, of_pair)
            raise ModelError(str(fault).replace("{}", place, 1)) from None
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            file, line, name, _ = ([x for x in frames if x.filename != __file__] or frames)[-1]
            raise ModelError(
                f"For {self._place(position, index, of_pair)}, `{name}` ({file}, line {line}) "
                f"raised {type(error).__name__}: {error}"
            ) from None
        return found

    def _outcome(self, state: Any, action: Any, event: int) -> tuple[int, float, float] | None:
        model, (step, probability, *_) = self._model, self._functions
        given = (state, action) if model.events is None else (state, action, model.events[event])
        chance = model.chances[event] if model.chances else float(probability(*given))
        if not ROUNDED_ZERO <= chance < math.inf:
            raise _Fault(f"The probability of {{}} is {chance}.")
        if chance <= 0:
            return None
        successor, reward = step(*given)
        position = self._position(successor)
        if isinstance(reward, complex) or not abs(float(reward)) < LARGEST:
            raise _Fault(
                f"The reward of {{}} is {reward}. Give a finite number, below {LARGEST:.0e} in "
                "size. To rule an action out, use `allowed`."
            )
        return position, chance, float(reward)

    def _position(self, successor: Any) -> int:
        states, position = self._model.states, 0
        parts = [successor] if states.scalar else successor
        for (name, span), part in zip(states.variables.items(), parts, strict=True):
            if not (span.start <= part < span.stop and part == int(part)):
                shown = successor if states.scalar else tuple(np.array(parts).tolist())
                raise _Fault(
                    f"For {{}}, `step` leads to {shown}, but {name} runs from {span[0]} to "
                    f"{span[-1]}. Widen its range, clip it with min and max, or rule the action "
                    "out with `allowed`."
                )
            position = position * len(span) + int(part) - span.start
        return position


class _Fault(Exception):
    """A message in which {} stands for the state, action and event."""
