"""Solvers that need the stored rows, for their graph and to factor them."""
