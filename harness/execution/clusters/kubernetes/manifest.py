"""The DaskCluster manifest, built from the `kubernetes` section of Dask's configuration."""

import getpass
import math
import os
import re
from typing import Any

import dask
import dask_kubernetes  # noqa: F401  (registers the defaults of that section)
from msgspec import field

from harness.common.errors import HarnessError
from harness.execution.clusters.base import (
    LOOPBACK_ADDRESS,
    build_dask_environment,
    format_worker_resources,
)
from harness.execution.clusters.dask_config import ConfigSection, parse_duration, read_section

type Manifest = dict[str, Any]

SCHEDULER_PORT = 8786
HTTP_PORT = 8787
PORTS_BY_NAME = {"tcp-comm": SCHEDULER_PORT, "http-dashboard": HTTP_PORT}  # The operator's names.
HTTP_ROUTES_MODULE = "harness.execution.clusters.kubernetes.http_routes"
MAX_NAME_LENGTH = 31  # The operator appends suffixes, and a label has at most 63 characters.
DEFAULT_RESOURCES = {"requests": {"cpu": "1", "memory": "2Gi"}}


class KubernetesSettings(ConfigSection):
    """The `kubernetes` section. See cluster/kubernetes/dask.yaml for an annotated example."""

    name: str = "harness-{uuid}"
    image: str = ""
    namespace: str = ""
    resources: Manifest = field(default_factory=dict)
    env: Manifest | list[Manifest] = field(default_factory=dict)
    volumes: list[Manifest] = field(default_factory=list)
    volume_mounts: list[Manifest] = field(default_factory=list)
    pod: Manifest = field(default_factory=dict)
    gpu_resource: str = "nvidia.com/gpu"
    gpu_pod: Manifest = field(default_factory=dict)
    idle_timeout: str | float = "5 minutes"
    resource_timeout: float = 60  # Seconds for the operator to create a pod.


def read_settings() -> KubernetesSettings:
    """Read and validate the `kubernetes` section."""
    return read_section("kubernetes", KubernetesSettings)


def format_cluster_name(unique_id: str) -> str:
    """Expand the `kubernetes.name` template, with `unique_id` as {uuid}, to a valid name."""
    template = read_settings().name
    try:
        name = template.format(**{**os.environ, "user": getpass.getuser(), "uuid": unique_id})
    except KeyError as error:
        raise HarnessError(
            f"kubernetes.name={template!r} has the unknown field {error}: use {{user}} and {{uuid}}"
        ) from None
    except (AttributeError, IndexError, ValueError) as error:
        raise HarnessError(
            f"kubernetes.name={template!r} is invalid ({error}): use {{user}} and {{uuid}}"
        ) from None
    name = re.sub(r"[^a-z0-9]+", "-", name.lower())
    return name if len(name) <= MAX_NAME_LENGTH else f"harness-{unique_id}"


def build_cluster_manifest(cluster_name: str, namespace: str, worker_count: int) -> Manifest:
    """Build a DaskCluster resource in which all of Dask's traffic uses TLS.

    Parameters
    ----------
    cluster_name
        Name of the resource, and of the Secret that must contain the TLS certificate and key.
    namespace
        Kubernetes namespace of the resource.
    worker_count
        Initial number of worker pods.

    Returns
    -------
    dict
        The manifest.
    """
    scheduler_options = ["--host", "0.0.0.0", "--port", str(SCHEDULER_PORT)]
    scheduler_spec = _build_pod_spec(cluster_name, "scheduler", scheduler_options, f":{HTTP_PORT}")
    scheduler_spec["containers"][0] |= {
        "ports": [{"name": name, "containerPort": port} for name, port in PORTS_BY_NAME.items()],
        "readinessProbe": {"tcpSocket": {"port": "http-dashboard"}, "periodSeconds": 1},
    }
    service_spec = {
        "type": "ClusterIP",
        "selector": {"dask.org/cluster-name": cluster_name, "dask.org/component": "scheduler"},
        "ports": [{"name": name, "port": port} for name, port in PORTS_BY_NAME.items()],
    }
    worker_spec = _build_worker_spec(cluster_name, namespace, gpu_count=0)
    idle_seconds = parse_duration("kubernetes.idle-timeout", read_settings().idle_timeout)
    return {
        "apiVersion": "kubernetes.dask.org/v1",
        "kind": "DaskCluster",
        "metadata": {
            "name": cluster_name,
            "namespace": namespace,
            "labels": {"app.kubernetes.io/name": "diarization-harness"},
        },
        "spec": {
            "idleTimeout": math.ceil(idle_seconds),
            "scheduler": {"spec": scheduler_spec, "service": service_spec},
            "worker": {"replicas": worker_count, "spec": worker_spec},
        },
    }


