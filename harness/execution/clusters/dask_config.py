"""Validated access to Dask's configuration. Dask itself accepts any key with any value."""

import os
import warnings
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from harness.common.errors import HarnessError, HarnessWarning

_SETTING_BY_SBATCH_OPTION = {"partition": "queue", "time": "walltime", "cpus-per-task": "cores"}
_MISSPELLING_SIMILARITY = 0.8


class ConfigSection(msgspec.Struct, kw_only=True, rename="kebab"):
    """Base class for the settings that the harness reads from one section."""


def load_dask_config() -> None:
    """Import Dask, which reads its configuration files, and report a missing or invalid file."""
    config_path = os.environ.get("DASK_CONFIG")
    if config_path and not Path(config_path).exists():  # Dask would ignore it silently.
        raise HarnessError(
            f"DASK_CONFIG is {config_path}, which does not exist: correct or unset it"
        )
    try:
        import_module("dask")
    except ValueError as error:
        raise HarnessError(" ".join(str(error).split())) from None


def read_section[S: ConfigSection](section_path: str, section_type: type[S]) -> S:
    """Read and validate one section of Dask's configuration.

    Parameters
    ----------
    section_path
        Dotted path of the section, such as "jobqueue.slurm".
    section_type
        The settings to read. The section may also contain keys that Dask defines.

    Returns
    -------
    ConfigSection
        An instance of `section_type`. A null value selects the field's default.
    """
    values, defaults = _find_section(section_path)
    field_names = [field.encode_name for field in msgspec.structs.fields(section_type)]
    known_keys = {*field_names, *defaults}
    if unknown_keys := values.keys() - known_keys:
        key = min(unknown_keys)
        closest = get_close_matches(
            _SETTING_BY_SBATCH_OPTION.get(key, key).lower(), known_keys, n=1
        )
        hint = f"did you mean {closest[0]}?" if closest else "remove it"
        raise HarnessError(f"unknown setting {section_path}.{key} in Dask's configuration: {hint}")
    non_null_values = {key: value for key, value in values.items() if value is not None}
    try:
        return msgspec.convert(non_null_values, section_type, strict=False)
    except msgspec.ValidationError as error:
        cause, _, location = str(error).partition(" - at `$")
        setting_name = section_path + location.rstrip("`")
        raise HarnessError(
            f"invalid setting {setting_name} in Dask's configuration ({cause}): "
            "put strings in quotes, and compare with the profiles in cluster/"
        ) from None


def parse_duration(setting_name: str, value: str | float) -> float:
    """Convert a duration such as "90s" or "2 hours" to seconds. Errors name `setting_name`."""
    from dask.utils import parse_timedelta

    try:
        return float(parse_timedelta(value))
    except KeyError, ValueError, IndexError:
        raise HarnessError(
            f"{setting_name} in Dask's configuration is {value!r}: "
            "expected a duration such as 90s or 2h"
        ) from None


def _find_section(section_path: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a section's current and default values, and warn about misspelled section names."""
    import dask

    section_names = section_path.split(".")
    values, defaults = dask.config.config, dask.config.merge(*dask.config.defaults)
    for name in section_names:
        for key in values.keys() - defaults.keys() - {name}:
            if get_close_matches(str(key).lower(), section_names, cutoff=_MISSPELLING_SIMILARITY):
                message = f"{key} in Dask's configuration is ignored: did you mean {section_path}?"
                warnings.warn(message, HarnessWarning, stacklevel=1)
        values, defaults = values.get(name) or {}, defaults.get(name, {})
        if not isinstance(values, dict):
            raise HarnessError(
                f"{name} in Dask's configuration must be a mapping of keys to values, "
                f"got {type(values).__name__}"
            )
    return _hyphenate_keys(values), _hyphenate_keys(defaults)


def _hyphenate_keys(section: dict[Any, Any]) -> dict[str, Any]:
    return {str(key).replace("_", "-"): value for key, value in section.items()}
