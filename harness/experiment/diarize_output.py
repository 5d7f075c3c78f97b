"""The output files of `diarize`. Their paths are validated before any audio is read."""

from collections.abc import Collection, Mapping
from pathlib import Path

from harness.common.errors import HarnessError, make_unknown_name_error
from harness.experiment.output_files import validate_output_path, write_output_file
from harness_datasets.audio.discovery import MEDIA_SUFFIXES
from harness_datasets.audio.reader import AUDIO_SUFFIXES
from harness_datasets.formats.writers import OUTPUT_FORMATS, OutputFormat
from harness_datasets.turns import Turns


def resolve_format(format: str | None, out: str | Path | None) -> OutputFormat:
    """Return the format named `format`, or else the one with the suffix of `out`, or else RTTM."""
    if format:
        if format.lower() not in OUTPUT_FORMATS:
            raise make_unknown_name_error("format", format, OUTPUT_FORMATS)
        return OUTPUT_FORMATS[format.lower()]
    suffix = Path(out or "").suffix.lower()
    # `.txt` does not identify a format.
    for output_format in OUTPUT_FORMATS.values():
        if suffix == output_format.suffix.lower() != ".txt":
            return output_format
    return OUTPUT_FORMATS["rttm"]


def validate_recording_count(output_format: OutputFormat, recording_count: int) -> None:
    """Raise `HarnessError` unless one file in `output_format` can hold that many recordings."""
    if output_format.is_single_recording and recording_count != 1:
        raise HarnessError(
            f"a {output_format.suffix} file holds one recording, but there are {recording_count}: "
            "pass a directory as out (--out)"
        )


class OutputWriter:
    """Writes diarization output to one file, or to a directory with a file for each recording.

    Parameters
    ----------
    out
        It denotes a directory if it is one, ends in a slash, or is new and has no suffix.
    format
        A key of `OUTPUT_FORMATS`, or None to infer it from `out`.
    overwrite
        Whether to replace a file that is not the unmodified output of an earlier call.
    """

    def __init__(self, out: str | Path, format: str | None, *, overwrite: bool) -> None:
        path = Path(out).expanduser()
        self._path = path
        self._format = resolve_format(format, out)
        self._overwrite = overwrite
        self._is_directory = (
            path.is_dir() or str(out).endswith("/") or not (path.suffix or path.exists())
        )

    def prepare_paths(self, recording_ids: Collection[str], speech_path: Path) -> None:
        """Validate every path that will be written, and create the output directory.

        `speech_path` is the file or directory of the input speech regions. It need not exist.
        """
        if not self._is_directory:
            validate_recording_count(self._format, len(recording_ids))
        paths = map(self._get_recording_path, recording_ids) if self._is_directory else [self._path]
        for path in filter(Path.exists, paths):
            if path.suffix.lower() in AUDIO_SUFFIXES | MEDIA_SUFFIXES:
                raise HarnessError(f"the output would replace {path}: choose another path")
            is_speech_input = path.resolve().is_relative_to(speech_path.resolve())
            if is_speech_input and not self._overwrite:
                raise HarnessError(
                    f"the output would replace {path}, which has the input speech regions: "
                    "choose another path, or pass --overwrite"
                )
            validate_output_path(path, overwrite=self._overwrite)
        directory = self._path if self._is_directory else self._path.parent
        directory.mkdir(parents=True, exist_ok=True)

    def write_recording(self, recording_id: str, turns: Turns) -> None:
        """Write one finished recording immediately, if the output is a directory."""
        if self._is_directory:
            self._write_turns(self._get_recording_path(recording_id), {recording_id: turns})

    def write_combined_file(self, recordings: Mapping[str, Turns]) -> None:
        """Write all recordings, if the output is one file."""
        if not self._is_directory:
            self._write_turns(self._path, recordings)

    def _get_recording_path(self, recording_id: str) -> Path:
        return self._path / f"{recording_id}{self._format.suffix}"

    def _write_turns(self, path: Path, recordings: Mapping[str, Turns]) -> None:
        with write_output_file(path, overwrite=self._overwrite) as destination:
            destination.write_text(self._format.format_turns(recordings), encoding="utf-8")
