"""Numba kernels: arrays in, arrays out, no labels.

A kernel's result depends only on helpers in its own file, since Numba's cache watches no other.
Arguments are writeable, C-contiguous arrays of the types in `arrays`: any other kind compiles a
second copy.
"""
