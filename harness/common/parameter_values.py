"""Parsing and formatting of parameter values, lists (`4,8,16`) and ranges (`0.5:0.9:0.01`)."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeIs

from harness.common.errors import HarnessError

type Value = bool | int | float | str | None
type Values = Value | Iterable[Value]

MAX_AXIS_VALUES = 100_000
_NUMBER = r"\s*([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?)\s*"
_RANGE = re.compile(f"{_NUMBER}:{_NUMBER}(?::{_NUMBER})?")
_KEYWORDS: dict[str, Value] = {"none": None, "true": True, "false": False}
_STEP_TOLERANCE = 1e-9


@dataclass(frozen=True)
class ValueRange:
    """The numbers from `start` to `stop` inclusive, at multiples of `step` if there is one.

    The bounds are decimals, so that 0.5:0.9:0.01 contains exactly 0.57 and ends on 0.9.
    """

    start: Decimal
    stop: Decimal
    step: Decimal | None = None

    def __contains__(self, number: float) -> bool:
        if not float(self.start) <= number <= float(self.stop):
            return False
        if not self.step:
            return True
        if math.isinf(number):
            return False
        remainder = math.remainder(number - float(self.start), float(self.step))
        return abs(remainder) < _STEP_TOLERANCE


def is_parameter_value(value: object) -> TypeIs[Value]:
    """Return whether `value` has one of the types that a parameter may have."""
    return isinstance(value, Value.__value__)


def parse_range(text: str) -> ValueRange | None:
    """Parse `start:stop[:step]`, or return None if `text` has another form."""
    match = _RANGE.fullmatch(text)
    if match is None:
        return None
    start, stop, step = match.groups()
    return ValueRange(Decimal(start), Decimal(stop), Decimal(step) if step else None)


def parse_value(text: str) -> Value:
    """Parse `text` as its most likely value. Empty text is None."""
    return parse_value_candidates(text)[0] if text else None


def parse_value_candidates(value: Value) -> list[Value]:
    """List the values that `value` may denote, most likely first.

    Examples
    --------
    >>> parse_value_candidates("3")
    [3, 3.0, '3']
    """
    if isinstance(value, float) and value.is_integer():
        return [value, int(value)]
    if not isinstance(value, str):
        return [value]
    if re.fullmatch(_NUMBER, value):
        numbers = parse_value_candidates(float(value))
        return [*reversed(numbers), value]
    lowercase = value.lower()
    if lowercase in _KEYWORDS:
        return [_KEYWORDS[lowercase], value, lowercase]
    return [value, lowercase]


def format_value(value: object) -> str:
    """Format a value as a user would type it. NaN, which marks an absent parameter, is empty."""
    value = _unwrap_numpy_scalar(value)
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, bool | None):
        return str(value).lower()
    return str(value)


def parse_names(names: Sequence[str] | str) -> list[str]:
    """Split `names` at commas, and remove surrounding whitespace, empty names and duplicates."""
    text = names if isinstance(names, str) else ",".join(names)
    stripped = (name.strip() for name in text.split(","))
    return list(dict.fromkeys(name for name in stripped if name))


def expand_axis_values(axis: str, values: Values) -> list[Value]:
    """Expand the specification of an axis to the list of its values.

    Parameters
    ----------
    axis
        The name of the axis, for error messages.
    values
        One value, an iterable of values, or comma-separated text. A text item may be a range,
        whose step defaults to 1.

    Returns
    -------
    list
        The values in order. Text stays text until a parameter's type converts it.

    Examples
    --------
    >>> expand_axis_values("k", "2:4,8")
    ['2', '3', '4', '8']
    """
    if isinstance(values, str):
        values = [item.strip() for item in values.split(",") if item.strip()]
    elif not isinstance(values, Iterable):
        values = [values]
    expanded: list[Value] = []
    for item in values:
        value_range = parse_range(item) if isinstance(item, str) else None
        if value_range is None:
            expanded.append(_normalize_value(axis, item))
        else:
            expanded += _expand_range(axis, value_range)
        if len(expanded) > MAX_AXIS_VALUES:
            raise _make_axis_size_error(axis)
    if not expanded:
        raise HarnessError(f"{axis} has no values")
    return expanded


def _expand_range(axis: str, value_range: ValueRange) -> list[Value]:
    start, stop = value_range.start, value_range.stop
    step = Decimal(1) if value_range.step is None else value_range.step
    if step <= 0 or stop < start:
        raise HarnessError(
            f"{axis}={start}:{stop}:{step} is not increasing: write start:stop[:step]"
        )
    if 0 < stop - start < step:
        raise HarnessError(
            f"{axis}: a step of {step} from {start} exceeds {stop}; write {start}:{stop}:STEP"
        )
    step_count = (stop - start) / step
    if step_count > MAX_AXIS_VALUES:
        raise _make_axis_size_error(axis)
    return [str(start + index * step) for index in range(int(step_count) + 1)]


def _normalize_value(axis: str, value: object) -> Value:
    value = _unwrap_numpy_scalar(value)
    if isinstance(value, float):
        # Rounding to 14 digits turns numpy.arange's 0.5700000000000001 into the intended 0.57.
        return float(f"{value:.14g}") if math.isfinite(value) else str(value)
    if is_parameter_value(value):
        return value
    raise HarnessError(f"{axis}={value!r} is not a number, a string, true, false or none")


def _unwrap_numpy_scalar(value: object) -> object:
    """Convert a NumPy scalar to a built-in value, without importing NumPy."""
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        return value.item()
    return value


def _make_axis_size_error(axis: str) -> HarnessError:
    return HarnessError(f"{axis} has more than {MAX_AXIS_VALUES:,} values: use a larger step")
