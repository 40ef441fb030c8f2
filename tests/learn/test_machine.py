from itertools import pairwise

import numba
import numpy as np

from banach.kernels.learning.layout import LANE
from banach.kernels.runtime.intrinsics import high_product, private, put_back


def test_the_high_product_is_that_of_whole_numbers():
    compiled = numba.njit(lambda first, second: high_product(first, second))
    words = np.random.default_rng(0).bit_generator.random_raw(40)
    words[:4] = 0, 2**64 - 1, 2**64 - 1, 1
    for first, second in pairwise(words):
        wanted = int(first) * int(second) // 2**64
        assert compiled(first, second) == int(high_product(first, second)) == wanted


def test_a_private_record_is_put_back_whole():
    def count(lanes):
        for run in range(len(lanes)):
            lane = private(lanes[run])
            lane["paid"] += 1
            put_back(lanes[run], lane)

    lanes = np.arange(2 * LANE.itemsize // 8, dtype=np.float64).view(LANE)
    wanted = lanes.copy()
    wanted["paid"] += 2
    count(lanes)
    numba.njit(count)(lanes)
    assert lanes.tobytes() == wanted.tobytes()
