"""Which values a run of states reads. A template, like those of `loops`."""

from typing import Any

from banach.kernels.arrays import Mask
from banach.kernels.casts import at

n_actions = n_events = 0
normalised = False
decode: Any = None
encode: Any = None
ended: Any = None
allowed: Any = None
weight: Any = None
step: Any = None


def mark_reached(begin: int, end: int, shift: int, marks: Mask) -> None:
    """Mark each block of `2**shift` states that holds a successor."""
    for position in range(begin, end):
        state = decode(at(position))
        for action in range(0 if ended(state) else n_actions):
            if allowed(state, action):
                for event in range(n_events):
                    if normalised or weight(state, action, event) > 0:
                        block = encode(step(state, action, event)[0]) >> at(shift)
                        if not marks[block]:  # threads share the marks, so write seldom
                            marks[block] = True
