"""The GPUs of this machine, under the names that `CUDA_VISIBLE_DEVICES` accepts."""

import os
import subprocess
from collections.abc import Sequence
from itertools import takewhile

from harness.common.errors import HarnessError
from harness.common.gpus import VISIBLE_DEVICES_VARIABLE

GPU_RESOURCE = "GPU"  # the conventional name among Dask's worker resources
NVIDIA_SMI_TIMEOUT_SECONDS = 60


def count_local_gpus() -> int:
    """Count the devices in `CUDA_VISIBLE_DEVICES` or, without it, those that nvidia-smi lists."""
    if (devices := _read_visible_devices()) is not None:
        return len(devices)
    try:
        process = subprocess.run(
            ["nvidia-smi", "--list-gpus"],
            capture_output=True,
            text=True,
            timeout=NVIDIA_SMI_TIMEOUT_SECONDS,
        )
    except OSError, subprocess.TimeoutExpired:
        return 0
    return sum(line.startswith("GPU ") for line in process.stdout.splitlines())


def format_visible_devices(indices: Sequence[int]) -> str:
    """Return the `CUDA_VISIBLE_DEVICES` that selects `indices` among this worker's devices."""
    devices = _read_visible_devices()
    if devices is None:
        return ",".join(map(str, indices))
    if max(indices) >= len(devices):
        raise HarnessError(
            f"a worker declares more {GPU_RESOURCE} resources than the {len(devices)} devices in "
            f"its {VISIBLE_DEVICES_VARIABLE}: correct its --resources"
        )
    return ",".join(devices[index] for index in indices)


def _read_visible_devices() -> list[str] | None:
    value = os.environ.get(VISIBLE_DEVICES_VARIABLE)
    if value is None:
        return None
    # CUDA ignores the entries from the first invalid one, so "-1" hides all devices.
    names = (name.strip() for name in value.split(","))
    return list(takewhile(lambda name: name.isdigit() or name.startswith(("GPU-", "MIG-")), names))
