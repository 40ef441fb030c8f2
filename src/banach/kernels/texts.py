"""Numbering millions of labels. Text k is `text[starts[k]:starts[k + 1]]`, as Arrow stores it."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import NONE, Indices
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import kernel
from banach.kernels.runtime.prefetch import prefetch

Bytes: TypeAlias = NDArray[np.uint8]

_AHEAD = 8
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@kernel
def read_integers(starts: Indices, text: Bytes, numbers: Indices) -> bool:
    """Read texts that are all 1 to 9 digits with no leading zero. False if any is not."""
    for k in range(len(numbers)):
        begin, end, number = starts[k], starts[k + 1], 0
        if not begin < end <= begin + 9 or (text[begin] == 48 and end > begin + 1):
            return False
        for place in range(begin, end):
            digit = signed(text[place]) - 48
            if not 0 <= digit <= 9:
                return False
            number = 10 * number + digit
        numbers[k] = number
    return True


@kernel
def number_texts(
    starts: Indices,
    text: Bytes,
    numbers: Indices,
    seed: int,
    slots: Indices,
    known_starts: Indices,
    known_text: Bytes,
    count: int,
) -> int:
    """Look each text up among the `count` known ones, adding it if new. Returns the new count.

    `slots` is a hash table with room to spare, whose length is a power of two.
    """
    mask = len(slots) - 1
    for k in range(len(numbers)):
        mixed = np.uint64(seed)
        for place in range(starts[k], starts[k + 1]):
            mixed = (mixed + np.uint64(text[place])) * _MIXER
        mixed = (mixed ^ (mixed >> np.uint64(29))) * _MIXER
        numbers[k] = signed(mixed >> np.uint64(32)) & mask
    for k in range(len(numbers)):
        if k + 3 * _AHEAD < len(numbers):  # a look-up is three scattered reads, one after another
            prefetch(slots, numbers[k + 3 * _AHEAD])
            prefetch(known_starts, slots[numbers[k + 2 * _AHEAD]])
            soon = slots[numbers[k + _AHEAD]]
            if soon != NONE:
                prefetch(known_text, known_starts[soon])
        slot, begin, length = signed(numbers[k]), starts[k], starts[k + 1] - starts[k]
        while slots[at(slot)] != NONE:
            found = slots[at(slot)]
            other = known_starts[found]
            if known_starts[found + 1] - other == length:
                differences = 0
                for offset in range(length):
                    differences |= signed(text[begin + offset] ^ known_text[other + offset])
                if not differences:
                    break
            slot = (slot + 1) & mask
        if slots[at(slot)] == NONE:
            other = known_starts[at(count)]
            for offset in range(length):
                known_text[other + offset] = text[begin + offset]
            slots[at(slot)], known_starts[count + 1] = count, other + length
            count += 1
        numbers[k] = slots[at(slot)]
    return count


@kernel
def note_first_rows(codes: Indices, firsts: Indices) -> None:
    """Set each code's entry of `firsts` to the first row that holds it."""
    for k in range(len(codes)):
        row = len(codes) - 1 - k
        firsts[codes[at(row)]] = row
