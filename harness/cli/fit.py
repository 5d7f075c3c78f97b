"""`harness fit`: fit the ASPG rule and save it as a method file."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import analysis_options as options


def fit_rule(
    runs: options.Runs,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Output TOML file. [default: RUN/NAME.toml]")
    ] = None,
    name: Annotated[
        str, typer.Option(metavar="NAME", help="The rule's name in tables.")
    ] = "aspg-fitted",
    metric: Annotated[
        str, typer.Option(metavar="NAME", help="The metric that selects k and g.")
    ] = "speaker_error",
    format: options.Format = "text",
    dataset: options.Datasets = None,
    durations: options.Durations = None,
    where: options.Where = None,
    protocol: options.ProtocolName = "forgiving",
    collar: options.Collar = None,
    overlap: options.Overlap = None,
    seed: options.Seed = 0,
) -> None:
    """Fit the ASPG rule, and save it as a method file.

    The run must be a sweep of gmm-bic over durations, k and g.

    \b
    Examples:
      harness sweep --dataset demo --method gmm-bic --k 2,4,8,16 --g 3:5 --out runs/grid
      harness fit runs/grid --out rule.toml
      harness sweep --dataset OTHER --method aspg,rule.toml
    """
    from harness.analysis.aspg.fitting import fit
    from harness.analysis.query.filters import combine_filters
    from harness.common.table_formats import validate_format
    from harness.scoring.protocol import choose_protocol
    from harness.store.run import get_run_directory

    validate_format(format)
    rule = fit(
        runs,
        metric=metric,
        protocol=choose_protocol(protocol, collar=collar, overlap=overlap),
        where=combine_filters(where or (), dataset=dataset, duration=durations),
        seed=seed,
    )
    print(rule.render(format))
    rule_path = rule.save(out or get_run_directory(runs[0]) / f"{name}.toml", name)
    command = f"harness sweep --dataset OTHER --method aspg,{shlex.quote(str(rule_path))}"
    print(f"Saved. To evaluate it: {command}", file=sys.stderr)
