"""The exception type of this package."""


class EngineError(ValueError):
    """A method or speech detector cannot run as requested. The message names the cause."""
