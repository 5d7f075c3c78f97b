"""Default limits. The command line shows them, so this module imports nothing."""

DEFAULT_TIME_LIMIT = 3600.0
"""Seconds that one task may run."""
