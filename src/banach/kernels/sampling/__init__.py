"""Kernels that draw from a model."""
