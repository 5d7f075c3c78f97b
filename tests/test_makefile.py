"""Tests of how the Makefile selects the Python interpreter."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
PINNED_NAME = "python" + (CHECKOUT / ".python-version").read_text().strip()

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


def dry_run_make(directory, interpreter_names):
    """Run `make --dry-run demo` with only `interpreter_names` and an old `python3` on PATH."""
    for program in ("make", "cat"):
        (directory / program).symlink_to(shutil.which(program))
    for name in interpreter_names:
        (directory / name).symlink_to(sys.executable)
    if "python3" not in interpreter_names:
        old_python = directory / "python3"
        code = "import sys; sys.version_info = (3, 11); exec(sys.argv[2])"
        old_python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{code}" "$@"\n')
        old_python.chmod(0o755)
    return subprocess.run(
        ["make", "--dry-run", "demo", f"VENV={directory / 'venv'}"],
        cwd=CHECKOUT,
        env={"PATH": str(directory)},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    "interpreter_names", [[PINNED_NAME, "python3.15", "python3"], ["python3.15"], ["python3"]]
)
def test_first_supported_interpreter_creates_the_environment(tmp_path, interpreter_names):
    process = dry_run_make(tmp_path, interpreter_names)
    assert f'"{tmp_path / interpreter_names[0]}" -m venv' in process.stdout


def test_old_interpreter_is_rejected(tmp_path):
    process = dry_run_make(tmp_path, [])
    assert process.returncode
    assert "Python 3.14 or later is not on PATH" in process.stderr
