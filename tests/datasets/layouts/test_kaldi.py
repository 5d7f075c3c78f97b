"""Tests of the Kaldi data directory reader."""

import pytest

from harness_datasets import load_dataset
from harness_datasets.errors import DatasetError, DatasetWarning
from tests.datasets.corpus import write_text
from tests.datasets.layouts.manifests import load_contents, write_multichannel_audio

SEGMENT_TURNS = [(1, 2, "ann"), (3, 4, "bob")]


def format_turn(label, recording_id="call", channel="1"):
    return f"SPEAKER {recording_id} {channel} 1 2 <NA> <NA> {label} <NA> <NA>\n"


@pytest.fixture
def directory(tmp_path):
    """A data directory with one stereo recording, whose reference is `segments`."""
    write_multichannel_audio(tmp_path / "call.wav", 2)
    write_text(tmp_path / "wav.scp", "call call.wav")
    write_text(tmp_path / "segments", "u1 call 1 2\nu2 call 3 4")
    write_text(tmp_path / "utt2spk", "u1 ann\nu2 bob")
    return tmp_path


def test_rttm_takes_precedence_over_segments(directory):
    write_text(directory / "rttm", format_turn("Z"))
    assert load_contents(directory)[0].turns == [(1, 3, "Z")]


@pytest.mark.parametrize("file_name", ["ref_rttm", "rttm.annotation", "fullref.rttm"])
def test_named_reference_takes_precedence_over_rttm(directory, file_name):
    write_text(directory / "rttm", format_turn("call"))
    write_text(directory / file_name, format_turn("Z") + format_turn("Y", "other"))
    [recording] = load_dataset(directory, need_audio=False).recordings
    assert list(recording.reference) == [(1, 3, "Z")]


def test_other_rttm_is_never_the_reference(directory):
    write_text(directory / "hyp.rttm", format_turn("Z"))
    with pytest.warns(DatasetWarning, match=r"if hyp\.rttm is the reference"):
        assert load_contents(directory)[0].turns == SEGMENT_TURNS
    (directory / "segments").unlink()
    with pytest.raises(DatasetError, match=r"if hyp\.rttm is the reference"):
        load_dataset(directory)


@pytest.mark.parametrize(
    ("file_name", "text", "message"),
    [
        ("utt2spk", "u1 call\nu2 call", "placeholder speaker 'call'"),
        ("utt2spk", "u1 call_\nu2 call_", "placeholder speaker 'call_'"),
        ("utt2spk", "u1 speech\nu2 speech", "placeholder speaker 'speech'"),
        ("utt2spk", "u1 UNKNOWN\nu2 UNKNOWN", "placeholder speaker 'UNKNOWN'"),
        ("utt2spk", "u1 u1\nu2 u2", "its own speaker"),
        ("utt2spk", "u1 <NA>\nu2 bob", "speaker is '<NA>'"),
        ("rttm", format_turn("call"), "marks speech"),
        ("rttm", format_turn("speech"), "marks speech"),
        ("uem", "", "has no regions"),
    ],
)
def test_placeholder_annotation_is_rejected(directory, file_name, text, message):
    write_text(directory / file_name, text)
    with pytest.raises(DatasetError, match=message):
        load_dataset(directory)


def test_channel_map_assigns_each_side_its_annotations_and_channel(directory):
    write_text(directory / "wav.scp", "left call.wav\nright call.wav")
    write_text(directory / "reco2file_and_channel", "left sw1 A\nright sw1 B")
    write_text(directory / "rttm", format_turn("Y", "sw1", "A") + format_turn("Z", "sw1", "2"))
    write_text(directory / "uem", "sw1 A 0 5\nsw1 B 0 6")
    sides = [
        (side.id, side.audio.channel, side.reference.labels, side.uem.tolist(), side.group)
        for side in load_dataset(directory).recordings
    ]
    assert sides == [("left", 1, ("Y",), [[0, 5]], "left"), ("right", 2, ("Z",), [[0, 6]], "left")]


