"""Tests of downloads, against a local server that mirrors the layout of the real ones."""

import os
import subprocess
import zipfile

import pytest

from harness_datasets import fetch_dataset, load_dataset
from harness_datasets.errors import DatasetError, DatasetWarning
from tests.datasets.corpora.mirror import TIMEOUT_SECONDS, fetch_from_mirror
from tests.datasets.corpus import write_recording, write_text
from tests.support import HARNESS_COMMAND, run_cli

AMI_AUDIO_PATH = "groups.inf.ed.ac.uk/ami/AMICorpusMirror/amicorpus"
AMI_COMMIT = "2509d8933721023fab4def2618aabd5c28eb82e9"
AMI_ANNOTATIONS_PATH = f"raw.githubusercontent.com/BUTSpeechFIT/AMI-diarization-setup/{AMI_COMMIT}"
AMI_MEETING_IDS = "ES2011a", "ES2011b"
VOXCONVERSE_AUDIO_PATH = "www.robots.ox.ac.uk/~vgg/data/voxconverse/data"
VOXCONVERSE_COMMIT = "24bf60be297701cd7e4ef18550c6d390c1b87365"


def write_ami_mirror(root, scratch_directory):
    annotations_directory = root / AMI_ANNOTATIONS_PATH
    write_text(annotations_directory / "lists/dev.meetings.txt", "\n".join(AMI_MEETING_IDS))
    for meeting_id in AMI_MEETING_IDS:
        audio_path = write_recording(scratch_directory / f"{meeting_id}.wav", 5)
        rttm_text = audio_path.with_suffix(".rttm").read_text()
        write_text(annotations_directory / f"only_words/rttms/dev/{meeting_id}.rttm", rttm_text)
        write_text(annotations_directory / f"uems/dev/{meeting_id}.uem", f"{meeting_id} 1 0 5")
        audio_directory = root / AMI_AUDIO_PATH / meeting_id / "audio"
        audio_directory.mkdir(parents=True)
        for microphone in ["Mix-Headset", *(f"Array1-0{number}" for number in range(1, 9))]:
            audio_path.copy(audio_directory / f"{meeting_id}.{microphone}.wav")


def write_voxconverse_mirror(root, scratch_directory):
    references_path = root / f"github.com/joonson/voxconverse/archive/{VOXCONVERSE_COMMIT}.zip"
    references_path.parent.mkdir(parents=True)
    audio_directory = root / VOXCONVERSE_AUDIO_PATH
    audio_directory.mkdir(parents=True)
    for split, recording_id, member_directory in (
        ("dev", "abjxc", "audio"),
        ("test", "aepyx", "voxconverse_test_wav"),
    ):
        audio_path = write_recording(scratch_directory / f"{recording_id}.wav", 5)
        with zipfile.ZipFile(references_path, "a") as archive:
            member_name = f"voxconverse-{VOXCONVERSE_COMMIT}/{split}/{recording_id}.rttm"
            archive.write(audio_path.with_suffix(".rttm"), member_name)
        with zipfile.ZipFile(audio_directory / f"voxconverse_{split}_wav.zip", "w") as archive:
            archive.write(audio_path, f"{member_directory}/{recording_id}.wav")
            archive.writestr(f"__MACOSX/{member_directory}/._{recording_id}.wav", "metadata")


@pytest.fixture
def mirror(empty_mirror, tmp_path):
    write_ami_mirror(empty_mirror.root, tmp_path)
    write_voxconverse_mirror(empty_mirror.root, tmp_path)
    return empty_mirror


def test_each_ami_condition_downloads_only_missing_files(mirror):
    for spec, microphone_count, download_count in (
        ("ami-dev", 1, 7),
        ("ami-dev:sdm", 1, 2),
        ("ami-dev:mdm", 8, 14),
        ("ami-dev", 1, 0),
    ):
        mirror.served_files.clear()
        recordings = fetch_from_mirror(spec, mirror).recordings
        assert len(mirror.served_files) == download_count
        assert [len(recording.audio.paths) for recording in recordings] == [microphone_count] * 2
    recordings = load_dataset("ami-dev:mdm").recordings
    assert [recording.group for recording in recordings] == ["ES2011"] * 2


def test_voxconverse_splits_share_a_directory(mirror, tmp_path):
    process = run_cli(
        "datasets", "fetch", "voxconverse", "--to", tmp_path / "vox", "--mirror", mirror.url
    )
    assert "fetched voxconverse-test: 1 recording" in process.stdout
    assert "voxconverse_dev_wav.zip" in process.stderr
    assert [recording.id for recording in load_dataset("voxconverse-dev").recordings] == ["abjxc"]
    assert [recording.id for recording in load_dataset("voxconverse-test").recordings] == ["aepyx"]
    assert load_dataset("voxconverse-dev").speaker_ids == "local"
    assert not list((tmp_path / "vox").rglob("*.zip"))


