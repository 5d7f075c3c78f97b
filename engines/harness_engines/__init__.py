"""Feature extraction, speech detection and diarization engines.

The package works on arrays only: it reads neither audio files nor reference annotations.
"""

from harness_engines.errors import EngineError

__all__ = ["EngineError"]
