"""One pass over every outcome: it finds faults, and what the drivers need to know."""

import math
import traceback
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from banach.errors import ModelError
from banach.kernels.bounds.rounding import LARGEST
from banach.kernels.distributions import SUM_TOLERANCE
from banach.models.computed.definition import Definition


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


def combined(parts: Iterable[ModelStats]) -> ModelStats:
    terminal, pairs, outcomes, least, greatest, best = zip(*parts, strict=True)
    return ModelStats(
        sum(terminal), sum(pairs), sum(outcomes), min(least), max(greatest), max(best)
    )


def survey_part(
    begin: int, end: int, kernel: Callable[..., Any], sign: float
) -> ModelStats | tuple[int, Exception | None]:
    """What was found; or the first faulty state, with the exception if there was one."""
    place = np.full(1, -1.0)
    try:
        sound, *found = kernel(begin, end, sign, place)
    except Exception as error:
        if place[0] < 0:
            raise
        return int(place[0]), error
    return ModelStats(*found) if sound else (int(place[0]), None)


def fault_at(definition: Definition, position: int, raised: Exception | None) -> ModelError:
    """Run one state again in Python, to say what is wrong with it."""
    state = definition.states[position]
    place = f"state {state!r}"
    try:
        if definition.terminal is not None:
            definition.terminal(state)
        for label, action in zip(definition.actions, definition.action_values, strict=True):
            place = pair = f"action {label!r} in state {state!r}"
            if definition.allowed is not None and not definition.allowed(state, action):
                continue
            chances = []
            for event in definition.events or [None]:
                given = (state, action) if event is None else (state, action, event)
                place = pair if event is None else f"event {event!r} after {pair}"
                chances.append(definition.probability(*given) if definition.probability else 1)
                if not 0 <= chances[-1] < math.inf:
                    return ModelError(f"The probability of {place} is {chances[-1]}.")
                if chances[-1] and (fault := _outcome_fault(definition, place, given)):
                    return ModelError(fault)
            total = math.fsum(chances)
            if definition.probability and not abs(total - 1) <= SUM_TOLERANCE:
                return ModelError(f"The probabilities of {pair} sum to {total:.9g}, not 1.")
    except Exception as error:
        file, line, name, _ = traceback.extract_tb(error.__traceback__)[-1]
        return ModelError(
            f"For {place}, `{name}` ({file}, line {line}) raised {type(error).__name__}: {error}"
        )
    cause = raised or "compiled integers have 64 bits, and wrap round"
    return ModelError(
        f"In state {state!r} a function fails when compiled, but not in Python: {cause}."
    )


def _outcome_fault(definition: Definition, place: str, given: tuple[Any, ...]) -> str | None:
    successor, reward = definition.step(*given)
    states = definition.states
    parts = [int(part) for part in ([successor] if states.scalar else successor)]
    for (name, span), part in zip(states.variables.items(), parts, strict=True):
        if part not in span:
            return (
                f"For {place}, `step` leads to {parts[0] if states.scalar else tuple(parts)}, but "
                f"{name} runs from {span[0]} to {span[-1]}. Widen its range, clip it with min and "
                "max, or rule the action out with `allowed`."
            )
    if not abs(reward) < LARGEST:
        return (
            f"The reward of {place} is {reward}. Give a finite number, below {LARGEST:.0e} in "
            "size. To rule an action out, use `allowed`."
        )
    return None
