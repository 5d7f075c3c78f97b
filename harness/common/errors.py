"""The package's exception and warning classes, and builders for common messages."""

from collections.abc import Iterable
from difflib import get_close_matches

from harness.common.secret_masking import mask_secrets

MAX_OUTPUT_LINES = 12
MAX_OUTPUT_LINE_LENGTH = 300
_OUTPUT_SEPARATOR = "\n  | "


class HarnessError(ValueError):
    """An invalid request. The message names the cause and the remedy."""


class HarnessWarning(UserWarning):
    """A request succeeded under a condition that affects how its result should be read."""


def format_failure(cause: str, output: str) -> str:
    """Format the `cause` of a failure, followed by the last lines of the process's `output`.

    Secrets are masked before lines are truncated, so that no part of one remains.
    """
    lines = [line for line in output.splitlines() if line.strip()][-MAX_OUTPUT_LINES:]
    masked_lines = [mask_secrets(line)[:MAX_OUTPUT_LINE_LENGTH] for line in lines]
    return _OUTPUT_SEPARATOR.join([mask_secrets(cause), *masked_lines])


def remove_output(message: str) -> str:
    """Return the cause in a `message` from `format_failure`, without the process's output."""
    return message.partition(_OUTPUT_SEPARATOR)[0]


def make_unknown_name_error(category: str, name: str, known_names: Iterable[str]) -> HarnessError:
    """Build the error for a name that does not exist, suggesting the closest one that does.

    Parameters
    ----------
    category
        What the name should identify, such as "method".
    name
        The name that was requested.
    known_names
        The valid names, all of which the message lists.
    """
    names = list(known_names)
    closest = get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f"did you mean {closest[0]!r}? Choose" if closest else "choose"
    return HarnessError(f"unknown {category} {name!r}: {hint} from {', '.join(names)}")
