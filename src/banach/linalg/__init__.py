"""Graph structure and linear solves."""