def build_gpu_group_manifest(cluster_name: str, namespace: str, gpu_count: int) -> Manifest:
    """Build a DaskWorkerGroup of one pod with `gpu_count` GPUs, for an existing DaskCluster."""
    settings = read_settings()
    worker_spec = _build_worker_spec(cluster_name, namespace, gpu_count)
    worker_spec |= {key: value for key, value in settings.gpu_pod.items() if key != "containers"}
    (container,) = worker_spec["containers"]
    gpu_quantity = {settings.gpu_resource: str(gpu_count)}
    container["resources"] = {
        kind: container["resources"].get(kind, {}) | gpu_quantity for kind in ("requests", "limits")
    }
    return {
        "apiVersion": "kubernetes.dask.org/v1",
        "kind": "DaskWorkerGroup",
        "metadata": {
            "name": f"{cluster_name}-gpu{gpu_count}",
            "namespace": namespace,
            "labels": {"dask.org/cluster-name": cluster_name},
        },
        "spec": {"cluster": cluster_name, "worker": {"replicas": 1, "spec": worker_spec}},
    }


def _build_worker_spec(cluster_name: str, namespace: str, gpu_count: int) -> Manifest:
    address = f"tls://{cluster_name}-scheduler.{namespace}.svc:{SCHEDULER_PORT}"
    options = [address, "--name", "$(DASK_WORKER_NAME)", "--nthreads", "1", "--no-nanny"]
    options += format_worker_resources(1, gpu_count)
    return _build_pod_spec(cluster_name, "worker", options, LOOPBACK_ADDRESS)


def _remove_devices(resources: Manifest) -> Manifest:
    """Remove extended resources, such as nvidia.com/gpu, whose names all have a domain."""
    return {
        kind: {name: quantity for name, quantity in resources[kind].items() if "/" not in name}
        for kind in ("requests", "limits")
        if resources.get(kind)
    }


def _build_pod_spec(
    cluster_name: str, role: str, options: list[str], http_address: str
) -> Manifest:
    """Build the spec of a pod that runs `dask ROLE`, where `role` is "scheduler" or "worker"."""
    settings = read_settings()
    dask_default_image = dask.config.merge(*dask.config.defaults)["kubernetes"]["image"]
    if not settings.image or settings.image == dask_default_image:
        raise HarnessError(
            "no image is set: build cluster/Containerfile, push it, and name it as "
            "kubernetes.image in Dask's configuration (see cluster/kubernetes/dask.yaml)"
        )
    command = ["dask", role, *options, "--protocol", "tls"]
    container = {
        "name": role,
        "image": settings.image,
        "command": [*command, "--no-dashboard", "--dashboard-address", http_address],
        "env": _build_container_environment(cluster_name, role),
        "resources": settings.resources or DEFAULT_RESOURCES,
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    pod_spec: Manifest = {"automountServiceAccountToken": False, "terminationGracePeriodSeconds": 5}
    if role == "worker":
        container["volumeMounts"] = settings.volume_mounts
        pod_spec["volumes"] = settings.volumes
    else:
        container["resources"] = _remove_devices(settings.resources or DEFAULT_RESOURCES)
    return pod_spec | settings.pod | {"containers": [container]}


def _build_container_environment(secret_name: str, role: str) -> list[Manifest]:
    variables = build_dask_environment() | {
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        "DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": str([HTTP_ROUTES_MODULE]),
    }
    # `kubernetes.env` is either a mapping, or a list of entries in Kubernetes' format.
    user_environment = read_settings().env
    if isinstance(user_environment, dict):
        variables |= user_environment
    entries: list[Manifest] = [
        {"name": name, "value": str(value)} for name, value in variables.items()
    ]
    if isinstance(user_environment, list):
        entries += user_environment

    secret_keys = {
        "CA_FILE": "cert",
        f"{role.upper()}__CERT": "cert",
        f"{role.upper()}__KEY": "key",
    }
    for suffix, key in secret_keys.items():
        source = {"secretKeyRef": {"name": secret_name, "key": key}}
        entries.append({"name": f"DASK_DISTRIBUTED__COMM__TLS__{suffix}", "valueFrom": source})
    return entries
