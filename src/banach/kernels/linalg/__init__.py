"""Kernels for graphs and linear solves."""
