"""Tests of the CALLHOME reader, on synthetic files in the LDC's layout."""

import pytest

from harness_datasets import add_dataset, load_dataset
from harness_datasets.errors import DatasetError
from tests.datasets.corpus import write_recording, write_text


def test_key_defines_the_calls_and_conditions_select_a_part(tmp_path):
    root = tmp_path / "LDC2001S97"
    for call_id in "iaaa", "iaab", "zzzz":
        write_recording(root / f"r65_8_1/sid00sg1/data/{call_id}.sph", 5)
    with pytest.raises(DatasetError, match=r"lacks fullref\.rttm.*sre2000-key"):
        add_dataset("callhome", root)
    lines = [f"SPEAKER {call_id} 0 0 1.08 <NA> <NA> B <NA> <NA>" for call_id in ("iaaa", "iaab")]
    write_text(root / "sre2000-key/fullref.rttm", "\n".join(lines))
    add_dataset("callhome", root)
    for condition, expected in ("all", ["iaaa", "iaab"]), ("part1", ["iaaa"]), ("part2", ["iaab"]):
        recordings = load_dataset(f"callhome:{condition}").recordings
        assert [recording.id for recording in recordings] == expected