def test_killed_fetch_resumes_and_leaves_no_partial_file(mirror, tmp_path):
    mirror.stalling_file = "ES2011b.Mix-Headset.wav"
    command = [*HARNESS_COMMAND, "datasets", "fetch", "ami-dev"]
    with subprocess.Popen(command, env=os.environ | {"HARNESS_MIRROR": mirror.url}) as process:
        assert mirror.stall_event.wait(TIMEOUT_SECONDS)
        process.kill()
    with pytest.warns(
        DatasetWarning, match=r"no audio for ES2011b.*datasets fetch ami-dev:headset"
    ):
        load_dataset("ami-dev")
    mirror.stalling_file = None
    mirror.served_files.clear()
    dataset = fetch_from_mirror("ami-dev", mirror)
    assert mirror.served_files == ["ES2011b.Mix-Headset.wav"]
    assert [recording.audio.get_duration() for recording in dataset.recordings] == [5, 5]
    assert not list((tmp_path / "home").rglob(".incoming/*"))


@pytest.mark.parametrize("failure", ["dropped connection", "not found", "login page"])
def test_failed_download_is_reported_and_not_installed(mirror, tmp_path, failure):
    served_path = next(mirror.root.rglob("ES2011b.Mix-Headset.wav"))
    if failure == "dropped connection":
        mirror.stalling_file = served_path.name
        mirror.supports_ranges = False
        mirror.release_event.set()
    elif failure == "not found":
        served_path.unlink()
    else:
        served_path.write_text("<html>Please sign in</html>")
    with pytest.raises(DatasetError, match=f"{served_path.name}.* again"):
        fetch_from_mirror("ami-dev", mirror)
    assert [path.name for path in (tmp_path / "home").rglob("*.wav")] == ["ES2011a.Mix-Headset.wav"]


def test_dropped_connection_is_resumed_with_a_range_request(mirror):
    served_path = next(mirror.root.rglob("ES2011b.Mix-Headset.wav"))
    mirror.stalling_file = served_path.name
    mirror.release_event.set()
    recording = fetch_from_mirror("ami-dev", mirror).recordings[1]
    assert recording.audio.paths[0].read_bytes() == served_path.read_bytes()
    [offset] = mirror.range_offsets
    assert 0 < offset <= served_path.stat().st_size // 2


@pytest.mark.parametrize("remote_file_changes", [False, True])
def test_next_call_resumes_only_an_unchanged_file(mirror, tmp_path, remote_file_changes):
    served_path = next(mirror.root.rglob("ES2011b.Mix-Headset.wav"))
    mirror.stalling_file = served_path.name
    mirror.supports_ranges = False
    mirror.release_event.set()
    with pytest.raises(DatasetError, match="resumes the download"):
        fetch_from_mirror("ami-dev", mirror)
    mirror.stalling_file = None
    mirror.supports_ranges = True
    if remote_file_changes:
        write_recording(tmp_path / "changed.wav", 5, seed=1).copy(served_path)
    recording = fetch_from_mirror("ami-dev", mirror).recordings[1]
    assert recording.audio.paths[0].read_bytes() == served_path.read_bytes()
    assert len(mirror.range_offsets) == (0 if remote_file_changes else 1)


def test_missing_file_does_not_block_other_downloads(mirror):
    next(mirror.root.rglob("ES2011a.Mix-Headset.wav")).unlink()
    with pytest.raises(DatasetError, match="not on the server"):
        fetch_from_mirror("ami-dev", mirror)
    assert mirror.served_files[-1] == "ES2011b.Mix-Headset.wav"
    with pytest.raises(DatasetError, match=r"no audio for any .*fetch ami-dev:sdm"):
        load_dataset("ami-dev:sdm")


def test_corrupt_archive_is_downloaded_again(mirror):
    served_path = mirror.root / VOXCONVERSE_AUDIO_PATH / "voxconverse_dev_wav.zip"
    content = served_path.read_bytes()
    served_path.write_bytes(content[:5000] + bytes(100) + content[5100:])
    with pytest.raises(DatasetError, match=r"dev_wav\.zip is corrupt"):
        fetch_from_mirror("voxconverse-dev", mirror)
    served_path.write_bytes(content)
    assert len(fetch_from_mirror("voxconverse-dev", mirror).recordings) == 1


def test_licensed_corpus_is_not_downloaded(mirror):
    with pytest.raises(DatasetError, match="harness datasets add rt06dev PATH"):
        fetch_dataset("rt06dev", mirror=mirror.url)
    assert not mirror.served_files
