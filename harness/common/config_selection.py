"""Selection of a configuration by the values of its axes.

Here a configuration is a mapping of axis name to value, such as
``{"method": "gmm-bic", "sad": "reference", "k": 8}``.
"""

from collections.abc import Collection, Mapping, Sequence

from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.parameter_values import Value, format_value, parse_names, parse_value_candidates

type AxisValues = Mapping[str, Value]

_MAX_LISTED_VALUES = 12


class AmbiguousConfigError(HarnessError):
    """Several configurations match the criteria. `indices` lists them."""

    def __init__(self, message: str, indices: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.indices = list(indices)


def parse_config_label(label: str, method_names: Collection[str]) -> dict[str, Value]:
    """Parse a method's name, or a label such as "gmm-bic k=16 g=5", into criteria.

    Examples
    --------
    >>> parse_config_label("my system min-duration=2 (oracle)", ["my system"])
    {'method': 'my system', 'min_duration': '2'}
    """
    if label in method_names:
        return {"method": label}
    words = label.removesuffix(" (oracle)").split()
    # A method's name may contain spaces, so the longest known prefix is the name.
    prefixes = (" ".join(words[:count]) for count in range(len(words), 0, -1))
    method = next((prefix for prefix in prefixes if prefix in method_names), None)
    if method is None:
        name = " ".join(word for word in words if "=" not in word)
        raise make_unknown_name_error("method", name, dict.fromkeys(method_names))
    criteria: dict[str, Value] = {"method": method}
    for item in words[len(method.split()) :]:
        axis, separator, value = item.partition("=")
        if not separator:
            raise HarnessError(
                f"cannot parse {item!r} in {label!r}: write METHOD AXIS=VALUE, as in 'gmm-bic k=16'"
            )
        criteria[axis.replace("-", "_")] = value
    return criteria


def split_config_labels(method: str | Sequence[str], method_names: Collection[str]) -> list[str]:
    """Split each item of `method` at commas, unless it is one of `method_names`."""
    items = [method] if isinstance(method, str) else method
    return [
        label for item in items for label in ([item] if item in method_names else parse_names(item))
    ]


def find_matching_configs(configs: Sequence[AxisValues], criteria: AxisValues) -> list[int]:
    """Find the configurations that match every criterion.

    Parameters
    ----------
    configs
        The configurations to search.
    criteria
        The required value of each axis. Text matches the value that it denotes, so "3" matches 3.
        An absent axis, empty text, "none" and None are equivalent.

    Returns
    -------
    list of int
        The indices into `configs`, in ascending order.
    """
    return [
        index
        for index, config in enumerate(configs)
        if all(_matches_value(config.get(axis), value) for axis, value in criteria.items())
    ]


def select_config(configs: Sequence[AxisValues], criteria: AxisValues) -> int:
    """Select the one configuration that a user's criteria identify.

    Parameters
    ----------
    configs
        The configurations to search.
    criteria
        The required value of each axis, as for `find_matching_configs`, except that a
        configuration must have the axis. Criteria apply in order, so an error lists only the
        values that the earlier ones leave.

    Returns
    -------
    int
        The index into `configs`. Of identical configurations, the first is selected.

    Raises
    ------
    HarnessError
        If no configuration matches.
    AmbiguousConfigError
        If different configurations match.
    """
    if not configs:
        raise HarnessError("there is no configuration to select: run a sweep or import a system")
    candidates = dict(enumerate(configs))
    for axis, requested in criteria.items():
        values = {index: config[axis] for index, config in candidates.items() if axis in config}
        if not values:
            raise make_unknown_name_error("parameter", axis, _list_axes(candidates))
        candidates = {
            index: configs[index]
            for index, value in values.items()
            if _matches_value(value, requested)
        }
        if not candidates:
            known_values = dict.fromkeys(map(format_value, values.values()))
            raise make_unknown_name_error(axis, format_value(requested), known_values)

    for axis in _list_axes(candidates):
        texts = list(
            dict.fromkeys(format_value(config.get(axis)) for config in candidates.values())
        )
        if len(texts) > 1:
            raise AmbiguousConfigError(_describe_ambiguity(axis, texts), list(candidates))
    return next(iter(candidates))


def _matches_value(actual: Value, requested: Value) -> bool:
    actual = None if actual == "" else actual
    requested = None if requested == "" else requested
    return actual in parse_value_candidates(requested)


def _list_axes(configs: Mapping[int, AxisValues]) -> list[str]:
    return list(dict.fromkeys(axis for config in configs.values() for axis in config))


def _describe_ambiguity(axis: str, values: list[str]) -> str:
    alternatives = "|".join(values[:_MAX_LISTED_VALUES])
    if axis in ("method", "sad"):
        parameter, flag = axis, f"--{axis} {alternatives}"
    else:
        parameter, flag = f"parameters[{axis!r}]", f"--set {axis}={alternatives}"
    return f"the configuration is ambiguous: choose a value for {parameter} ({flag})"
