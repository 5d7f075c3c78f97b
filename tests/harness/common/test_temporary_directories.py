"""Tests of the removal of temporary directories."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from harness.common.processes import kill_process_tree

SCRIPT = """
from harness.common.temporary_directories import open_temporary_directory
with open_temporary_directory() as directory:
    (directory / "segment.wav").touch()
    print(directory / "segment.wav", flush=True)
    input()
"""


@contextmanager
def start_process_with_audio(parent):
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT],
        env=os.environ | {"TMPDIR": str(parent)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield process, Path(process.stdout.readline().strip())


def test_audio_is_removed_after_kill_of_process_tree(tmp_path):
    with start_process_with_audio(tmp_path) as (process, audio_path):
        assert audio_path.is_file()
        kill_process_tree(process.pid)
    deadline = time.monotonic() + 60
    while any(tmp_path.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_next_process_removes_only_abandoned_audio(tmp_path):
    with start_process_with_audio(tmp_path) as (_, live_path):
        abandoned_root = tmp_path / f"{live_path.parents[1].name[:-8]}abcdefgh"
        abandoned_root.mkdir()
        (abandoned_root / "segment.wav").touch()
        with start_process_with_audio(tmp_path):
            assert not abandoned_root.exists()
            assert live_path.is_file()
