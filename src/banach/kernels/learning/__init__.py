"""Tabular learning: the layout of a run, its update rules, its choices, and the loops."""
