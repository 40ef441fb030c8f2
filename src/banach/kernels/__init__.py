"""Numba kernels: arrays in, arrays out, no labels.

Arguments are writeable, C-contiguous arrays of the types in `arrays`: any other kind compiles a
second copy.
"""
