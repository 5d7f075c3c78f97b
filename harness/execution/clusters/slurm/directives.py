"""The sbatch options that the harness must know about, wherever the user sets them."""

import argparse
import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from harness.common.errors import HarnessError


@dataclass(frozen=True)
class SbatchOptions:
    """The effective values of sbatch's options. An option that is not set is an empty string.

    Attributes
    ----------
    time, time_min
        The walltime, and the value to which SLURM may lower it.
    clusters
        Comma-separated names of the clusters that may receive the job.
    requests_gpus
        Whether an option allocates GPUs.
    """

    time: str
    time_min: str
    clusters: str
    requests_gpus: bool


def parse_sbatch_options(directives: Iterable[str]) -> SbatchOptions:
    """Apply sbatch's precedence: its environment variables, and then the last directive."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--time", "-t", default="")
    parser.add_argument("--time-min", default="")
    parser.add_argument("--clusters", "--cluster", "-M", default="")
    parser.add_argument("--gres", default="")
    parser.add_argument("--gpus", "-G", "--gpus-per-node", "--gpus-per-task", default="")
    values, _ = parser.parse_known_args([])
    for directive in directives:
        try:
            parser.parse_known_args(shlex.split(directive, comments=True), values)
        except (argparse.ArgumentError, ValueError) as error:
            raise HarnessError(
                f"invalid entry {directive!r} among jobqueue.slurm's directives: {error}"
            ) from None
    environment_clusters = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS")
    return SbatchOptions(
        time=os.environ.get("SBATCH_TIMELIMIT") or values.time,
        time_min=values.time_min,
        clusters=environment_clusters or values.clusters,
        requests_gpus=bool(values.gpus) or "gpu" in values.gres,
    )
