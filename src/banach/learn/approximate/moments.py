"""Running means and deviations, to bring inputs and targets to a common scale."""

from typing import NamedTuple

import numpy as np

from banach.learn.approximate.observations import Array

LEAST_SHARE = 0.1  # of a large batch, in the scale of the values
_FAINTEST = 4.0  # grey levels


class Moments(NamedTuple):
    mean: Array
    variance: Array
    deviation: Array
    """Where nothing has varied, the size of the mean, or else 1."""
    weight: float = 0.0

    @classmethod
    def standard(cls, width: int = 1) -> "Moments":
        return cls(np.zeros(width), np.ones(width), np.ones(width))

    @classmethod
    def of_pictures(cls, rows: Array, pixels: int) -> "Moments":
        """One deviation for all pixels, since a filter reads them all alike."""
        sample = rows[:: max(1, len(rows) // 256)]
        variance = np.full(rows.shape[1], 128.0**2)  # for the steps left, which fill a byte
        variance[:pixels] = max(sample[:, :pixels].var(axis=0).mean(), _FAINTEST**2)
        return cls(sample.mean(axis=0), variance, np.sqrt(variance), len(sample))

    def including(self, rows: Array, least_share: float = 0.0) -> "Moments":
        """With a least share for the new rows, old ones fade."""
        share = max(len(rows) / (self.weight + len(rows)), least_share)
        shift = rows.mean(axis=0) - self.mean
        mean = self.mean + share * shift
        variance = (1 - share) * (self.variance + share * shift**2) + share * rows.var(axis=0)
        deviation = np.sqrt(variance)
        deviation = np.where(deviation > 1e-9 * np.abs(mean), deviation, np.abs(mean))
        deviation[deviation == 0] = 1.0
        return Moments(mean, variance, deviation, self.weight + len(rows))

    def standardise(self, rows: Array) -> Array:
        standard: Array = (rows - self.mean) / self.deviation
        return standard

    def restore(self, rows: Array) -> Array:
        restored: Array = self.mean + self.deviation * rows
        return restored
