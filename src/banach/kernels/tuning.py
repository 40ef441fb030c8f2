"""Sizes that suit the processor, for kernels that read sparse rows."""

LONG_ROW = 16  # entries, from which a row is summed with vector instructions
SCREENING_BATCH = 4096  # pairs screened at a time
ROWS_AHEAD = 16  # between asking for a row and reading it
