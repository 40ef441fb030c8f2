"""Sweeps that the ranks of an MPI team share. docs/parallel.md describes them."""
