"""Dry runs: the SLURM job script, the Kubernetes manifest and validation of their settings."""

import math
import os
import shlex
from pathlib import Path
from unittest import mock

import dask
import pytest
import yaml

from harness.common.errors import HarnessError, HarnessWarning
from harness.execution.pool import render_submission
from tests.support import run_cli, run_cli_expecting_error

PROFILE_DIRECTORY = Path(__file__).parents[4] / "cluster"
IMAGE = "registry.example.org/diarization-harness:0.2.0"


def render_profile(cluster, *replacements):
    """Render the submission for the shipped profile, after (old, new) text replacements."""
    pytest.importorskip({"slurm": "dask_jobqueue", "kubernetes": "dask_kubernetes"}[cluster])
    text = (PROFILE_DIRECTORY / cluster / "dask.yaml").read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new, 1)
    configuration = dask.config.merge(*dask.config.defaults, yaml.safe_load(text))
    with mock.patch.dict(dask.config.config, configuration, clear=True):
        return render_submission(cluster, 5)


def test_job_script_applies_settings_and_quotes_paths(tmp_path):
    shared_directory = tmp_path / "it's; here"
    lines = render_profile(
        "slurm",
        ("queue: null", "queue: long"),
        ("cores: 1", 'cores: "8"'),
        ("shared-temp-directory: null", f"shared_temp_directory: {shared_directory}"),
    ).splitlines()
    assert {"#SBATCH -p long", "#SBATCH --mem=16G", "#SBATCH -t 01:00:00"} <= set(lines)
    arguments = shlex.split(lines[-1])
    assert arguments[arguments.index("--nthreads") + 1] == "8"
    assert Path(arguments[arguments.index("--tls-key") + 1]).parents[1] == shared_directory
    assert not shared_directory.exists()


@pytest.mark.parametrize(
    ("walltime", "expected_seconds"),
    [
        (30, 1800),
        ("5:30", 330),
        ("2:00:01", 7201),
        ("1-2", 93600),
        ("1-0:5", 86700),
        ("0", math.inf),
    ],
)
def test_parse_walltime_matches_sbatch(walltime, expected_seconds):
    job_script = pytest.importorskip("harness.execution.clusters.slurm.job_script")
    assert job_script.parse_walltime(walltime) == expected_seconds


def test_manifest_applies_settings():
    manifest = render_profile(
        "kubernetes",
        (IMAGE, "lab/harness:7"),
        ("env: {}", "env: {A: 1}"),
        ("pod: {}", "pod: {priorityClassName: b}"),
    )
    worker = yaml.safe_load(manifest)["spec"]["worker"]
    (container,) = worker["spec"]["containers"]
    assert (worker["replicas"], worker["spec"]["priorityClassName"]) == (5, "b")
    assert container["image"] == "lab/harness:7"
    assert {"name": "A", "value": "1"} in container["env"]
    assert container["volumeMounts"][0]["name"] == worker["spec"]["volumes"][0]["name"]


@pytest.mark.parametrize(
    ("cluster", "old", "new", "message"),
    [
        ("slurm", '"01:00:00"', "12:00:00", "read as the number 43200: put it in quotes"),
        ("slurm", "account: null", "account: 0123", r"slurm\.account .* in quotes"),
        ("slurm", "memory: null", "memory: 16", r"slurm\.memory .* in quotes"),
        ("slurm", "memory: null", "memory: lots", "invalid jobqueue.slurm settings .*lots"),
        ("slurm", "memory: null", 'memory: "16000"', "give a unit"),
        ("slurm", '"01:00:00"', "2h", "use sbatch's syntax"),
        ("slurm", "directives: []", "directives: [--time=2h]", "use sbatch's syntax"),
        ("slurm", "directives: []", "directives: [--time]", "invalid entry '--time'"),
        ("slurm", "queue: null", "partition: gpu", "did you mean queue"),
        ("slurm", "cores: 1", "cores: 0", r"slurm\.cores .*>= 1"),
        ("slurm", "queue: null", "qeue: long", r"slurm\.qeue .*did you mean queue"),
        ("slurm", "worker-timeout", "worker-timout", "did you mean worker-timeout"),
        ("slurm", "1 hour", "a while", "'a while': expected a duration"),
        ("kubernetes", IMAGE, "null", "no image is set"),
        ("kubernetes", "namespace: null", "namespace: 2024", r"\.namespace .* in quotes"),
        ("kubernetes", "volume-mounts", "volumeMounts", "did you mean volume-mounts"),
        ("kubernetes", "5 minutes", "soon", "idle-timeout .*expected a duration"),
        ("kubernetes", "pod: {}", "name: a-{usr}", "unknown field 'usr'"),
        ("kubernetes", "pod: {}", "name: a-{uuid", r"kubernetes\.name=.* is invalid"),
        ("kubernetes", "pod: {}", "name: a-{}", r"kubernetes\.name=.* is invalid"),
    ],
)
def test_error_names_invalid_setting(cluster, old, new, message):
    with pytest.raises(HarnessError, match=message):
        render_profile(cluster, (old, new))


