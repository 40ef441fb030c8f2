"""From a user's seed to a stream of random numbers for each run."""

from numbers import Integral

import numpy as np

from banach.errors import ModelError
from banach.kernels.sampling.draws import Words, fill_words


def stream_keys(seed: int | None, runs: int) -> Words:
    """A key per run, for `kernels.sampling.random_word`. Adding runs changes no earlier key.

    A seed of None takes fresh entropy from the system.
    """
    given: object = seed
    if given is not None and (not isinstance(given, Integral) or int(given) < 0):
        raise ModelError(f"The seed must be a whole number, at least 0, or None; not {seed!r}.")
    keys = np.empty(runs, np.uint64)
    fill_words(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0], keys)
    return keys
