"""`harness tune` and `harness trials`: search a method's parameters, and print a run's searches."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import analysis_options, options
from harness.cli.options import SingleMethod
from harness.common.limits import DEFAULT_TIME_LIMIT


def tune_method(
    dataset: Annotated[
        list[str], typer.Option(metavar="NAME", help="The corpus to tune on. Repeatable.")
    ],
    method: SingleMethod,
    search: Annotated[
        list[str],
        typer.Option(
            metavar="NAME=RANGE",
            help="LOW:HIGH, LOW:HIGH:log, LOW:HIGH:STEP, or choices such as a,b,c. Repeatable.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run directory.")],
    trials: Annotated[int, typer.Option(metavar="N", help="The total number of trials.")] = 100,
    eval: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Test the winner against the defaults on this corpus."),
    ] = None,
    subset: options.Subset = None,
    eval_subset: Annotated[
        str | None,
        typer.Option(metavar="SUBSET", help="As --subset, of --eval or else of --dataset."),
    ] = None,
    assignments: options.ParameterAssignments = None,
    durations: Annotated[
        str, typer.Option(metavar="SECONDS", help="One segment length, or full.")
    ] = "full",
    sad: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE", help="Speech regions, as for `harness sweep`. [default: reference]"
        ),
    ] = None,
    metric: Annotated[str, typer.Option(metavar="NAME", help="The metric to optimize.")] = "der",
    protocol: analysis_options.ProtocolName = "forgiving",
    collar: analysis_options.Collar = None,
    overlap: analysis_options.Overlap = None,
    scorer: analysis_options.Scorer = "nist",
    seed: Annotated[int, typer.Option(metavar="N", help="The seed of the sampler.")] = 0,
    batch_size: Annotated[
        int, typer.Option(metavar="N", help="The number of trials that run in parallel.")
    ] = 8,
    prune: Annotated[
        bool, typer.Option(help="Stop a trial once it is significantly worse than the best.")
    ] = True,
    name: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The winner's method name. [default: METHOD-tuned]"),
    ] = None,
    cluster: options.Cluster = "local",
    workers: options.Workers = None,
    worker_path: options.WorkerPaths = None,
    time_limit: options.TimeLimit = DEFAULT_TIME_LIMIT,
) -> None:
    """Search for a method's best parameters.

    The winner is saved as a method file. Running the command again resumes the search, or extends
    it to more trials.

    \b
    Example:
      harness tune --dataset dev --eval test --method binary-key-ilp --out runs/ilp \\
          --search theta=0.4:0.8 --search input_factor=0.2:2:log
    """
    from harness.scoring.protocol import choose_protocol
    from harness.tuning.request import build_request
    from harness.tuning.tuner import Tuner

    request = build_request(
        dataset,
        method=method,
        search=options.parse_assignments("--search", search),
        out=out,
        trials=trials,
        eval=eval,
        subset=subset,
        eval_subset=eval_subset,
        parameters=options.parse_assignments("--set", assignments),
        durations=durations,
        sad=sad,
        metric=metric,
        protocol=choose_protocol(protocol, collar=collar, overlap=overlap, scorer=scorer),
        seed=seed,
        batch_size=batch_size,
        prune=prune,
        name=name,
        time_limit=time_limit,
    )
    tuner = Tuner(request, options.parse_worker_paths(worker_path))
    with options.print_resume_hint_on_error(out, lambda: tuner.started):
        result = tuner.run(cluster, workers=workers, progress=True)
    print(result)
    print(f"Saved the winner as {result.method_file}, which --method accepts.", file=sys.stderr)
    if result.comparison and result.comparison.figures["failed"].any():
        sys.exit(f"Some results on the evaluation corpus failed: see `harness status {out}`.")


def print_trials(
    runs: analysis_options.Runs,
    name: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Show only the search whose winner has this name."),
    ] = None,
    format: analysis_options.Format = "text",
) -> None:
    """Print the trials of a run's parameter searches.

    Shows the best trials, the progress and each parameter's effect. The formats csv and json list
    every trial.

    \b
    Example:
      harness trials runs/ilp --format csv
    """
    from harness.analysis.tables.trial_table import tabulate_trials

    print(tabulate_trials(runs, name=name).render(format))
