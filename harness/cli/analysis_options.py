"""Arguments and options of the commands that analyze runs."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.completion import complete_stored_methods


def _make_option(flag: str, metavar: str, help: str) -> object:
    return typer.Option(flag, metavar=metavar, help=help)


METRIC_NAMES = (
    "der, speaker_error, miss_rate, false_alarm_rate, jer, purity, coverage, "
    "speaker_count_error, speaker_count_accuracy, speakers_found, speakers_present, speed, "
    "{speech,overlap,change}_{precision,recall,f1}, bcubed_f1 or nmi"
)
METRIC_SET_NAMES = "attribution (the causes of DER), detection or clustering"
BREAKDOWN_AXES = "speakers_present, overlap_ratio, protocol, turn_length, change_distance"

Runs = Annotated[list[Path], typer.Argument(metavar="RUN", help="Run directories.")]
Metrics = Annotated[
    list[str] | None,
    _make_option(
        "--metric",
        "NAMES",
        f"One or more of {METRIC_NAMES}; or the set {METRIC_SET_NAMES}. [default: der]",
    ),
]
Format = Annotated[str, _make_option("--format", "FORMAT", "text, markdown, csv, latex or json.")]
FigureFormat = Annotated[str, _make_option("--figure-format", "FORMAT", "pdf, svg or png.")]
ProtocolName = Annotated[
    str,
    _make_option(
        "--protocol",
        "NAME",
        "forgiving (0.25 s collar, overlap not scored), fair (0.25 s collar), full (no collar) "
        "or overlap-only.",
    ),
]
Collar = Annotated[
    float | None,
    _make_option(
        "--collar",
        "SECONDS",
        "Unscored time on each side of a reference boundary. [default: the protocol's]",
    ),
]
Overlap = Annotated[
    bool | None,
    typer.Option(
        "--score-overlap/--skip-overlap",
        help="Whether overlapped speech is scored. [default: the protocol's]",
    ),
]
Scorer = Annotated[
    str, _make_option("--scorer", "NAME", "nist (md-eval's rules) or pyannote (pyannote.metrics).")
]
Reference = Annotated[
    Path | None,
    _make_option("--ref", "PATH", "Rescore against this annotation file or directory."),
]
Where = Annotated[
    list[str] | None,
    _make_option(
        "--where",
        "FILTER",
        "Filter on any axis, as in k=4,8 or theta=0.6:0.7 or 'method!=ccr' or 'k>=8' "
        "or 'recording=EN*'. Repeatable.",
    ),
]
Methods = Annotated[
    list[str] | None,
    typer.Option(
        "--method",
        metavar="NAMES",
        help="Keep only these methods.",
        autocompletion=complete_stored_methods,
    ),
]
DisplayNames = Annotated[
    list[str] | None,
    _make_option(
        "--display-name", "NAME=TEXT", "Print TEXT for a method, corpus or axis. Repeatable."
    ),
]
Datasets = Annotated[
    list[str] | None,
    _make_option("--dataset", "NAMES", "Keep only these corpora: NAME[:CONDITION]."),
]
Durations = Annotated[
    list[str] | None, _make_option("--durations", "SECONDS", "Keep only these durations: 100,full.")
]
Bins = Annotated[
    list[str] | None,
    _make_option("--bins", "AXIS=EDGES", "Divide a numeric axis, as in snr=0,10,20. Repeatable."),
]
Pools = Annotated[
    list[str] | None, _make_option("--pool", "NAMES", "Pool corpora: A,B or all. Repeatable.")
]
Best = Annotated[
    list[str] | None,
    _make_option(
        "--best",
        "AXES",
        "Select the best values of these parameters, or of all, or the best method. An oracle "
        "without --tune-on.",
    ),
]
BestPer = Annotated[
    str,
    _make_option("--best-per", "SCOPE", "Select per dataset, recording or segment."),
]
TuneOn = Annotated[
    str | None,
    _make_option("--tune-on", "NAME", "Tune parameters on this corpus; report on the others."),
]
Baseline = Annotated[
    str | None,
    typer.Option(
        "--baseline",
        metavar="METHOD",
        autocompletion=complete_stored_methods,
        help="A method, or a label such as 'gmm-bic k=16 g=5'. "
        "[default: the method named baseline, or else the first]",
    ),
]
IgnoreGroups = Annotated[
    bool,
    typer.Option("--ignore-groups", help="Resample individual recordings instead of groups."),
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Random seed for resampling.")]
