"""Parsing of the ranges and choices that a search may give each parameter."""

import math
from collections.abc import Mapping
from decimal import Decimal

from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.parameter_values import Value, Values, expand_axis_values, parse_range
from harness.registry.parameter_schema import Parameter
from harness.registry.system import System
from harness.store.search_records import SearchAxis

_LOGARITHMIC_SUFFIX = ":log"
_SYNTAX_HINT = "write LOW:HIGH, LOW:HIGH:log, LOW:HIGH:STEP or a list such as a,b,c"
# Sampled numbers are rounded to this many digits, relative to the range or, if it is logarithmic,
# to the number.
_SIGNIFICANT_DIGITS = 4


def parse_search_space(system: System, search: Mapping[str, Values]) -> dict[str, SearchAxis]:
    """Parse and validate the `search` argument of `tune_parameters` for the method `system`."""
    if not search:
        raise HarnessError("search is empty: name a parameter, as in --search theta=0.4:0.8")
    if not system.parameters:
        raise HarnessError(f"{system.name} has no parameters to search")
    axes = {}
    for written_name, values in search.items():
        name = written_name.strip().replace("-", "_")
        if name not in system.parameters:
            raise make_unknown_name_error("parameter", name, system.parameters)
        try:
            axes[name] = _parse_axis(system.parameters[name], values)
        except HarnessError as error:
            raise HarnessError(f"search (--search) {name}={values}: {error}") from None
    # The order of the flags must not change the sequence of trials.
    return {name: axes[name] for name in system.parameters if name in axes}


def contains_value(axis: SearchAxis, value: Value) -> bool:
    """Return whether a search can give `value` to the parameter."""
    if axis.choices:
        return value in axis.choices
    if isinstance(value, bool | str | None) or not axis.low <= value <= axis.high:
        return False
    return not axis.step or math.isclose(
        math.remainder(value - axis.low, axis.step), 0, abs_tol=1e-9 * axis.step
    )


def round_sample(axis: SearchAxis, value: Value) -> Value:
    """Round a sampled number, so that tables and method files show its exact value."""
    if axis.choices or not isinstance(value, float):
        return value
    if axis.step:
        step_count = round((value - axis.low) / axis.step)
        return float(Decimal(str(axis.low)) + step_count * Decimal(str(axis.step)))
    scale = min(value, axis.high - axis.low) if axis.is_logarithmic else axis.high - axis.low
    decimals = _SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(scale))
    return min(max(round(value, decimals) + 0.0, axis.low), axis.high)


def _parse_axis(parameter: Parameter, values: Values) -> SearchAxis:
    if isinstance(values, tuple) and [type(item) in (int, float) for item in values] == [True] * 2:
        low, high = values
        raise HarnessError(f'write "{low}:{high}" for a range, or [{low}, {high}] for two choices')
    if isinstance(values, str):
        text = values.replace(" ", "").lower()
        if value_range := parse_range(text.removesuffix(_LOGARITHMIC_SUFFIX)):
            bounds = value_range.start, value_range.stop, value_range.step
            return _build_range(parameter, *bounds, text.endswith(_LOGARITHMIC_SUFFIX))
    items = expand_axis_values(parameter.name, values)
    try:
        choices = tuple(dict.fromkeys(map(parameter.convert_value, items)))
    except HarnessError as error:
        raise HarnessError(f"{error}; {_SYNTAX_HINT}") from None
    if len(choices) < 2:
        raise HarnessError(f"one value leaves nothing to search: use --set, or {_SYNTAX_HINT}")
    return SearchAxis(choices=choices)


def _build_range(
    parameter: Parameter, start: Decimal, stop: Decimal, step: Decimal | None, is_logarithmic: bool
) -> SearchAxis:
    if start >= stop:
        raise HarnessError("LOW must be less than HIGH")
    if is_logarithmic and (start <= 0 or step is not None):
        raise HarnessError("a logarithmic range needs LOW above 0, and has no STEP")
    if step is not None:
        if not 0 < step <= stop - start:
            raise HarnessError("STEP must be above 0 and at most HIGH - LOW")
        stop = start + math.floor((stop - start) / step) * step
    # A program's parameter accepts any number, so its default and the bounds decide its type.
    has_fraction = any("." in f"{number:f}" for number in (start, stop, step or start))
    number_type = int if type(parameter.default) is int and not has_fraction else float
    low, high = (parameter.convert_value(number_type(bound)) for bound in (start, stop))
    if not isinstance(low, int | float) or not isinstance(high, int | float):
        raise HarnessError(f"{parameter.name} is not a number: list its choices")
    if step is None:
        return SearchAxis(low, high, is_logarithmic=is_logarithmic)
    parameter.convert_value(float(start + step))  # rejects a fractional step between integers
    return SearchAxis(low, high, type(low)(step))
