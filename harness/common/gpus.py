"""The request of a running task for GPUs, which makes the pool run it again with devices."""

from dataclasses import dataclass

from harness.common.errors import HarnessError

VISIBLE_DEVICES_VARIABLE = "CUDA_VISIBLE_DEVICES"

_assigned_gpu_count: int | None = None  # None outside a pool, where nothing assigns devices


@dataclass(frozen=True)
class GpuRequest:
    """What a task needs in order to continue.

    Attributes
    ----------
    gpu_count
        The number of devices.
    key
        Identifies a cached result that the devices would compute, if there is one. Of the tasks
        with equal keys and equal locality keys, only the first needs devices.
    """

    gpu_count: int
    key: str = ""


class GpuRequired(BaseException):
    """Unwinds a task. It is not an `Exception`, so that a method's handlers do not catch it."""

    def __init__(self, request: GpuRequest) -> None:
        super().__init__(request)
        self.request = request


def set_assigned_gpu_count(gpu_count: int) -> None:
    """Record how many devices the pool has assigned to this process."""
    global _assigned_gpu_count
    _assigned_gpu_count = gpu_count


def require_gpus(gpu_count: int, key: str = "") -> None:
    """Raise `GpuRequired` if a pool has assigned this process fewer than `gpu_count` devices."""
    if _assigned_gpu_count is not None and _assigned_gpu_count < gpu_count:
        raise GpuRequired(GpuRequest(gpu_count, key))


def validate_gpu_count(gpu_count: object) -> None:
    """Reject a declared `gpus` value that is not a count."""
    if not isinstance(gpu_count, int) or gpu_count < 0:
        raise HarnessError(f"gpus must be an integer from 0, got {gpu_count!r}")
