"""The search for good values. Nothing here is trusted: every answer is certified elsewhere.

Choices between methods rest on counts of work, in rough nanoseconds, and never on a clock, so
that a solve gives the same result every time.
"""
