"""Tests of the kernel cache, with each call in a new process."""

import os
import stat
import subprocess
import sys
from typing import NamedTuple

import pytest

from harness_engines.jit.kernel_cache import NOTICE

CALLEE_TEMPLATE = """
from harness_engines.jit.kernel_cache import jit_kernel

@jit_kernel
def add_offset(x):
    return x + {offset}
"""
CALLER_SOURCE = """
from harness_callee import add_offset
from harness_engines.jit.kernel_cache import jit_kernel

@jit_kernel
def double_sum(x):
    return 2 * add_offset(x)
"""
SCRIPT = """
from harness_caller import double_sum

print(double_sum(1), len(double_sum.stats.cache_hits))
"""


class KernelCall(NamedTuple):
    value: int
    is_cache_hit: bool
    stderr: str


@pytest.fixture
def project_directory(tmp_path):
    """A directory with a kernel that calls a kernel of another module."""
    (tmp_path / "harness_callee.py").write_text(CALLEE_TEMPLATE.format(offset=1))
    (tmp_path / "harness_caller.py").write_text(CALLER_SOURCE)
    return tmp_path


def call_kernel(project_directory, **options):
    process = subprocess.run(
        [sys.executable, "-B", "-c", SCRIPT],
        cwd=project_directory,
        env=os.environ | {"NUMBA_CACHE_DIR": str(project_directory / "cache")},
        capture_output=True,
        text=True,
        check=True,
        **options,
    )
    value, hit_count = map(int, process.stdout.split())
    return KernelCall(value, hit_count == 1, process.stderr.strip())


def find_caller_entry(project_directory):
    [entry_path] = project_directory.glob("cache/*/harness_caller.double_sum-*")
    return entry_path


def invert_middle_byte(content):
    damaged = bytearray(content)
    damaged[len(damaged) // 2] ^= 0xFF
    return damaged


def test_entry_is_reused_until_callee_in_another_module_changes(project_directory):
    assert call_kernel(project_directory) == (4, False, NOTICE)
    assert call_kernel(project_directory) == (4, True, "")
    (project_directory / "harness_callee.py").write_text(CALLEE_TEMPLATE.format(offset=2))
    assert call_kernel(project_directory)[:2] == (6, False)
    assert not (project_directory / "__pycache__").exists()


@pytest.mark.parametrize(
    "damage_entry",
    [
        pytest.param(lambda content: b"", id="empty"),
        pytest.param(lambda content: content[:100], id="truncated"),
        pytest.param(invert_middle_byte, id="changed byte"),
    ],
)
def test_damaged_entry_is_recompiled_and_replaced(project_directory, damage_entry):
    call_kernel(project_directory)
    entry_path = find_caller_entry(project_directory)
    entry_path.write_bytes(damage_entry(entry_path.read_bytes()))
    assert call_kernel(project_directory)[:2] == (4, False)
    assert call_kernel(project_directory)[:2] == (4, True)


def test_entry_is_private_under_permissive_umask(project_directory):
    call_kernel(project_directory, umask=0)
    assert stat.S_IMODE(find_caller_entry(project_directory).stat().st_mode) == 0o600


def test_directory_writable_by_other_users_is_not_used(project_directory):
    cache_directory = project_directory / "cache" / f"harness-kernels-{os.getuid()}"
    cache_directory.mkdir(parents=True)
    cache_directory.chmod(0o777)
    assert call_kernel(project_directory) == (4, False, NOTICE)
    assert not list(cache_directory.iterdir())
