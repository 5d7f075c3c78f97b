"""Recording, on a worker, of what a user's method or detector uses during one task."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.dependencies.entries import (
    Entries,
    find_named_paths,
    format_path,
    is_within_paths,
    split_key,
)
from harness.dependencies.module_state import apply_attributes
from harness.dependencies.recorder import record_dependencies, report_named_paths
from harness.registry.tracking import Tracking

TRACER_MODULE = "harness.dependencies.autostart"
"""A pool must preload this before the user's modules, to see what they read when imported."""

# By method name, the paths that the parameters of this process's tasks have named.
_parameter_paths: dict[str, set[str]] = defaultdict(set)


@contextmanager
def track_call(name: str, tracking: Tracking, values: Iterable[object]) -> Iterator[Entries]:
    """Yield a dictionary, which holds the block's dependency entries when the block has exited.

    Parameters
    ----------
    name
        The name of the method or detector.
    tracking
        The client's description of it.
    values
        The values of its parameters.
    """
    directory = tracking.base_directory.absolute()
    parameter_paths = find_named_paths(values, directory)
    entries: Entries = {}
    with (
        apply_attributes(tracking.attributes),
        record_dependencies(
            tracking.scope,
            base_directory=directory,
            ignored_patterns=tracking.declared.ignored_patterns,
        ) as recording,
    ):
        report_named_paths([*parameter_paths, *filter(Path.exists, tracking.declared.inputs or ())])
        yield entries

    # A cached loader still holds the checkpoints of other configurations, which this one ignores.
    own_names = {format_path(path, directory) for path in parameter_paths}
    other_names = _parameter_paths[name] - own_names
    _parameter_paths[name] |= own_names
    accessed_paths = {observation.access.name for observation in recording.observations}
    for key, value in recording.entries.items():
        path_name = split_key(key)[1]
        if not is_within_paths(key, other_names) or str(directory / path_name) in accessed_paths:
            entries[key] = value
