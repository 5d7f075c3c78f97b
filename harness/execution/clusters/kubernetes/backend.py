"""Lifecycle and scaling of a DaskCluster resource, whose pods the Dask operator runs.

This module creates the resource itself, because the KubeCluster class of dask-kubernetes supports
neither TLS nor a startup timeout.
"""

import json
import socket
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import httpx
import kr8s
import yaml
from distributed import Client, Security
from kr8s.objects import Deployment, Pod, Secret, new_class

from harness.common.errors import HarnessError, HarnessWarning
from harness.execution.clusters.autoscaling import (
    DEFAULT_MAX_WORKERS,
    AutoscalingBackend,
    list_removable_replicas,
)
from harness.execution.clusters.base import ClusterBackend, connect_client
from harness.execution.clusters.kubernetes.manifest import (
    SCHEDULER_PORT,
    build_cluster_manifest,
    build_gpu_group_manifest,
    format_cluster_name,
    read_settings,
)
from harness.execution.progress import format_duration
from harness.execution.worker.runner import RunnerConfig

POLL_SECONDS = 0.5
DELETE_TIMEOUT_SECONDS = 60
FATAL_POD_STATES = {"CrashLoopBackOff", "ErrImageNeverPull", "InvalidImageName"}
API_ERRORS = (kr8s.ServerError, kr8s.NotFoundError, kr8s.APITimeoutError, httpx.HTTPError)

DaskCluster = new_class("DaskCluster", "kubernetes.dask.org/v1", asyncio=False)
WorkerGroup = new_class("DaskWorkerGroup", "kubernetes.dask.org/v1", asyncio=False)


class KubernetesBackend(AutoscalingBackend):
    """A worker group of a DaskCluster, with one worker thread per pod.

    Kubernetes replaces lost pods. A failed API request is retried at the next poll.
    """

    default_worker_timeout = "10 minutes"

    def __init__(
        self,
        client: Client,
        max_workers: int | None,
        cluster: Any,
        group_name: str,
        gpu_count: int = 0,
    ) -> None:
        super().__init__(client, max_workers, 1, gpu_count)
        self._cluster = cluster
        self._worker_group = WorkerGroup(group_name, namespace=cluster.namespace)
        self._replica_count = 1  # Every group is created with one pod.

    def create_gpu_backend(self, gpu_count: int) -> ClusterBackend:
        """Add a worker group whose pods have GPUs."""
        cluster = self._cluster
        group = WorkerGroup(build_gpu_group_manifest(cluster.name, cluster.namespace, gpu_count))
        try:
            group.create()
        except API_ERRORS as error:
            raise HarnessError(
                f"cannot create the workers for gpus={gpu_count} ({error}): check "
                "kubernetes.gpu-pod, and that you have the permissions in "
                "cluster/kubernetes/job.yaml"
            ) from None
        return KubernetesBackend(self.client, self._max_workers, cluster, group.name, gpu_count)

    def count_replicas(self, thread_count: int) -> int:
        """Return the number of worker pods last requested."""
        return self._replica_count

    def add_replicas(self, count: int) -> None:
        """Request `count` additional worker pods."""
        with suppress(*API_ERRORS):
            self._set_replica_count(self._replica_count + count)

    def remove_replicas(self, count: int, busy_by_name: dict[str, bool]) -> None:
        """Delete up to `count` pending or idle workers.

        The operator cannot select them, because it cannot query a scheduler that requires TLS.
        """
        with suppress(*API_ERRORS):
            deployments = {
                deployment.name: deployment for deployment in self._list_group_resources(Deployment)
            }
            if len(deployments) > self._replica_count:  # An earlier removal is still in progress.
                return
            removed_names = list_removable_replicas(list(deployments), busy_by_name)[:count]
            if not removed_names:
                return
            for name in removed_names:
                deployments[name].delete()
            self._set_replica_count(len(deployments) - len(removed_names))

    def diagnose_missing_workers(self) -> str:
        """Report the states of the worker pods."""
        return _diagnose_pods(self._list_group_resources(Pod))

    def _list_group_resources(self, resource_class: Any) -> list[Any]:
        return [
            resource
            for resource in _list_resources(self._cluster, resource_class, "worker")
            if resource.labels.get("dask.org/workergroup-name") == self._worker_group.name
        ]

    def _set_replica_count(self, replica_count: int) -> None:
        self._worker_group.patch({"spec": {"worker": {"replicas": replica_count}}})
        self._replica_count = replica_count


def render_submission(max_workers: int | None) -> str:
    """Render the DaskCluster manifest as YAML, for a dry run."""
    name = format_cluster_name("id")
    namespace = read_settings().namespace or "default"
    manifest = build_cluster_manifest(name, namespace, max_workers or DEFAULT_MAX_WORKERS)
    # The JSON round trip copies shared objects, which YAML would write as aliases.
    return yaml.safe_dump(json.loads(json.dumps(manifest)), sort_keys=False)


