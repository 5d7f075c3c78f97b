"""Exceptions and warnings of this package."""


class DatasetError(ValueError):
    """A file or a corpus is invalid. The message states the cause and the remedy."""


class DatasetWarning(UserWarning):
    """A file or a corpus is usable, but part of it was skipped or reinterpreted."""


class RecordingTooLongError(DatasetError):
    """A recording exceeds the duration limit, so its entire corpus is rejected."""
