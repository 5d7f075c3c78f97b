"""Sweeps on a Kubernetes control plane with the Dask operator."""

import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import psutil
import pytest
import yaml

from harness.execution.clusters import autoscaling
from harness.execution.pool import open_pool
from tests.cluster.rig import (
    PROFILE_DIRECTORY,
    SweepProcess,
    assert_requires_client_certificate,
    assert_scales_with_workload,
    run_command,
    run_gpu_sweep,
)
from tests.processes import is_process_alive, wait_until


def list_resource_kinds():
    """List the kind of each sweep resource, except DaskClusters that await finalization."""
    kinds = "pods,deployments,secrets,daskworkergroups,daskclusters"
    items = json.loads(run_command("kubectl", "get", kinds, "--output=json"))["items"]
    return [
        item["kind"]
        for item in items
        if item["kind"] != "DaskCluster" or "deletionTimestamp" not in item["metadata"]
    ]


def count_worker_pods():
    selector = "--selector=dask.org/component=worker"
    return len(run_command("kubectl", "get", "pods", selector, "--output=name").split())


def get_pod_name(pid):
    return Path(psutil.Process(pid).environ()["HOME"]).name


@pytest.fixture
def sweep(tmp_path):
    sweep = SweepProcess(tmp_path, "kubernetes")
    volumes = [{"name": "corpora", "emptyDir": {}}]  # The rig has no persistent storage.
    sweep.add_config(kubernetes={"volumes": volumes})
    yield sweep
    sweep.terminate_client()
    try:
        assert "Pod" not in list_resource_kinds()
    finally:
        options = ["--all", "--wait=false", "--cascade=foreground"]
        run_command("kubectl", "delete", "daskclusters", *options)
        wait_until(lambda: not list_resource_kinds())


@pytest.fixture
def job_service_account(sweep):
    """Apply the shipped manifests, and restrict the sweep to the permissions of their Job."""
    for name in "network-policy.yaml", "job.yaml":
        run_command("kubectl", "apply", "--filename", PROFILE_DIRECTORY / "kubernetes" / name)
    kubeconfig_path = Path(shutil.copy(sweep.environment["KUBECONFIG"], sweep.directory))
    kubeconfig = yaml.safe_load(kubeconfig_path.read_text())
    token = run_command("kubectl", "create", "token", "harness").strip()
    kubeconfig["users"][0]["user"]["token"] = token
    kubeconfig_path.write_text(yaml.safe_dump(kubeconfig))
    sweep.environment["KUBECONFIG"] = str(kubeconfig_path)


@pytest.mark.usefixtures("job_service_account")
def test_sweep_recovers_from_deleted_pod_and_killed_worker(sweep, local_results):
    sweep.start_until_blocked()
    assert_requires_client_certificate(("127.0.0.1", 8786))

    pid = sweep.wait_for_blocked_runners()[0]
    run_command("kubectl", "delete", "pod", get_pod_name(pid))
    wait_until(lambda: not is_process_alive(pid))

    pid = sweep.wait_for_blocked_runners()[0]
    psutil.Process(pid).parent().kill()
    wait_until(lambda: not is_process_alive(pid))

    sweep.wait_for_blocked_runners()
    sweep.assert_completes_with(local_results)


@pytest.mark.usefixtures("job_service_account")
def test_interrupted_client_deletes_pods_and_resumes(sweep, local_results):
    for signal_number in signal.SIGINT, signal.SIGTERM:
        pids = sweep.start_until_blocked()
        sweep.interrupt_client(signal_number)
        assert "Pod" not in list_resource_kinds()
        wait_until(lambda pids=pids: not any(map(is_process_alive, pids)))
    sweep.unblock_tasks()
    sweep.start_client()
    sweep.assert_completes_with(local_results)


def test_operator_deletes_cluster_of_killed_client(sweep):
    sweep.add_config(kubernetes={"name": "inside", "idle-timeout": "10s"})
    sweep.start_until_blocked()
    sweep.process.kill()
    wait_until(lambda: not list_resource_kinds())


def test_pod_count_scales_with_workload(sweep, monkeypatch):
    monkeypatch.setattr(autoscaling, "SCALE_DOWN_DELAY_SECONDS", 1)
    with dask.config.set({"kubernetes.image": "rig"}), open_pool("kubernetes", workers=3) as pool:
        assert_scales_with_workload(pool, count_worker_pods, sweep.directory)


def test_unschedulable_pod_is_reported(sweep):
    sweep.add_config(kubernetes={"resources": {"requests": {"cpu": "1000"}}})
    sweep.add_config(harness={"worker-timeout": "10s"})
    assert "Insufficient cpu" in sweep.run_expecting_error()


@pytest.mark.usefixtures("job_service_account")
def test_missing_permissions_are_reported(sweep):
    sweep.add_config(kubernetes={"namespace": "kube-public"})
    assert "forbidden" in sweep.run_expecting_error()


@pytest.mark.usefixtures("job_service_account")
def test_only_gpu_worker_pods_reserve_a_device(sweep):
    def list_gpu_limits():
        """Return the limit of each pod by name, once the GPU pod exists."""
        assert not future.done(), future.result()
        pods = json.loads(run_command("kubectl", "get", "pods", "--output=json"))["items"]
        limits = {
            pod["metadata"]["name"]: pod["spec"]["containers"][0]["resources"]["limits"].get(
                "nvidia.com/gpu"
            )
            for pod in pods
        }
        return limits if any(limits.values()) else None

    cache_directory = str(sweep.directory / "cache")
    sweep.add_config(kubernetes={"env": {"HARNESS_CACHE": cache_directory}})
    with ThreadPoolExecutor() as executor:
        future = executor.submit(run_gpu_sweep, sweep, "1:3")
        limits = wait_until(list_gpu_limits)
        stage_calls = future.result()
    assert len(limits) >= 3  # The scheduler and a worker of each group.
    assert all(limit == ("1" if "-gpu1-" in name else None) for name, limit in limits.items())
    assert len(stage_calls) == 3
    assert all(device == "0" and "-gpu1-" in name for device, _, name in stage_calls)
