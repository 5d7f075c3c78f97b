"""Conversion of a task's exception to the message that is stored and displayed."""

import traceback

from harness.common.errors import HarnessError
from harness.common.secret_masking import mask_secrets
from harness_datasets.errors import DatasetError
from harness_engines.errors import EngineError


def format_error(error: Exception) -> str:
    """Return the masked message of `error`, with its type and location if it is unexpected."""
    if isinstance(error, HarnessError | DatasetError | EngineError | OSError):
        return mask_secrets(str(error))
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return mask_secrets(f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})")
