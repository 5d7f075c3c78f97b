"""Selection of one recording's results, and their rendering as a self-contained page."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np

from harness.common.config_selection import split_config_labels
from harness.common.errors import HarnessError
from harness.common.parameter_values import Value
from harness.reporting.audio_clip import (
    PART_SECONDS,
    PEAKS_PER_SECOND,
    AudioClip,
    encode_clip,
)
from harness.reporting.audio_lookup import resolve_audio
from harness.reporting.html_files import (
    create_environment,
    format_iframe,
    validate_page_path,
    write_page,
)
from harness.reporting.inspection import tracks
from harness.scoring.protocol import Protocol, resolve_protocol
from harness.scoring.scorer import Scorer
from harness.store import run_selection
from harness.store.import_choices import get_choices_by_corpus
from harness.store.run import Run
from harness.store.schema import DONE
from harness_datasets.spans import merge_spans, subtract_spans

MAX_SYSTEM_COUNT = 24


@dataclass(frozen=True, repr=False)
class InspectionPage:
    """The page for one recording. A notebook displays it in a frame.

    Attributes
    ----------
    title : str
        The recording and its corpus.
    html : str
        The document.
    has_audio : bool
        Whether the document contains audio.
    """

    title: str
    html: str
    has_audio: bool

    def save(self, path: str | Path) -> Path:
        """Write the page to `path`, which must end in .html or .htm, and return the path."""
        return write_page(path, self.html)

    def __repr__(self) -> str:
        return f"<InspectionPage {self.title!r}>"

    def _repr_html_(self) -> str:
        return format_iframe(self.html)


def inspect_recording(
    run: str | Path | Run,
    out: str | Path | None = None,
    *,
    recording: str,
    method: str | Sequence[str] = (),
    parameters: Mapping[str, Value] | None = None,
    dataset: str | None = None,
    duration: float | str | None = None,
    audio: str | Path | bool = True,
    protocol: str | Protocol = "forgiving",
    collar: float | None = None,
    skip_overlap: bool | None = None,
    scorer: str | None = None,
) -> InspectionPage:
    """Build a page that plays one recording and shows the errors of several systems.

    Parameters
    ----------
    run : path or Run
        The run directory.
    out : path, optional
        The HTML file to write. By default, the page is only returned.
    recording : str
        The recording id.
    method : str or list of str
        Methods, or labels such as "gmm-bic k=16", in display order. Default: all.
    parameters : mapping, optional
        Values that select among the configurations of the methods, including `sad`.
    dataset : str, optional
        The corpus, if several have this recording id.
    duration : float or "full", optional
        The segment duration. Default: the longest that has results.
    audio : path, str or bool
        An audio file, a directory or a corpus. True looks for the audio that the run used, and
        False omits the audio.
    protocol, collar, skip_overlap, scorer
        The scoring rules, as in `harness.table`.

    Returns
    -------
    InspectionPage
        The page, with `save(path)`.

    Warns
    -----
    HarnessWarning
        If `audio` is True and the audio is not found. The page then has only the timelines.
    """
    if out is not None:
        validate_page_path(Path(out).expanduser())
    protocol = resolve_protocol(protocol, collar, skip_overlap, scorer) or Protocol()
    run = run if isinstance(run, Run) else Run(run)
    rows, columns = _select_results(run, recording, method, parameters or {}, dataset, duration)
    stored = run.index.segments[rows[0]].recording
    regions = merge_spans(np.vstack([run.get_regions(row) for row in rows]))
    extent = np.array([[regions.min(), regions.max()]])
    recording_audio = resolve_audio(run.index, stored, audio)
    clip = encode_clip(recording_audio, *extent[0].tolist()) if recording_audio else None

    reference_spans = tracks.rank_speakers(stored.reference, regions)
    scored = Scorer(stored.reference, regions, [protocol], compiled=False).get_scored_regions()
    data = {
        "start": regions.min(),
        "end": regions.max(),
        "unscored": tracks.round_spans(subtract_spans(extent, scored)),
        "reference": tracks.build_reference_track(reference_spans),
        "systems": [
            tracks.build_system_track(run, rows, column, protocol, list(reference_spans))
            for column in columns
        ],
        "peaks": clip.peaks_base64 if clip else "",
        "peaksPerSecond": PEAKS_PER_SECOND,
        "partSeconds": PART_SECONDS,
    }
    title = f"{recording} in {stored.corpus.title}"
    notes = _describe_setup(run, rows, columns, protocol)
    page = InspectionPage(title, _render_html(title, notes, data, clip), clip is not None)
    if out is not None:
        page.save(out)
    return page


def _select_results(
    run: Run,
    recording: str,
    method: str | Sequence[str],
    parameters: Mapping[str, Value],
    dataset: str | None,
    duration: float | str | None,
) -> tuple[list[int], list[int]]:
    """Select the recording's rows at one duration, and the columns to show."""
    index = run.index
    labels = split_config_labels(method, index.methods)
    columns = run_selection.find_columns(index, labels, parameters)
    rows = run_selection.find_recording_rows(index, recording, dataset)
    if duration is None:
        done_rows = [row for row in rows if (run.matrix.status[row, columns] == DONE).any()]
        duration = max(index.segments[row].duration or np.inf for row in done_rows or rows)
    rows = run_selection.select_duration(index, rows, duration)

    done_columns = [column for column in columns if (run.matrix.status[rows, column] == DONE).any()]
    if not done_columns:
        raise HarnessError(
            f"no selected method has a result for {recording}: see `harness status {run.path}`"
        )
    if len(done_columns) > MAX_SYSTEM_COUNT:
        raise HarnessError(
            f"{len(done_columns)} configurations match, and a page shows at most "
            f"{MAX_SYSTEM_COUNT}: select some with method (--method) and parameters (--set)"
        )
    # A requested method without a result stays on the page, which states why it has none.
    shown_methods = {index.configs[column].method for column in done_columns}
    return rows, [
        column
        for column in columns
        if column in done_columns or (labels and index.configs[column].method not in shown_methods)
    ]


def _describe_setup(
    run: Run, rows: Sequence[int], columns: Sequence[int], protocol: Protocol
) -> list[str]:
    segment = run.index.segments[rows[0]]
    methods_by_sad: dict[str, dict[str, None]] = {}
    import_notes = []
    for column in columns:
        config = run.index.configs[column]
        methods_by_sad.setdefault(config.sad, {})[config.method] = None
        choices = get_choices_by_corpus(run.index.columns[column])
        effects = choices.get(segment.recording.corpus.label, {}).values()
        import_notes += [f"{config.method}: {effect}." for effect in effects]
    sads = [
        f"{sad} ({', '.join(methods)})" if len(methods_by_sad) > 1 else sad
        for sad, methods in methods_by_sad.items()
    ]
    notes = [f"Protocol: {protocol}.", f"Speech regions: {'; '.join(sads)}.", *import_notes]
    if protocol.scorer != "nist":
        notes.append(f"Speaker mapping: {protocol.scorer}.")
    if segment.duration:
        notes.append(f"Each segment of {segment.duration:g} s has its own speaker mapping.")
    return notes


def _render_html(
    title: str, notes: Sequence[str], data: tracks.JsonObject, clip: AudioClip | None
) -> str:
    directory = files("harness.reporting.inspection")
    script = "\n".join(
        (directory / name).read_text(encoding="utf-8")
        for name in ("timeline.js", "panels.js", "controls.js")
    )
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = create_environment().get_template("inspection/page.html")
    return template.render(
        title=title, notes=notes, data=data, clip=clip, script=script, script_hash=script_hash
    )
