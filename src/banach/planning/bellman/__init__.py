"""The Bellman operator, in each place where it can run."""
