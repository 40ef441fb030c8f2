"""Chains from data. The readers belong to lower layers, and `chains` exports them."""

from banach.formats.tables.chain import from_table as from_table
from banach.models.build.sequences import from_sequences as from_sequences
