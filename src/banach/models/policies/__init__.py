"""Policies: what to do in each state."""
