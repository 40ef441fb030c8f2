"""Random numbers, constant-time draws from sparse rows, and walks that use them.

A random number is a pure function of a stream's key and a counter. So a run needs no state but its
step number, and gives the same result on any thread, whole or in parts.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import Floats, Indices, Integers
from banach.kernels.casts import at
from banach.kernels.runtime.intrinsics import high_product
from banach.kernels.runtime.jit import helper, kernel

Words: TypeAlias = NDArray[np.uint64]

_STRIDE = at(0x9E3779B97F4A7C15)
_FIRST, _SECOND = at(0xBF58476D1CE4E5B9), at(0x94D049BB133111EB)
_HALF, _LOW_HALF = at(32), at(0xFFFFFFFF)
_BELOW_ONE = 1 - 2.0**-53

_ABREAST = 16
"""Lanes that step together, so that their waits for memory overlap."""


@helper
def _scramble(word: int) -> int:
    """SplitMix64's output function."""
    word = (word ^ (word >> at(30))) * _FIRST
    word = (word ^ (word >> at(27))) * _SECOND
    return word ^ (word >> at(31))


@helper
def random_word(key: int, counter: int) -> int:
    """64 random bits. The key enters twice, so that no stream is a shifted copy of another."""
    return _scramble(_scramble(key + at(counter) * _STRIDE) ^ key)


@helper
def draw(starts: Indices, cells: Words, row: int, word: int) -> int:
    """An outcome of a row that is not empty."""
    return draw_with_side(starts, cells, row, word)[0]


@helper
def draw_with_side(starts: Indices, cells: Words, row: int, word: int) -> tuple[int, int]:
    """The outcome, and its side: cell k has the sides 2k and 2k + 1.

    The word, as a fraction, times the row's length picks a cell; what is left over picks one of
    the cell's two outcomes.
    """
    begin = at(starts[at(row)])
    length = at(starts[at(row) + at(1)]) - begin
    cell = begin + high_product(word, length)
    second = at(word * length >= cells[cell + cell])  # a branch would be mispredicted
    return (cells[cell + cell + at(1)] >> second * _HALF) & _LOW_HALF, cell + cell + second


@kernel
def fill_words(key: int, words: Words) -> None:
    for counter in range(len(words)):
        words[counter] = random_word(key, counter)


@kernel
def fill_cells(
    begin: int,
    end: int,
    starts: Indices,
    outcomes: Indices,
    weights: Floats,
    cells: Words,
    shares: Floats,
    waiting: Indices,
) -> None:
    """Walker's alias method. A cell is two words: a threshold, and two outcomes of 32 bits."""
    for row in range(begin, end):
        first, length = at(starts[row]), starts[row + 1] - starts[row] + 0
        # Cells short of their share wait at the front, those with more to give at the back.
        short, rich = 0, length + 0
        for k in range(length):
            share = shares[at(k)] = weights[first + at(k)] * length
            waiting[at(short)] = waiting[at(rich - 1)] = k
            short += share < 1
            rich -= share >= 1
        donor = length - 1
        for place in range(length):
            own = other = waiting[at(place if place < short else length - 1 - place + short)]
            # A donor that has fallen short takes its turn after the cells that began so.
            while donor >= short and shares[waiting[at(donor)]] < 1:
                donor -= 1
            if donor >= short and shares[own] < 1:
                other = waiting[at(donor)]
                shares[other] -= 1 - shares[own]
            cell = at(2) * (first + at(own))
            cells[cell] = at(min(shares[own], _BELOW_ONE) * 2.0**64)
            cells[cell + at(1)] = at(outcomes[first + own]) | at(outcomes[first + other]) << _HALF


@kernel
def walk(
    begin: int,
    end: int,
    length: int,
    starts: Indices,
    cells: Words,
    keys: Words,
    steps: Integers,
    places: Integers,
    paths: Integers,
) -> None:
    """Take `length` steps in each of some lanes.

    A lane has a key, the number of its first step, and the place in `paths` of the state that it
    goes on from. It writes to the places after that.
    """
    for leader in range(begin, end, _ABREAST):
        for k in range(length):
            for lane in range(leader, min(leader + _ABREAST, end)):
                word, place = random_word(keys[at(lane)], steps[at(lane)] + k), places[at(lane)] + k
                paths[at(place + 1)] = draw(starts, cells, paths[at(place)], word)


@kernel
def mend(
    begin: int, end: int, stride: int, starts: Indices, cells: Words, key: int, path: Integers
) -> int:
    """Take some steps of one run, each from the state before it. Returns how many were drawn.

    Unless `stride` is 0, the steps come in stretches of that length, each already walked from a
    guessed state. Once the true path meets the guessed one, the rest of the stretch is right.
    """
    drawn = 0
    for first in range(begin, end, stride or end):
        state = at(path[first - 1])
        for step in range(first, min(first + stride, end) if stride else end):
            state = draw(starts, cells, state, random_word(key, step))
            drawn += 1
            if stride and step > first and at(path[at(step)]) == state:
                break
            path[at(step)] = state
    return drawn


@kernel
def draw_first(starts: Indices, cells: Words, keys: Words, paths: Integers) -> None:
    """Begin each run with a draw from row 0."""
    for run in range(len(keys)):
        paths[run, 0] = draw(starts, cells, at(0), random_word(keys[run], at(0)))
