"""Kernels that are compiled around a user's step function, once for each model."""
