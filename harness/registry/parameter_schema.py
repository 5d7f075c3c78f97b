"""Inspection of a method's parameter class, which supplies axes, help text and validation."""

import dataclasses
import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from harness.common.errors import HarnessError
from harness.common.parameter_values import Value, is_parameter_value, parse_value_candidates
from harness.store.schema import REFERENCE


@dataclass(frozen=True)
class Parameter:
    """One field of a parameter class."""

    name: str
    annotation: object
    default: Value

    @property
    def description(self) -> str:
        """The help text in the annotation's `msgspec.Meta`, if any."""
        descriptions = (metadata.description for metadata in _iter_metadata(self.annotation))
        return next(filter(None, descriptions), "")

    @property
    def accepted_values(self) -> str:
        """The valid values, in words."""
        return " or ".join(_describe_type(msgspec.inspect.type_info(self.annotation)))

    def convert_value(self, value: Value) -> Value:
        """Convert `value` to the parameter's type, so that "2", 2 and 2.0 are one setting."""
        for candidate in parse_value_candidates(value):
            try:
                return typing.cast(Value, msgspec.convert(candidate, self.annotation))
            except msgspec.ValidationError:
                continue
        raise HarnessError(f"{self.name} must be {self.accepted_values}, not {value!r}")

    def with_default(self, value: Value) -> Self:
        """Return a copy whose default is `value`, converted to the parameter's type."""
        return dataclasses.replace(self, default=self.convert_value(value))


def inspect_parameters(parameter_class: type) -> dict[str, Parameter]:
    """Return the fields of the dataclass `parameter_class` by name."""
    class_name = parameter_class.__name__
    if not dataclasses.is_dataclass(parameter_class):
        raise HarnessError(f"the parameter class {class_name} must be a dataclass")
    try:
        annotations = typing.get_type_hints(parameter_class, include_extras=True)
    except NameError as error:
        raise HarnessError(f"{class_name}: in its annotations, {error}") from None
    parameters = {}
    for field in dataclasses.fields(parameter_class):
        if not is_parameter_value(field.default):
            raise HarnessError(
                f"{class_name}.{field.name} needs a default that is a number, a string, "
                "True, False or None"
            )
        parameter = Parameter(field.name, annotations[field.name], field.default)
        parameters[field.name] = parameter.with_default(field.default)
    return parameters


def build_parameters(
    parameter_class: type, values: Mapping[str, Value], *, speaker_count: int
) -> Any:
    """Instantiate a parameter class for one segment.

    Parameters
    ----------
    parameter_class
        The method's parameter dataclass.
    values
        The configuration's values by field name.
    speaker_count
        The number of speakers in the segment's reference. It replaces `speakers="reference"`,
        so that an engine only ever receives a number.
    """
    if values.get("speakers") == REFERENCE:
        values = {**values, "speakers": max(speaker_count, 1)}
    return parameter_class(**values)


def _iter_metadata(annotation: object) -> Iterator[msgspec.Meta]:
    """Search a nested annotation breadth first."""
    queue = [annotation]
    for item in queue:
        if isinstance(item, typing.TypeAliasType):
            queue.append(item.__value__)
        queue += typing.get_args(item)
        if isinstance(item, msgspec.Meta):
            yield item


def _describe_type(info: msgspec.inspect.Type) -> Iterator[str]:
    match info:
        case msgspec.inspect.Metadata():
            yield from _describe_type(info.type)
        case msgspec.inspect.UnionType():
            for member in info.types:
                yield from _describe_type(member)
        case msgspec.inspect.LiteralType():
            yield from map(str, info.values)
        case msgspec.inspect.IntType() | msgspec.inspect.FloatType():
            bounds = {"from": info.ge, "above": info.gt, "up to": info.le, "below": info.lt}
            noun = "an integer" if isinstance(info, msgspec.inspect.IntType) else "a number"
            limits = [f"{word} {bound:g}" for word, bound in bounds.items() if bound is not None]
            yield " ".join([noun, *limits])
        case msgspec.inspect.BoolType():
            yield "true or false"
        case msgspec.inspect.NoneType():
            yield "none"
        case msgspec.inspect.StrType() | msgspec.inspect.AnyType():
            yield "text"
        case _:
            yield "declared as int, float, str, bool or Literal"
