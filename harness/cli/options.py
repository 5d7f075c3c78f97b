"""Options of the commands that run methods or read one run, and the parsing of their values."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.completion import complete_available_methods

# These are plain assignments because Typer does not resolve `type` aliases.
RunDirectory = Annotated[Path, typer.Argument(metavar="RUN", help="A run directory.")]
SingleMethod = Annotated[
    str,
    typer.Option(
        metavar="METHOD",
        help="A name from `harness methods`, module:function or FILE.toml.",
        autocompletion=complete_available_methods,
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="Maximum number of worker processes. [default: locally, one per core]"
    ),
]
Cluster = Annotated[
    str,
    typer.Option(
        metavar="CLUSTER", help="local, slurm, kubernetes, a scheduler address or a scheduler file."
    ),
]
WorkerPaths = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CLIENT=WORKER",
        help="Map an audio directory to its path on the workers. Repeatable.",
    ),
]
TimeLimit = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Timeout for each task.")]
Subset = Annotated[
    str | None,
    typer.Option(
        "--subset",
        metavar="SUBSET",
        help="Only these recordings: a UEM, a file of ids, ID,ID,... or uem for those with a UEM.",
    ),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show the planned work without running it.")
]
KShortcut = Annotated[
    str | None, typer.Option("--k", metavar="VALUE", help="Short for --set k=VALUE.")
]
GShortcut = Annotated[
    str | None, typer.Option("--g", metavar="VALUE", help="Short for --set g=VALUE.")
]
ThetaShortcut = Annotated[
    str | None, typer.Option(metavar="VALUE", help="Short for --set theta=VALUE.")
]
ParameterAssignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Set a method parameter. Repeatable."),
]
SelectedParameters = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="Select the configuration with this value. Repeatable."
    ),
]


def parse_assignments(flag: str, assignments: list[str] | None) -> dict[str, str]:
    """Parse the NAME=VALUE arguments of `flag`. Values of a repeated name are joined by commas."""
    from harness.common.errors import HarnessError

    values_by_name: dict[str, list[str]] = {}
    for assignment in assignments or ():
        name, separator, value = assignment.partition("=")
        if not (name.strip() and separator):
            raise HarnessError(f"{flag} expects NAME=VALUE, got {assignment!r}")
        values_by_name.setdefault(name.strip(), []).append(value)
    return {name: ",".join(values) for name, values in values_by_name.items()}


def merge_parameters(assignments: list[str] | None, **shortcuts: str | None) -> dict[str, str]:
    """Merge shortcut flags such as --k with the --set `assignments`, which take precedence."""
    parameters = {name: value for name, value in shortcuts.items() if value}
    return parameters | parse_assignments("--set", assignments)


def parse_worker_paths(assignments: list[str] | None) -> dict[Path, Path]:
    """Parse the CLIENT=WORKER arguments of --worker-path."""
    paths = parse_assignments("--worker-path", assignments)
    return {Path(client_path): Path(worker_path) for client_path, worker_path in paths.items()}


@contextmanager
def print_resume_hint_on_error(
    run_directory: Path, has_started: Callable[[], bool]
) -> Iterator[None]:
    """Print the command that resumes the run if the block is interrupted or fails once started."""
    try:
        yield
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) or has_started():
            command = shlex.join(["harness", *sys.argv[1:]])
            print(
                f"Finished results are saved in {run_directory}. To resume: {command}",
                file=sys.stderr,
            )
        raise
