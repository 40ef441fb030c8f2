"""Drivers that need only sweeps, and so run wherever the Bellman operator has a `Home`."""
