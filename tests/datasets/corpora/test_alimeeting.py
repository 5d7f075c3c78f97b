"""Tests of the AliMeeting download, with synthetic files in the published layout."""

import tarfile

from harness_datasets.corpora import alimeeting
from tests.datasets.corpora.mirror import fetch_from_mirror, get_served_path
from tests.datasets.corpus import write_recording, write_text

TEXTGRID = """\
File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 5
tiers? <exists>
size = 1
item []:
    item [1]:
        class = "IntervalTier"
        name = "N_SPK8013"
        xmin = 0
        xmax = 5
        intervals: size = 1
        intervals [1]:
            xmin = 1.5
            xmax = 3
            text = "你好"
"""


def test_far_field_meetings_are_grouped_by_speaker(empty_mirror, tmp_path):
    audio_path = write_recording(tmp_path / "audio.wav", 5)
    textgrid_path = write_text(tmp_path / "grid", TEXTGRID)
    meeting_ids = ["R8001_M8004", "R8003_M8001"]
    archive_path = get_served_path(empty_mirror, alimeeting.ARCHIVE_URL.format("Eval"))
    with tarfile.open(archive_path, "w:gz") as archive:
        for meeting_id in meeting_ids:
            far, near = "Eval_Ali/Eval_Ali_far", "Eval_Ali/Eval_Ali_near"
            archive.add(audio_path, f"{far}/audio_dir/{meeting_id}_MS801.wav")
            archive.add(textgrid_path, f"{far}/textgrid_dir/{meeting_id}.TextGrid")
            archive.add(audio_path, f"{near}/audio_dir/{meeting_id}_N_SPK8013.wav")
    recordings = fetch_from_mirror("alimeeting-eval", empty_mirror).recordings
    assert [recording.id for recording in recordings] == meeting_ids
    for recording in recordings:
        assert list(recording.reference) == [(1.5, 3, "N_SPK8013")]
        assert (recording.group, recording.audio.channel) == ("R8001_M8004", 1)
