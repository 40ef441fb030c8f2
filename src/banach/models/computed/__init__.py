"""Models that store no transitions, and compute them from a step function."""
