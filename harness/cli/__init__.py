"""The `harness` command. Each subcommand parses its arguments, calls the library and prints.

The command modules import the library inside their functions, which keeps `harness --help` fast.
"""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Callable
from typing import Annotated

import typer

from harness.cli import (
    compare,
    datasets,
    diarize,
    edit_methods,
    export,
    fit,
    fuse,
    import_system,
    inspect_recording,
    methods,
    report,
    reproduce,
    score,
    status,
    sweep,
    table,
    tune,
)
from harness.common.garbage_collection import ALLOCATION_THRESHOLD

COMMANDS: dict[str, Callable[..., None]] = {
    "sweep": sweep.run_sweep,
    "tune": tune.tune_method,
    "status": status.print_status,
    "table": table.print_table,
    "compare": compare.compare_methods,
    "trials": tune.print_trials,
    "fit": fit.fit_rule,
    "report": report.write_report,
    "inspect": inspect_recording.write_inspection_page,
    "reproduce": reproduce.reproduce_paper,
    "import": import_system.import_hypotheses,
    "fuse": fuse.fuse_methods,
    "export": export.export_hypotheses,
    "remove": edit_methods.remove_results,
    "rename": edit_methods.rename_results,
    "diarize": diarize.diarize_audio,
    "score": score.score_hypotheses,
    "methods": methods.print_methods,
    "datasets list": datasets.print_datasets,
    "datasets add": datasets.register_dataset,
    "datasets check": datasets.print_dataset_report,
    "datasets fetch": datasets.download_datasets,
}


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(version("diarization-harness"))
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def build_app() -> typer.Typer:
    """Build the Typer application from `COMMANDS`."""
    app = typer.Typer(
        help="Run and evaluate speaker diarization systems.",
        epilog="Example: harness sweep --dataset demo",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_declare_global_options)
    datasets_app = typer.Typer(
        help="List, register, check and download corpora.",
        epilog="Example: harness datasets add rt06dev /corpora/rt06dev",
        no_args_is_help=True,
        rich_markup_mode=None,
    )
    app.add_typer(datasets_app, name="datasets")
    groups = {"": app, "datasets": datasets_app}
    for full_name, function in COMMANDS.items():
        group_name, _, name = full_name.rpartition(" ")
        groups[group_name].command(name)(function)
    return app


def main() -> None:
    """Run the command line. Expected errors are printed as one message, without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_: f"warning: {message}\n"
    # Collecting garbage during the imports and at exit would take a quarter of a short command.
    gc.set_threshold(ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)
    try:
        build_app()(prog_name="harness")
    except Exception as error:
        from harness.common.errors import HarnessError
        from harness_datasets.errors import DatasetError
        from harness_engines.errors import EngineError

        if not isinstance(error, HarnessError | DatasetError | EngineError | OSError):
            raise
        sys.exit(f"error: {error}")
