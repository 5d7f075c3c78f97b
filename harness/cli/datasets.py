"""`harness datasets`: list, register, check and download corpora."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.analysis_options import Format

if TYPE_CHECKING:
    from harness_datasets.dataset import Dataset


_UNAVAILABLE_LABELS = {"free": "not fetched", "licensed": "licensed: not registered"}


def print_datasets(format: Format = "text") -> None:
    """List the corpora that --dataset accepts by name.

    \b
    Example:
      harness datasets list
    """
    from dataclasses import asdict

    from harness.common.table_formats import TextTable, render_tables
    from harness_datasets import list_datasets

    entries = list_datasets()
    header = ["name", "conditions", "corpus", "location"]
    rows = []
    for entry in entries:
        if entry.access == "included":
            location = "included"
        else:
            location = entry.location or _UNAVAILABLE_LABELS[entry.access]
        rows.append([entry.name, " ".join(entry.conditions), entry.title, location])
    notes = [
        "Choose a condition as NAME:CONDITION; the first is the default.",
        "--dataset also accepts a directory, a pyannote database.yml, or a Kaldi, NeMo or lhotse "
        "manifest.",
    ]
    table = TextTable("", [header], rows, notes, label_column_count=len(header))
    records = [asdict(entry) | {"conditions": " ".join(entry.conditions)} for entry in entries]
    print(render_tables(format, lambda: [table], lambda: records))


def register_dataset(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A known corpus, or a new name for your own.")
    ],
    path: Annotated[
        str,
        typer.Argument(metavar="PATH", help="Its directory, or any path that --dataset accepts."),
    ],
) -> None:
    """Register a corpus under a name, without copying it.

    \b
    Example:
      harness datasets add rt06dev /corpora/rt06dev
    """
    from harness_datasets import add_dataset

    print(f"registered {_describe_dataset(add_dataset(name, path))}")


def print_dataset_report(
    dataset: Annotated[
        str, typer.Argument(metavar="DATASET", help="NAME[:CONDITION] or PATH, as for --dataset.")
    ],
    quick: Annotated[
        bool, typer.Option("--quick", help="Read only the audio files' headers.")
    ] = False,
    format: Format = "text",
) -> None:
    """Report a corpus's hours, speakers, overlap and problems.

    The exit status is 1 if there is a problem.

    \b
    Example:
      harness datasets check rt06dev:mdm
    """
    from harness.cli.dataset_check_table import render_dataset_report
    from harness.common.table_formats import validate_format
    from harness_datasets import check_dataset

    validate_format(format)
    report = check_dataset(dataset, decode=not quick)
    print(render_dataset_report(report, format))
    if report.problems:
        raise typer.Exit(1)


def download_datasets(
    datasets: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME",
            help="NAME[:CONDITION] from `harness datasets list`. harper-valley, ami, voxconverse "
            "and alimeeting select both splits.",
        ),
    ],
    to: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The corpus directory, which may already contain some files."
        ),
    ] = None,
    mirror: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="HARNESS_MIRROR",
            help="A server that serves https://HOST/PATH as MIRROR/HOST/PATH.",
        ),
    ] = None,
) -> None:
    """Download free corpora. Safe to interrupt and run again.

    \b
    Example:
      harness datasets fetch harper-valley
    """
    from harness_datasets import fetch_dataset
    from harness_datasets.corpora.registry import expand_corpus_family

    for dataset in datasets:
        name, separator, condition = dataset.lower().partition(":")
        for split_name in expand_corpus_family(name):
            fetched = fetch_dataset(split_name + separator + condition, to=to, mirror=mirror)
            print(f"fetched {_describe_dataset(fetched)}")


def _describe_dataset(dataset: Dataset) -> str:
    from harness_datasets.messages import format_count
    from harness_datasets.spans import sum_durations

    hours = sum(sum_durations(recording.uem) for recording in dataset.recordings) / 3600
    return (
        f"{dataset.name}: {format_count(len(dataset.recordings), 'recording')}, {hours:.2f} hours"
    )
