"""Markov chains and information measures."""