@pytest.mark.parametrize("replacement", [("jobqueue:", "jobque:"), ("  slurm:", "  SLURM:")])
def test_misspelled_section_warns(replacement):
    with pytest.warns(HarnessWarning, match=r"did you mean jobqueue\.slurm"):
        render_profile("slurm", replacement)


def test_profile_accepts_bom_and_crlf_and_is_rejected_if_missing_or_malformed(tmp_path):
    expected_script = render_profile("slurm")
    profile_path = tmp_path / "site.yaml"
    command = ["sweep", "--dataset=demo", "--method=aspg", "--cluster=slurm", "--dry-run"]
    options = {"cwd": tmp_path, "env": os.environ | {"DASK_CONFIG": str(profile_path)}}
    assert "site.yaml, which does not exist" in run_cli_expecting_error(*command, **options)

    text = (PROFILE_DIRECTORY / "slurm/dask.yaml").read_text()
    profile_path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert expected_script.strip() in run_cli(*command, **options).stdout

    profile_path.write_text(text.replace("    queue", "\tqueue"))
    (line,) = run_cli_expecting_error(*command, **options).splitlines()
    assert "site.yaml' is malformed" in line


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_invalid_cluster_request_is_rejected_before_run_is_created(tmp_path, flags):
    command = ["sweep", "--dataset=demo", "--method=aspg", *flags]
    stderr = run_cli_expecting_error(*command, "--cluster=slrum", cwd=tmp_path)
    assert "did you mean 'slurm'" in stderr
    stderr = run_cli_expecting_error(*command, "--workers=0", cwd=tmp_path)
    assert "(--workers) must be 1 or more, got 0" in stderr
    assert not list(tmp_path.iterdir())


def test_local_cluster_has_empty_submission():
    assert render_submission("local", None) == ""


@pytest.mark.parametrize(
    ("directive", "expected_lines"),
    [
        ("--partition=gpu", ["--partition=gpu", "--gres=gpu:1"]),
        ("--gres=gpu:a100:{gpus}", ["--gres=gpu:a100:1"]),
        ("--gpus={gpus}", ["--gpus=1"]),
    ],
)
def test_only_gpu_jobs_request_gpus(directive, expected_lines):
    scripts = render_profile("slurm", ("gpu-directives: []", f'gpu-directives: ["{directive}"]'))
    _, cpu_script, gpu_script = scripts.split("#!")
    for script, expected in (cpu_script, []), (gpu_script, expected_lines):
        lines = [line for line in script.splitlines() if line.startswith("#SBATCH --")]
        assert [line.removeprefix("#SBATCH ") for line in lines[3:]] == expected


def test_scheduler_pod_reserves_no_gpu():
    manifest = render_profile(
        "kubernetes", ("{ memory: 4Gi }", "{ memory: 4Gi, nvidia.com/gpu: 1 }")
    )
    spec = yaml.safe_load(manifest)["spec"]
    limits = {
        role: spec[role]["spec"]["containers"][0]["resources"]["limits"]
        for role in ("scheduler", "worker")
    }
    assert limits == {
        "scheduler": {"memory": "4Gi"},
        "worker": {"memory": "4Gi", "nvidia.com/gpu": 1},
    }
