"""Reading Gymnasium's environments: their tables, spaces, masks and time limits."""

from banach.formats.gymnasium.table import from_gymnasium, make

__all__ = ["from_gymnasium", "make"]
