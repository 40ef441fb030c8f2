"""HTML: the report, and displays in Jupyter. Neither needs Matplotlib."""
