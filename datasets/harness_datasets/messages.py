"""Formatting of counts and lists in messages."""

from collections.abc import Sequence


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, such as "1 file" or "1,200 files"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_truncated_list(items: Sequence[str], max_items: int = 5) -> str:
    """Join the first `max_items` items and count the rest, such as "a, b and 3 more"."""
    text = ", ".join(items[:max_items])
    if len(items) > max_items:
        text += f" and {len(items) - max_items:,} more"
    return text
