"""Kernels of the Bellman operator."""
