"""Reading of the TOML files that define grids and methods."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec

from harness.common.errors import HarnessError, make_unknown_name_error
from harness.registry.tracking import DEFAULT_IGNORED_PATTERNS


class MethodDefinition(msgspec.Struct, forbid_unknown_fields=True):
    """The keys of a method file: an existing `method`, a `command`, or an isolated `function`."""

    name: str = ""
    summary: str = ""
    method: str = ""
    command: list[str] = []
    function: str = ""
    requirements: tuple[str, ...] | None = None
    python: str = ""
    detects_speech: bool = False
    gpus: Annotated[int, msgspec.Meta(ge=0)] | None = None
    directory: str = ""
    inputs: list[str] | None = None
    ignore: tuple[str, ...] = DEFAULT_IGNORED_PATTERNS
    version: str | int = ""
    tuned_on: tuple[str, ...] = ()
    tuned_on_audio: tuple[str, ...] = ()
    parameters: dict[str, Any] = {}


def validate_definition_keys(definition: MethodDefinition) -> None:
    """Reject a definition that has no implementation, or keys that do not apply to it."""
    if sum(map(bool, [definition.method, definition.command, definition.function])) != 1:
        raise HarnessError("give either `method` or `command` or `function`")
    has_environment = definition.requirements is not None or definition.python
    if has_environment and not definition.function:
        raise HarnessError("`requirements` and `python` apply only to a `function`")
    if definition.function and not has_environment:
        raise HarnessError(
            "a `function` needs `requirements`; to run it in the harness's environment, "
            "name it as `method`"
        )


def read_toml[S: msgspec.Struct](path: Path, struct_type: type[S]) -> S:
    """Read the TOML file at `path` as `struct_type`. Errors name the file and the key or line."""
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        unknown_keys = content.keys() - set(struct_type.__struct_fields__)
        if unknown_keys:
            raise make_unknown_name_error("key", min(unknown_keys), struct_type.__struct_fields__)
        if "methods" in content and not isinstance(content["methods"], dict):
            raise HarnessError("write `method = [...]` to choose; [methods.NAME] defines one")
        return msgspec.convert(content, struct_type)
    except UnicodeDecodeError:
        raise HarnessError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, HarnessError) as error:
        raise HarnessError(f"{path}: {error}") from None
