"""The CPU's own loops, run on a GPU with one state to a thread. Importing this needs numba-cuda."""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from banach.kernels.runtime.nvvm import SIMULATED, unfused

cuda: Any = import_module("numba.cuda")

GRID = (2, 2) if SIMULATED else (2048, 128)
"""Blocks, and threads in each. The simulator starts a real thread for every one."""

Maxima: TypeAlias = tuple[float, float, float, float]
Work: TypeAlias = Callable[[int, Any], Maxima]
"""From a state and a tuple of arguments, numbers of which the greatest over all states is kept."""


def spanning(loop: Callable[..., tuple[float, float]]) -> Work:
    def work(state: int, arguments: Any) -> Maxima:
        least, greatest = loop(state, state + 1, *arguments)
        return -least, greatest, -math.inf, -math.inf

    return work


def summarising(loop: Callable[..., Maxima]) -> Work:
    def work(state: int, arguments: Any) -> Maxima:
        least, greatest, error, relative = loop(state, state + 1, *arguments)
        return -least, greatest, error, relative

    return work


def surveying(loop: Callable[..., Any]) -> Work:
    def work(state: int, arguments: Any) -> Maxima:
        sound, _, _, _, least, greatest, best = loop(state, state + 1, *arguments)
        return -least, greatest, best, -math.inf if sound else float(state)

    return work


def over_states(work: Work) -> Callable[..., None]:
    """The plain function of a kernel, around a device function."""

    def kernel(n_states: int, arguments: Any, maxima: Any) -> None:
        first = second = third = fourth = -math.inf
        for state in range(cuda.grid(1), n_states, cuda.gridsize(1)):
            one, two, three, four = work(state, arguments)
            first, second = max(first, one), max(second, two)
            third, fourth = max(third, three), max(fourth, four)
        # Each of these only reads, unless its number is the greatest so far.
        cuda.atomic.max(maxima, 0, first)
        cuda.atomic.max(maxima, 1, second)
        cuda.atomic.max(maxima, 2, third)
        cuda.atomic.max(maxima, 3, fourth)

    return kernel


class Kernel:
    """Runs a device function on every state. Only the four maxima cross to the host."""

    def __init__(self, work: Work) -> None:
        options = {} if SIMULATED else {"lto": False}  # that would compile a second time, and fuse
        self._compiled = cuda.jit(over_states(work), **options)

    def __call__(self, n_states: int, *arguments: Any) -> list[float]:
        maxima = cuda.to_device(np.full(4, -np.inf))
        with unfused():
            self._compiled[GRID](n_states, arguments, maxima)
        found: list[float] = maxima.copy_to_host().tolist()
        return found
