"""Answers from a model: solve, evaluate and certify."""
