"""Solvers that only sweep, and so run on any `BellmanOperator`."""
