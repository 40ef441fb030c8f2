"""Learning from samples."""

from banach.learn.intervals import PolicyEstimate, confidence_interval

__all__ = ["PolicyEstimate", "confidence_interval"]
