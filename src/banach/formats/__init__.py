"""Models and results to and from files."""
