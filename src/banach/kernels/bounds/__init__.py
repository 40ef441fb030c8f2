"""The arithmetic of the certificates. It shares no code with the search."""
