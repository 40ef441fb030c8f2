"""The partially observable decision process, and its policies."""
