import numpy as np
import pytest
from scipy import stats

from banach.kernels.sampling.draws import fill_words
from banach.models.build.matrices import rows_from
from banach.sampling.alias import alias_table
from banach.sampling.streams import stream_keys


@pytest.mark.parametrize("length", [1, 2, 3, 7, 49, 1000])
@pytest.mark.parametrize("skew", [0, 1, 30])
def test_the_cells_hold_exactly_the_rows_probabilities(length, skew):
    weights = np.random.default_rng(length).random((20, length)) ** skew
    weights /= weights.sum(axis=1, keepdims=True)
    cells = alias_table(rows_from(weights)).cells.reshape(20, length, 2)
    for row, (thresholds, outcomes) in zip(weights, cells.transpose(0, 2, 1), strict=True):
        own, outcomes = thresholds / 2.0**64, outcomes.astype(np.int64)
        held = np.bincount(outcomes & 0xFFFFFFFF, own, length)
        held += np.bincount(outcomes >> 32, 1 - own, length)
        np.testing.assert_allclose(held / length, row, atol=1e-14)


def test_streams_are_uniform_and_unrelated():
    words = np.empty((64, 4096), np.uint64)
    for key, row in zip(np.r_[stream_keys(0, 32), stream_keys(1, 32)], words, strict=True):
        fill_words(key, row)
    assert len(np.unique(words)) == words.size
    for shift in (0, 30, 60):
        digits = (words >> np.uint64(shift)).astype(np.int64) & 15
        for pairs in (16 * digits[::2] + digits[1::2], 16 * digits[:, ::2] + digits[:, 1::2]):
            assert stats.chisquare(np.bincount(pairs.ravel())).pvalue > 1e-4