@pytest.mark.parametrize(("first", "second", "expected"), [(1, 1, 2), (0, 0, 1), (0, 1, None)])
def test_segment_channel_is_selected(directory, first, second, expected):
    write_text(directory / "segments", f"u1 call 1 2 {first}\nu2 call 3 4 {second}")
    assert load_dataset(directory).recordings[0].audio.channel == expected


def test_partial_channel_set_is_selected(directory):
    write_multichannel_audio(directory / "call.wav", 3)
    write_text(directory / "segments", "u1 call 1 2 0\nu2 call 3 4 1")
    assert load_dataset(directory).recordings[0].audio.channel == (1, 2)
    assert load_dataset(f"{directory}:ch2").recordings[0].audio.channel == 2


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("touch {marker_path}", "'touch'"),
        ("sox call.wav -t wav - ; touch {marker_path}", "';'"),
        ("sox call.wav -t wav {marker_path}", "plain format conversion"),
        ("sox $ROOT/call.wav -t wav -", "ROOT"),
        ("sox call.wav -t wav - speed 0.9", "'speed'"),
        ("sox call.wav -t wav - remix 1 2", "'2'"),
        ("sox call.wav -t wav - remix 1,1,2", "'remix 1,1,2'"),
        ("sox -v 0.5 call.wav -t wav -", "'-v'"),
        ("sox -r 8000 call.wav -t wav -", "'-r 8000 call.wav'"),
        ("sox call.wav -r 8k -t wav -", "from 16000 to 8000 Hz"),
        ("sph2pipe -t 1:5 call.wav", "'-t'"),
        ("ffmpeg -ss 3 -i call.wav -f wav -", "'-ss 3'"),
        ("cat call.wav call.wav", "'call.wav'"),
        ("cat call.wav | wav-reverberate - -", "'wav-reverberate'"),
    ],
)
def test_other_command_is_rejected_by_name_and_not_run(directory, command, cause):
    marker_path = directory / "marker"
    write_text(directory / "wav.scp", f"call {command.format(marker_path=marker_path)} |")
    with pytest.raises(DatasetError, match=rf"wav\.scp, line 1: .*{cause}"):
        load_dataset(directory)
    assert not marker_path.exists()
    assert list(load_dataset(directory, need_audio=False).recordings[0].reference) == SEGMENT_TURNS


@pytest.mark.parametrize(
    ("command", "channel"),
    [
        ("/opt/kaldi/sph2pipe -f wav -p -c 1 call.wav", 1),
        ("sph2pipe -f wav -p -c 2 call.wav | sox -t wav - -r 16000 -t wav - remix 1", 2),
        ("flac -c -d -s call.wav", None),
        ("sox call.wav -t wav - remix 2,1", (1, 2)),
        ("sox call.wav -t wav - remix 1-2", (1, 2)),
        ("sox 'call.wav' -t wav -r 16k - 2>/dev/null", None),
        ("sox call.wav -t wav -b 16 -c 1 - rate -v 16000 remix 2", 2),
        ("sox -t flac call.wav -t wav -r16k -b 16 - channels 1 | sox - -t wav - remix 1", None),
        ("sox -c 1 -t wavpcm -e signed-integer call.wav --type=wavpcm -", None),
        ("ffmpeg -i call.wav -map_channel 0.0.0 -f wav pipe:1", 1),
        ("ffmpeg -v 8 -i call.wav -ac 1 -af 'pan=mono|c0=c1' -acodec pcm_s16le -f wav -", 2),
    ],
)
def test_conversion_command_resolves_to_its_input_file(directory, command, channel):
    write_text(directory / "wav.scp", f"call {command} |")
    [recording] = load_dataset(directory).recordings
    assert recording.audio.paths == (directory / "call.wav",)
    assert recording.audio.channel == channel
