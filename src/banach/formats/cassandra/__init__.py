"""Cassandra's .pomdp and .mdp files, and pomdp-solve's policies."""
