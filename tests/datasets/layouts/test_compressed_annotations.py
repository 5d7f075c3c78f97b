"""A directory search reads gzip-compressed RTTM and UEM files."""

import gzip

import numpy as np
import soundfile

from harness_datasets import load_dataset
from harness_datasets.formats import read_turns, read_uem


def test_directory_search_includes_compressed_files(tmp_path):
    texts = {
        "a.rttm.gz": "SPEAKER a 1 0 1 <NA> <NA> x <NA> <NA>\n",
        "silent.rttm.gz": "",
        "all.uem.gz": "a 1 0 1.5\nsilent 1 0 2\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_bytes(gzip.compress(text.encode()))
    for name in ("a", "silent"):
        soundfile.write(tmp_path / f"{name}.wav", np.zeros(32_000), 16_000)
    assert read_turns(tmp_path)["a"].spans.tolist() == [[0, 1]]
    assert read_uem(tmp_path)["a"].tolist() == [[0, 1.5]]
    recordings = load_dataset(tmp_path).recordings
    actual = [(item.id, len(item.reference), item.uem.tolist()) for item in recordings]
    assert actual == [("a", 1, [[0, 1.5]]), ("silent", 0, [[0, 2]])]
