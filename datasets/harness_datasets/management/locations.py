"""Resolution of a dataset's name or path to its files, and selection of their reader."""

import re
import warnings
from difflib import get_close_matches
from pathlib import Path

from harness_datasets.corpora import nist_rt
from harness_datasets.corpora.registry import CORPORA, find_corpus_locations
from harness_datasets.errors import DatasetError, DatasetWarning
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.index.dataset_toml import apply_dataset_toml
from harness_datasets.index.file_search import make_absolute_path
from harness_datasets.index.metadata_csv import apply_metadata_csv
from harness_datasets.layouts import lhotse
from harness_datasets.layouts.directory import read_directory
from harness_datasets.layouts.kaldi import read_kaldi
from harness_datasets.layouts.lhotse_manifests import find_manifests, is_lhotse_manifest
from harness_datasets.layouts.nemo import read_nemo
from harness_datasets.layouts.pyannote import read_pyannote

CHANNEL_OPTION_PATTERN = re.compile(r"ch([1-9]\d{0,3})")


def apply_corpus_metadata(index: CorpusIndex, directory: Path) -> None:
    """Update `index` with the `dataset.toml` and the `metadata.csv` in `directory`."""
    apply_dataset_toml(index, directory)
    apply_metadata_csv(index, directory)


def read_corpus_index(spec: str | Path) -> CorpusIndex:
    """Resolve `spec`, as described in `load_dataset`, and index the corpus."""
    name, *name_options = str(spec).split(":")
    name = name.lower()
    locations = find_corpus_locations()
    path, path_options = split_path_and_options(spec)
    path_exists = bool(str(spec)) and path.exists()
    is_known_name = name in locations or name in CORPORA
    if isinstance(spec, Path) or (path_exists and not is_known_name):
        return read_location(None, path, path_options)
    if name in locations:
        registered_path, registered_options = split_path_and_options(locations[name])
        if path_exists and path.is_dir() and path.resolve() != registered_path.resolve():
            message = f"{name} refers to {registered_path}; write ./{spec} for the local directory"
            warnings.warn(message, DatasetWarning, stacklevel=3)
        if not registered_path.exists():
            raise DatasetError(
                f"{name} is registered at {registered_path}, which no longer exists; "
                f"run `harness datasets add {name} PATH` with its new path"
            )
        return read_location(name, registered_path, registered_options + name_options)
    if path_exists:
        return read_location(name, path, path_options)
    raise DatasetError(_describe_unresolved_spec(str(spec), name, [*CORPORA, *locations]))


def split_path_and_options(spec: str | Path) -> tuple[Path, list[str]]:
    """Split `PATH[:OPTION]...` into an absolute path and options.

    A path may contain colons, so the longest prefix that exists is used.
    """
    parts = str(spec).split(":")
    for path_part_count in range(len(parts), 0, -1):
        path = make_absolute_path(":".join(parts[:path_part_count]))
        if path.exists():
            break
    return path, parts[path_part_count:]


def read_location(name: str | None, path: Path, options: list[str]) -> CorpusIndex:
    """Index the corpus at `path`.

    Parameters
    ----------
    name : str or None
        Dataset name. A known corpus uses its registered reader; otherwise the layout is detected.
        None derives the name from the files.
    path : Path
        Absolute path of a directory or a manifest.
    options : list of str
        A condition, or a pyannote protocol and subset, optionally followed by a channel ("ch2").

    Returns
    -------
    CorpusIndex
    """
    if not path.exists():
        raise DatasetError(f"{path} does not exist; check the path")
    channel_match = CHANNEL_OPTION_PATTERN.fullmatch(options[-1].lower()) if options else None
    if channel_match:
        options = options[:-1]
    try:
        if name in CORPORA:
            if not path.is_dir():
                raise DatasetError(f"{path} is not a directory; pass the directory of {name}")
            corpus = CORPORA[name]
            index = corpus.read_index(path, parse_condition(name, options, corpus.conditions))
        else:
            index = _read_detected_layout(path, options)
    except OSError as error:
        raise DatasetError(
            f"{error.filename} cannot be read ({error.strerror}); check the path"
        ) from None
    index.name = name or index.name
    apply_corpus_metadata(index, path if path.is_dir() else path.parent)
    if channel_match:
        index.select_channel(int(channel_match[1]))
        index.append_condition(channel_match[0])
    return index


def parse_condition(name: str, options: list[str], conditions: tuple[str, ...]) -> str:
    """Return the condition in `options`, or by default the first of `conditions`, or ""."""
    _validate_condition(name, options, conditions)
    return ":".join(options).lower() or next(iter(conditions), "")


def _validate_condition(name: str, options: list[str], conditions: tuple[str, ...]) -> None:
    requested_condition = ":".join(options).lower()
    if requested_condition and requested_condition not in conditions:
        hint = f"choose {' or '.join(conditions)}" if conditions else "omit it"
        raise DatasetError(f"{name} has no condition {requested_condition!r}; {hint}")


def _read_detected_layout(path: Path, options: list[str]) -> CorpusIndex:
    file_name = path.name.lower()
    if not path.is_dir() and file_name.endswith((".yml", ".yaml")):
        return read_pyannote(path, options)
    if nist_rt.is_rt_directory(path):
        return nist_rt.read_rt(path, parse_condition(str(path), options, nist_rt.CONDITIONS))
    _validate_condition(str(path), options, conditions=())
    if path.is_dir():
        if (path / "wav.scp").is_file():
            return read_kaldi(path)
        if find_manifests(path):
            return lhotse.read_lhotse(path)
        return read_directory(path)
    if path.name == "wav.scp":
        return read_kaldi(path.parent)
    if file_name.removesuffix(".gz").endswith((".json", ".jsonl")):
        return lhotse.read_lhotse(path) if is_lhotse_manifest(path) else read_nemo(path)
    raise DatasetError(
        f"{path} is not a dataset; pass a directory, a database.yml, or a NeMo or lhotse manifest"
    )


def _describe_unresolved_spec(spec: str, name: str, known_names: list[str]) -> str:
    if name in CORPORA and CORPORA[name].fetch_files:
        return f"{name} has not been downloaded; run `harness datasets fetch {spec}`"
    if name in CORPORA:
        return (
            f"{name} is licensed, so you must provide its files: run `harness datasets add {name} "
            f"PATH`, or set HARNESS_DATA to the directory that contains {name}/. Free corpora to "
            "try: demo (included), and harper-valley-dev or ami-dev after `harness datasets fetch`"
        )
    if ".speakerdiarization." in name:
        return f"a pyannote protocol needs its file; write path/to/database.yml:{spec}"
    suggestions = [known_name for known_name in known_names if known_name.startswith(f"{name}-")]
    if not suggestions:
        suggestions = get_close_matches(name, known_names, n=1)
    if suggestions:
        hint = f"did you mean {' or '.join(dict.fromkeys(suggestions))}?"
    else:
        hint = "see `harness datasets list`"
    return f"dataset {spec!r} is neither a known name nor an existing path; {hint}"