@contextmanager
def open_backend(runner_config: RunnerConfig, max_workers: int | None) -> Iterator[ClusterBackend]:
    """Create a DaskCluster with a new TLS key, connect to it, and delete it on exit."""
    name = format_cluster_name(runner_config.pool_id[:8])
    security = Security.temporary()
    with ExitStack() as stack:
        try:
            cluster = stack.enter_context(_create_cluster(name, security))
            scheduler_pod = _wait_for_scheduler(cluster)
            host, port = f"{name}-scheduler.{cluster.namespace}.svc", SCHEDULER_PORT
            if not _is_resolvable(host):  # The client runs outside Kubernetes.
                host = "127.0.0.1"
                port_forward = scheduler_pod.portforward(SCHEDULER_PORT, _find_free_port(host))
                port = stack.enter_context(port_forward)
            client = stack.enter_context(connect_client(f"tls://{host}:{port}", security=security))
        except (*API_ERRORS, OSError) as error:
            raise HarnessError(
                f"cannot start a cluster on Kubernetes ({str(error) or type(error).__name__}): "
                "check that kubectl works, that the Dask operator is installed, and that you "
                "have the permissions in cluster/kubernetes/job.yaml"
            ) from None
        yield KubernetesBackend(client, max_workers, cluster, f"{name}-default")


def _find_free_port(host: str) -> int:
    """Let the kernel choose a port. kr8s may choose one that an outgoing connection is using."""
    with socket.create_server((host, 0)) as server:
        return int(server.getsockname()[1])


@contextmanager
def _create_cluster(name: str, security: Security) -> Iterator[Any]:
    """Create the DaskCluster and its TLS Secret, and delete them on exit."""
    # Raises for invalid settings, before the namespace lookup connects to Kubernetes.
    build_cluster_manifest(name, "default", worker_count=1)
    try:
        namespace = read_settings().namespace or kr8s.api().namespace
        cluster = DaskCluster(build_cluster_manifest(name, namespace, worker_count=1))
    except ValueError as error:
        raise HarnessError(
            f"no Kubernetes cluster is configured ({error}): set KUBECONFIG"
        ) from None
    if cluster.exists():
        raise HarnessError(f"the DaskCluster {name} exists: put {{uuid}} in kubernetes.name")
    try:
        cluster.create()
        owner = {key: cluster.raw[key] for key in ("apiVersion", "kind")}
        owner |= {"name": name, "uid": cluster.metadata.uid}
        metadata = {"name": name, "namespace": namespace, "ownerReferences": [owner]}
        tls_config = security.get_tls_config_for_role("worker")
        secret_data = {"cert": tls_config["cert"], "key": tls_config["key"]}
        Secret({"metadata": metadata, "stringData": secret_data}).create()
        yield cluster
    finally:
        _delete_cluster(cluster)


def _wait_for_scheduler(cluster: Any) -> Any:
    """Wait until the scheduler's pod is ready, and return it."""
    ready_timeout = KubernetesBackend.read_worker_timeout()
    creation_timeout = min(ready_timeout, read_settings().resource_timeout)
    start_time = time.monotonic()
    while True:
        pods = _list_resources(cluster, Pod, "scheduler")
        for pod in pods:
            if pod.ready():
                return pod
        elapsed = time.monotonic() - start_time
        timeout = ready_timeout if pods else creation_timeout
        has_failed = any(_get_pod_state(pod).partition(":")[0] in FATAL_POD_STATES for pod in pods)
        if has_failed or elapsed > timeout:
            raise HarnessError(
                f"the Dask scheduler did not start within {format_duration(elapsed)}: "
                f"{_diagnose_pods(pods)}"
            )
        time.sleep(POLL_SECONDS)


def _delete_cluster(cluster: Any) -> None:
    """Delete a DaskCluster and wait for its dependents to disappear.

    The dependents are deleted first, because the operator can delay the deletion of the
    DaskCluster itself by a minute.
    """
    deadline = time.monotonic() + DELETE_TIMEOUT_SECONDS
    with suppress(*API_ERRORS):
        with suppress(kr8s.NotFoundError):
            cluster.delete(propagation_policy="Foreground")
        while time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            groups = _list_resources(cluster, WorkerGroup)
            for group in groups:  # A newly created group has no owner reference yet.
                with suppress(kr8s.NotFoundError):
                    group.delete()
            if groups or _list_resources(cluster, Deployment) or _list_resources(cluster, Pod):
                continue
            return
    if "uid" in cluster.metadata:  # The resource was created.
        command = f"kubectl delete daskcluster {cluster.name} --namespace {cluster.namespace}"
        warnings.warn(f"pods may still be running: run `{command}`", HarnessWarning, stacklevel=1)


def _list_resources(cluster: Any, resource_class: Any, component: str = "") -> list[Any]:
    """List the cluster's resources of one class, optionally only those of one component."""
    labels = {"dask.org/cluster-name": cluster.name}
    if component:
        labels["dask.org/component"] = component
    return list(resource_class.list(namespace=cluster.namespace, label_selector=labels))


def _get_pod_state(pod: Any) -> str:
    """Return "REASON: MESSAGE" for a pod that is waiting, and otherwise its phase."""
    status = pod.raw.get("status", {})
    containers, conditions = status.get("containerStatuses", []), status.get("conditions", [])
    causes = [container.get("state", {}).get("waiting") for container in containers]
    causes += [condition for condition in conditions if condition["status"] == "False"]
    for cause in causes:
        if cause and cause.get("reason"):
            return f"{cause['reason']}: {cause.get('message', '')}".strip(": .")
    return str(status.get("phase", "Pending"))


def _diagnose_pods(pods: list[Any]) -> str:
    if not pods:
        return "no pod was created; check that the Dask operator is running, and the quotas"
    states = "; ".join(sorted({_get_pod_state(pod) for pod in pods}))
    return f"the pods report {states}; check kubernetes.image, resources and volumes"


def _is_resolvable(host: str) -> bool:
    try:
        return bool(socket.getaddrinfo(host, SCHEDULER_PORT))
    except socket.gaierror:
        return False
