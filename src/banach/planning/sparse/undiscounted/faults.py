"""Models whose total reward has no meaning."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import numpy as np

from banach.kernels.arrays import Indices

_MOST_STEPS = 8


class Fault(Enum):
    LEVEL = auto()
    PROFITABLE = auto()
    BOTH_INFINITIES = auto()


class NoTotal(Exception):
    """Carries pairs, which the caller puts into the user's names."""

    def __init__(self, fault: Fault, loops: list[Indices], gamble: int = 0) -> None:
        self.fault, self.loops, self.gamble = fault, loops, gamble

    def explain(self, name_steps: Callable[[Indices], list[tuple[Any, Any]]]) -> str:
        def show(pairs: Indices) -> str:
            steps = [f"{a!r} in {s!r}" for s, a in name_steps(pairs[:_MOST_STEPS])]
            rest = len(pairs) - len(steps)
            return ", ".join(steps) + (f" and {rest:,} more steps" if rest else "")

        loops = [f"({show(loop)})" for loop in self.loops]
        advice = "Use a discount, a finite horizon or the average reward"
        if self.fault == Fault.LEVEL:
            return (
                f"The total has no limit: the loop {loops[0]} has gains and losses that cancel "
                f"to within rounding. {advice}, or make the loop cost something."
            )
        if self.fault == Fault.PROFITABLE:
            return (
                f"No policy that ends is best: the loop {loops[0]} makes a profit, and can be "
                f"repeated any number of times before leaving. {advice}, or allow never ending."
            )
        where = f" The loops are {' and '.join(loops)}." if loops else ""
        return (
            f"The total is undefined: taking {show(np.array([self.gamble], np.uint32))} may lead "
            f"to endless gain or to endless loss.{where} {advice}."
        )
