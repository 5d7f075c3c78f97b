"""`harness fuse`: combine stored outputs into one more method of a run."""

from typing import Annotated

import typer

from harness.cli.analysis_options import ProtocolName
from harness.cli.completion import complete_stored_methods
from harness.cli.options import RunDirectory


def fuse_methods(
    run: RunDirectory,
    method: Annotated[
        list[str],
        typer.Option(
            metavar="NAMES",
            help="Two or more methods, or labels such as 'gmm-bic k=16'.",
            autocompletion=complete_stored_methods,
        ),
    ],
    name: Annotated[
        str, typer.Option(metavar="NAME", help="The fusion's name in tables.")
    ] = "fused",
    protocol: ProtocolName = "forgiving",
) -> None:
    """Combine methods' stored outputs by DOVER-Lap.

    Nothing is diarized again. For the oracle that takes the best method for each recording, see
    `harness table --best method`.

    \b
    Example:
      harness fuse runs/ami --method vbx,spectral,rpn --name fused
    """
    from harness.analysis.query.coordinates import format_corpus_labels
    from harness.analysis.tables.metric_table import table
    from harness.experiment.fuse_results import fuse_results
    from harness.scoring.protocol import choose_protocol

    resolved_protocol = choose_protocol(protocol)
    results = fuse_results(run, method, name=name)
    where = {"method": results["method"].to_numpy(), "dataset": format_corpus_labels(results)}
    summary = table(run, protocol=resolved_protocol, where=where, intervals=False)
    print(summary.render("text"))
