"""A fake kubelet that runs the pods of the node "rig" as local processes.

It implements a pod's command, environment, secrets, readiness probe, restarts and grace period,
and serves port forwarding. It has no images, volumes, resource limits or pod network, so only one
Dask scheduler can run at a time. kubernetes.sh starts it in the directory of the rig's certificate.
"""

import asyncio
import base64
import os
import re
import signal
import ssl
import time
import traceback
from contextlib import suppress
from pathlib import Path

import kr8s
from aiohttp import WSMsgType, web
from kr8s.asyncio.objects import Node, Pod, Secret

NODE_NAME = "rig"
HOST = "127.0.0.1"
KUBELET_PORT = 10250
DATA_CHANNEL, ERROR_CHANNEL = b"\0", b"\1"  # Prefixes of port-forward messages.
READ_BYTES = 1 << 15
CRASH_LOOP_THRESHOLD = 3
SYNC_INTERVAL_SECONDS = 0.5


class Container:
    """The first container of a pod."""

    def __init__(self, pod: Pod) -> None:
        self.spec = pod.raw["spec"]["containers"][0]
        self.home_directory = Path("pods", pod.name).absolute()
        self.process: asyncio.subprocess.Process | None = None
        self.start_count = 0
        self.kill_deadline: float | None = None
        self.reported_status: object = None

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.returncode is None

    async def sync_pod(self, pod: Pod) -> None:
        """Start, restart or terminate the process as `pod` requires, and report its status."""
        if "deletionTimestamp" in pod.metadata:
            await self.terminate_pod(pod)
            return
        if not self.is_running:
            await self.start_process(pod)
        ready = await self.probe_readiness()
        is_crashing = self.start_count > CRASH_LOOP_THRESHOLD and not ready
        state = {"waiting": {"reason": "CrashLoopBackOff"}} if is_crashing else {"running": {}}
        conditions = [{"type": name, "status": str(ready)} for name in ("Ready", "ContainersReady")]
        status = {
            "phase": "Running",
            "podIP": HOST,
            "conditions": conditions,
            "containerStatuses": [{"name": self.spec["name"], "ready": ready, "state": state}],
        }
        if status != self.reported_status:
            await pod.patch({"status": status}, subresource="status")
            self.reported_status = status

    async def start_process(self, pod: Pod) -> None:
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.home_directory)}
        for entry in self.spec.get("env", []):
            environment[entry["name"]] = entry.get("value", "")
            if source := entry.get("valueFrom", {}).get("secretKeyRef"):
                secret = await Secret(source["name"], namespace=pod.namespace)
                await secret.refresh()
                environment[entry["name"]] = base64.b64decode(secret.data[source["key"]]).decode()

        def expand_argument(text: str) -> str:
            text = re.sub(r"\$\((\w+)\)", lambda match: environment.get(match[1], match[0]), text)
            return re.sub(r"(?<=://)[\w.-]+\.svc\b", HOST, text)  # Replaces cluster DNS.

        command = [*self.spec.get("command", []), *self.spec.get("args", [])]
        self.home_directory.mkdir(parents=True, exist_ok=True)
        with Path(f"pod-{pod.name}.log").open("a") as log_file:
            self.process = await asyncio.create_subprocess_exec(
                *map(expand_argument, command),
                cwd=self.home_directory,
                env=environment,
                stdout=log_file,
                stderr=log_file,
            )
        self.start_count += 1

    async def probe_readiness(self) -> bool:
        if port_name := self.spec.get("readinessProbe", {}).get("tcpSocket", {}).get("port"):
            ports = {port["name"]: port["containerPort"] for port in self.spec["ports"]}
            try:
                _, writer = await asyncio.open_connection(HOST, ports[port_name])
            except OSError:
                return False
            writer.close()
        return self.is_running

    async def terminate_pod(self, pod: Pod) -> None:
        """Advance termination by one step: SIGTERM, SIGKILL after the grace period, deletion."""
        if not self.is_running:
            await pod.delete(force=True)
        elif self.kill_deadline is None:
            self.kill_deadline = time.monotonic() + pod.metadata["deletionGracePeriodSeconds"]
            self.send_signal(signal.SIGTERM)
        elif time.monotonic() > self.kill_deadline:
            self.send_signal(signal.SIGKILL)

    def send_signal(self, signal_number: int) -> None:
        if self.process is not None:
            with suppress(ProcessLookupError):
                self.process.send_signal(signal_number)


async def forward_port(request: web.Request) -> web.WebSocketResponse:
    """Relay a port-forward WebSocket to a local TCP port."""
    port = int(request.query["port"])
    websocket = web.WebSocketResponse(max_msg_size=0, compress=False)
    await websocket.prepare(request)
    for channel in DATA_CHANNEL, ERROR_CHANNEL:
        await websocket.send_bytes(channel + port.to_bytes(2, "little"))

    async def relay_responses(reader: asyncio.StreamReader) -> None:
        with suppress(OSError):
            while data := await reader.read(READ_BYTES):
                await websocket.send_bytes(DATA_CHANNEL + data)
        await websocket.close()

    with suppress(OSError):
        reader, writer = await asyncio.open_connection(HOST, port)
        relay_task = asyncio.create_task(relay_responses(reader))
        async for message in websocket:
            if message.type == WSMsgType.BINARY:
                writer.write(message.data.removeprefix(DATA_CHANNEL))
                await writer.drain()
        relay_task.cancel()
        writer.close()
    return websocket


async def start_server() -> None:
    """Start the kubelet's HTTPS server, which serves only port forwarding."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("rig.crt", "rig.key")
    application = web.Application()
    application.router.add_route("*", "/portForward/{namespace}/{pod}", forward_port)
    runner = web.AppRunner(application)
    await runner.setup()
    await web.TCPSite(runner, HOST, KUBELET_PORT, ssl_context=context).start()


async def register_node() -> None:
    """Create the Node resource, ready to receive pods."""
    capacity = {"cpu": "8", "memory": "32Gi", "pods": "32", "nvidia.com/gpu": "2"}
    status = {
        "capacity": capacity,
        "allocatable": capacity,
        "addresses": [{"type": "InternalIP", "address": HOST}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": KUBELET_PORT}},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    node = await Node({"metadata": {"name": NODE_NAME}, "status": status})
    await node.create()
    await node.patch({"spec": {"taints": None}})  # No node controller runs to remove the taints.


async def run_kubelet() -> None:
    """Register the node, then synchronize its pods until killed."""
    await start_server()
    await register_node()
    containers: dict[str, Container] = {}
    while True:
        try:
            node_pods = Pod.list(namespace=kr8s.ALL, field_selector={"spec.nodeName": NODE_NAME})
            pods = {pod.metadata.uid: pod async for pod in node_pods}
            for uid in containers.keys() - pods:
                containers.pop(uid).send_signal(signal.SIGKILL)
            for uid, pod in pods.items():
                # The pod may already be deleted, or its secret may not exist yet.
                with suppress(kr8s.NotFoundError):
                    await containers.setdefault(uid, Container(pod)).sync_pod(pod)
        except Exception:  # A failed request must not stop the node.
            traceback.print_exc()
        await asyncio.sleep(SYNC_INTERVAL_SECONDS)


if __name__ == "__main__":
    asyncio.run(run_kubelet())
