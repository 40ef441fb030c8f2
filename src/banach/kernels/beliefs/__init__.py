"""Kernels of the POMDP solver."""
