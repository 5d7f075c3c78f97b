"""DIHARD II (single-channel tracks) and DIHARD III, as the LDC distributes them."""

from pathlib import Path

from harness_datasets.audio.reader import Audio
from harness_datasets.errors import DatasetError
from harness_datasets.files import filter_by_suffix, find_files
from harness_datasets.formats import read_uem
from harness_datasets.index.annotation_files import add_references, add_uems
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.index.file_search import tokenize_path
from harness_datasets.index.metadata_csv import read_attribute_table

CONDITIONS_BY_EDITION = {2: (), 3: ("full", "core")}
DATA_DIRECTORIES_BY_EDITION = {2: "data/single_channel", 3: "data"}
SPLIT_TOKENS = {
    "dev": {"dev", "development", "ldc2019e31", "ldc2020e12"},
    "eval": {"eval", "evaluation", "ldc2019e32", "ldc2021e02"},
}
ATTRIBUTES_BY_COLUMN = {"domain": "domain", "source": "source", "lang": "language"}


def read_dihard(edition: int, split: str, root: Path, condition: str) -> CorpusIndex:
    """Index the "dev" or "eval" release of DIHARD `edition`, 2 or 3, under `root`."""
    index = CorpusIndex(
        root.name,
        condition,
        is_defined_by_references=True,
        has_partial_references=False,
        missing_audio_hint="add the release's flac directory",
    )
    paths = find_files(root)
    release_directory = _find_release(paths, edition, split, root)
    data_directory = release_directory / DATA_DIRECTORIES_BY_EDITION[edition]

    def list_files(directory_name: str, suffix: str) -> list[Path]:
        directory = data_directory / directory_name
        return [path for path in filter_by_suffix(paths, [suffix]) if path.parent == directory]

    for path in list_files("flac", ".flac"):
        index.add_audio(path.stem, Audio((path,)))
    add_references(index, list_files("rttm", ".rttm"))
    uem_directory_name = f"uem_scoring/{condition}" if edition == 3 else "uem"
    uem_paths = list_files(uem_directory_name, ".uem")
    if not uem_paths:
        raise DatasetError(
            f"{data_directory / uem_directory_name} has no UEM; add it from the release, because "
            "it defines the scored recordings and regions"
        )
    add_uems(index, [path for path in uem_paths if path.stem == "all"] or uem_paths)
    index.select_recordings(index.uems)
    _add_attributes(index, release_directory, uem_paths)
    return index


def _find_release(paths: list[Path], edition: int, split: str, root: Path) -> Path:
    """Return the directory that contains the split's `data` and `docs`."""
    rttm_directory = Path(DATA_DIRECTORIES_BY_EDITION[edition], "rttm")
    other_split = "eval" if split == "dev" else "dev"
    releases = set()
    for path in paths:
        if not path.match(f"{rttm_directory}/*.rttm"):
            continue
        release = path.parents[len(rttm_directory.parts)]
        # DIHARD III's ids contain the split. DIHARD II's two releases use the same ids.
        tokens = tokenize_path(path, path.parent if edition == 3 else root.parent)
        if tokens & SPLIT_TOKENS[split] or not tokens & SPLIT_TOKENS[other_split]:
            releases.add(release)
    if len(releases) != 1:
        raise DatasetError(
            f"{root} contains {len(releases)} {split} releases with {rttm_directory}; "
            f"run `harness datasets add dihard{edition}-{split} PATH` with the directory of one"
        )
    return releases.pop()


def _add_attributes(index: CorpusIndex, release_directory: Path, uem_paths: list[Path]) -> None:
    """Add attributes from the release's table of recordings, or else from its per-domain UEMs."""
    for table_path in sorted(release_directory.glob("docs/*.tbl")):
        for recording_id, cells in read_attribute_table(table_path, "uri") or ():
            index.attributes.setdefault(recording_id, {}).update(
                (name, cells[column])
                for column, name in ATTRIBUTES_BY_COLUMN.items()
                if column in cells
            )
    for path in uem_paths:
        if path.stem != "all" and not path.stem.startswith("DH_"):
            for recording_id in read_uem(path):
                index.attributes.setdefault(recording_id, {}).setdefault("domain", path.stem)
