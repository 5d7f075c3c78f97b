"""The worker job script, built from the `jobqueue.slurm` section of Dask's configuration."""

import math
import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import dask
import platformdirs
from msgspec import Meta, field

from harness.common.errors import HarnessError
from harness.execution.clusters.base import (
    LOOPBACK_ADDRESS,
    build_dask_environment,
    format_worker_resources,
)
from harness.execution.clusters.dask_config import ConfigSection, read_section
from harness.execution.clusters.slurm.directives import SbatchOptions, parse_sbatch_options
from harness.execution.signals import preserve_sigint_handler

with preserve_sigint_handler():  # This import installs a handler that exits with status 0.
    from dask_jobqueue.slurm import SLURMJob

DEFAULT_GIB_PER_CORE = 2
SECONDS_PER_MINUTE = 60
SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86400


class SlurmSettings(ConfigSection):
    """The `jobqueue.slurm` section. See cluster/slurm/dask.yaml for an annotated example."""

    queue: str = ""
    account: str = ""  # Integers are rejected, because YAML reads 0123 as 83.
    walltime: str | int = ""
    cores: Annotated[int, Meta(ge=1)] = 1
    memory: str = ""
    interface: str | None = None
    python: str = ""
    job_script_prologue: list[str] | str = ""
    job_extra_directives: list[str] | str = ""
    gpu_directives: list[str] | str = ""
    worker_extra_args: list[str | int] | str = ""
    shared_temp_directory: str = ""
    log_directory: str = ""
    scheduler_options: dict[str, Any] = field(default_factory=dict)


def read_settings() -> SlurmSettings:
    """Read and validate the `jobqueue.slurm` section."""
    return read_section("jobqueue.slurm", SlurmSettings)


def read_sbatch_options(gpu_count: int) -> SbatchOptions:
    """Read the options that directives or sbatch's environment variables set for a job."""
    return parse_sbatch_options(_list_directives(gpu_count))


def read_walltime_seconds(gpu_count: int) -> float:
    """Read the shortest walltime that a job can get. A `--time` directive overrides `walltime`."""
    options = read_sbatch_options(gpu_count)
    walltime_seconds = parse_walltime(options.time or read_settings().walltime)
    return min(walltime_seconds, parse_walltime(options.time_min))


def get_shared_directory() -> Path:
    """Return the directory that both the client and the compute nodes can read and write."""
    default_directory = platformdirs.user_state_path("diarization-harness")
    return _expand_path(read_settings().shared_temp_directory or str(default_directory))


def get_log_directory(private_directory: Path) -> Path:
    """Return the configured directory for job logs, or `private_directory` if none is set."""
    log_directory = read_settings().log_directory
    return _expand_path(log_directory) if log_directory else private_directory


def parse_walltime(walltime: str | int) -> float:
    """Convert a time limit in sbatch's syntax to seconds. No limit, or 0, gives infinity."""
    # YAML reads an unquoted 12:00:00 as the base-60 integer 43200.
    if isinstance(walltime, int) and walltime >= 60:
        raise HarnessError(
            f"jobqueue.slurm.walltime was read as the number {walltime}: "
            'put it in quotes, as in "12:00:00"'
        )
    if str(walltime).lower() in ("", "infinite", "unlimited"):
        return math.inf
    match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(walltime))
    if match is None:
        raise HarnessError(
            f"jobqueue.slurm's walltime or --time is {walltime!r}: "
            'use sbatch\'s syntax, as in "02:00:00"'
        )
    days = match[1]
    fields = [int(text) for text in match[2].split(":")]
    units = [SECONDS_PER_MINUTE, 1]
    if days or len(fields) == 3:
        units.insert(0, SECONDS_PER_HOUR)
    seconds = int(days or 0) * SECONDS_PER_DAY
    seconds += sum(value * unit for value, unit in zip(fields, units, strict=False))
    return seconds or math.inf


def render_job_script(
    scheduler_address: str, job_name: str, private_directory: Path, gpu_count: int = 0
) -> str:
    """Render the script of a job that runs one Dask worker, with one thread per core.

    Parameters
    ----------
    scheduler_address
        The address to which the worker connects.
    job_name
        The SLURM job name.
    private_directory
        Directory that contains cert.pem and key.pem, and by default receives the job logs.
    gpu_count
        The number of GPUs to request. A job that has any runs one task at a time.

    Returns
    -------
    str
        The script, for sbatch.
    """
    settings = read_settings()
    _validate_resources(settings, gpu_count)
    core_count = 1 if gpu_count else settings.cores
    log_directory = str(get_log_directory(private_directory))
    escaped_log_directory = log_directory.replace("%", "%%").replace('"', r"\"")
    cert_path = shlex.quote(str(private_directory / "cert.pem"))
    key_path = shlex.quote(str(private_directory / "key.pem"))
    options = ["--tls-ca-file", cert_path, "--tls-cert", cert_path, "--tls-key", key_path]
    options += ["--no-dashboard", "--dashboard-address", LOOPBACK_ADDRESS]
    options += format_worker_resources(core_count, gpu_count)
    exports = [
        f"export {name}={shlex.quote(value)}" for name, value in build_dask_environment().items()
    ]
    try:
        with dask.config.set({"jobqueue.slurm.log-directory": None}):
            job = SLURMJob(
                scheduler=shlex.quote(scheduler_address),
                name="$SLURM_JOB_ID@$SLURM_CLUSTER_NAME",
                walltime=read_sbatch_options(gpu_count).time or None,
                job_name=job_name,
                cores=core_count,
                memory=settings.memory or f"{DEFAULT_GIB_PER_CORE * core_count}GiB",
                processes=1,
                nanny=False,
                protocol="tls",
                python=settings.python or shlex.quote(sys.executable),
                worker_extra_args=[*_convert_to_lines(settings.worker_extra_args), *options],
                job_extra_directives=[
                    f'--output="{escaped_log_directory}/%j.log"',
                    *_list_directives(gpu_count),
                ],
                job_script_prologue=[*exports, *_convert_to_lines(settings.job_script_prologue)],
            )
    except (TypeError, ValueError) as error:
        raise HarnessError(
            f"invalid jobqueue.slurm settings in Dask's configuration ({error}): "
            "compare them with cluster/slurm/dask.yaml"
        ) from None
    return str(job.job_script())


def _list_directives(gpu_count: int) -> list[str]:
    settings = read_settings()
    directives = _convert_to_lines(settings.job_extra_directives)
    if not gpu_count:
        return directives
    gpu_directives = [
        line.replace("{gpus}", str(gpu_count))
        for line in _convert_to_lines(settings.gpu_directives)
    ]
    if not parse_sbatch_options(gpu_directives).requests_gpus:
        gpu_directives.append(f"--gres=gpu:{gpu_count}")
    return directives + gpu_directives


def _validate_resources(settings: SlurmSettings, gpu_count: int) -> None:
    """Reject a walltime that does not parse, and a memory size without a unit."""
    read_walltime_seconds(gpu_count)
    if settings.memory.isdigit():  # Dask would read it as bytes, and sbatch as megabytes.
        raise HarnessError(f"jobqueue.slurm.memory is {settings.memory}: give a unit, as in 16GiB")


def _expand_path(path: str) -> Path:
    return Path(os.path.expandvars(path)).expanduser().absolute()


def _convert_to_lines(value: Sequence[object]) -> list[str]:
    return value.splitlines() if isinstance(value, str) else [str(line) for line in value]
