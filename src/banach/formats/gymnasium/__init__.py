"""Reading Gymnasium's environments: their tables, spaces, masks and time limits."""

from banach.formats.gymnasium.table import END, from_gymnasium, make

__all__ = ["END", "from_gymnasium", "make"]
