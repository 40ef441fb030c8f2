"""Compiling, caching and running kernels. All use of Numba's internals is here."""
