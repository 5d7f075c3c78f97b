"""REPERE: French television shows, annotated only inside the UEM."""

from pathlib import Path

from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.layouts.directory import read_directory


def read_repere(root: Path, condition: str) -> CorpusIndex:
    """Index the shows under `root`. The UEMs define the set, or the references if there is none."""
    index = read_directory(root)
    index.is_defined_by_references = True
    index.has_partial_references = True
    index.select_recordings(index.uems or index.references)
    return index
