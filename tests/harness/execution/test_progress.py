"""Progress output in a log and on a terminal."""

import sys
from types import SimpleNamespace

from harness.execution import progress


def test_log_lines_are_rate_limited(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now))
    with progress.open_progress_display("Diarizing", enabled=True) as report_progress:
        for now in range(1000):
            report_progress(now / 1000, progress.format_status(now, 2, 2 * (1000 - now)))
    stdout, stderr = capsys.readouterr()
    assert not stdout
    assert len(stderr.splitlines()) == 8
    assert stderr.startswith("Diarizing: 1%, 10 tasks done, 2 workers, 0:16:30 left\n")


def test_terminal_shows_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    with progress.open_progress_display("[red]Title", enabled=True) as report_progress:
        report_progress(0.5, progress.format_status(1200, 4, 4 * 3725))
    stderr = capsys.readouterr().err
    assert "[red]Title" in stderr
    assert "1,200 tasks done, 4 workers, 1:02:05 left" in stderr
