"""The `--timeline` image of `harness diarize`."""

from collections.abc import Mapping
from pathlib import Path

from harness.common.errors import HarnessError
from harness.experiment.output_files import validate_output_path, write_output_file
from harness_datasets.turns import Turns

TIMELINE_SUFFIXES = (".png", ".svg", ".pdf")


def prepare_timeline_path(path: Path, *, overwrite: bool) -> None:
    """Validate `path` before any audio is read, and create its directory."""
    if path.suffix.lower() not in TIMELINE_SUFFIXES:
        raise HarnessError(f"--timeline {path} must end in one of {', '.join(TIMELINE_SUFFIXES)}")
    validate_output_path(path, overwrite=overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)


def write_timeline(path: Path, recordings: Mapping[str, Turns], *, overwrite: bool) -> None:
    """Plot the turns of `recordings`, in the format that the suffix of `path` names."""
    from harness.analysis.plots.style import save_figure
    from harness.analysis.plots.timeline import plot_speaker_timelines

    figure = plot_speaker_timelines(recordings)
    with write_output_file(path, overwrite=overwrite) as destination:
        save_figure(figure, destination, path.suffix[1:].lower())
