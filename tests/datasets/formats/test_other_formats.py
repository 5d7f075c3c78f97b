"""Tests of the annotation formats other than RTTM, MDTM and UEM."""

import json

import pytest
from praatio.utilities.textgrid_io import getTextgridAsStr

import harness
from harness.common.errors import HarnessError
from harness_datasets import load_dataset
from harness_datasets.errors import DatasetError, DatasetWarning
from harness_datasets.formats import format_rttm, read_turns
from harness_datasets.formats.writers import OUTPUT_FORMATS
from harness_datasets.turns import Turns
from tests.datasets.corpus import write_recording, write_text

ROWS = [(0.5, 4, "ann"), (3.25, 7, "José"), (8, 9.5, "ann")]


def make_short_textgrid(tiers):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 10, "<exists>"]
    lines.append(len(tiers))
    for name, intervals in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, 10, len(intervals)]
        for start, end, text in intervals:
            lines += [start, end, f'"{text}"']
    return "".join(f"{line}\n" for line in lines)


TEXTS = {
    "talk.stm": ";; comment\ntalk A ann 0.5 4 <o,f0> hi\ntalk B José 3.25 7\n"
    "talk A inter_segment_gap 7 8\ntalk A ann 8 9.5 bye\n",
    "talk.seglst.json": json.dumps(
        [
            {"session_id": "talk", "speaker": label, "start_time": start, "end_time": end}
            for start, end, label in ROWS
        ]
    ),
    "talk.json": json.dumps(
        [
            {"speaker": label, "start_time": f"0:00:{start:05.2f}", "end_time": str(end)}
            for start, end, label in ROWS
        ]
    ),
    "talk.TextGrid": make_short_textgrid(
        {"ann": [(0.5, 4, "hi"), (4, 8, " "), (8, 9.5, "bye")], "José": [(3.25, 7, 'a ""b""')]}
    ),
    "talk.eaf": OUTPUT_FORMATS["elan"].format_turns({"talk": Turns.of(ROWS)}),
    "talk.cha": "@Begin\n*ann:\thi\n\tthere . \x15500_4000\x15\n%wor:\thi \x15500_900\x15\n"
    '*José:\tyes . \x15%snd:"talk"_3250_7000\x15\n*José:\t0 [=! nods] . \x157000_8000\x15\n'
    "*ann:\tbye . \x158000_9500\x15\n@End\n",
    "talk.txt": "0,500000\t4,000000\tann\n\\\t100\t200\n3.25\t7\tJosé\n8\t9.5\tann\n",
    "talk.lab": "0.5 4 ann\n3.25 7 José\n7 8 sil\n8 9.5 ann\n",
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("newline", ["\n", "\r\n", " \n\n"])
def test_every_format_gives_the_same_turns_and_scores(tmp_path, name, newline):
    path = tmp_path / name
    path.write_bytes(TEXTS[name].replace("\n", newline).encode("utf-8-sig"))
    assert sorted(read_turns(tmp_path)["talk"]) == ROWS
    hypothesis = {"talk": Turns.of([(0, 5, "x"), (5, 9, "y")])}
    expected = harness.score({"talk": Turns.of(ROWS)}, hypothesis, protocol="fair")
    assert harness.score(path, hypothesis, protocol="fair").pooled == expected.pooled


@pytest.mark.parametrize("name", TEXTS)
def test_corpus_directory_accepts_every_format(tmp_path, name):
    write_recording(tmp_path / "talk.wav", 10).with_suffix(".rttm").unlink()
    write_text(tmp_path / name, TEXTS[name])
    write_text(tmp_path / "notes.txt", "Recorded in 2020\n")
    write_text(tmp_path / "info.json", '{"room": 3}')
    write_text(tmp_path / "sad/talk.lab", "0.5 7 speech\n")
    [recording] = load_dataset(tmp_path).recordings
    assert sorted(recording.reference) == ROWS


@pytest.mark.parametrize("format_name", OUTPUT_FORMATS)
@pytest.mark.parametrize("rows", [[*ROWS, (9.5, 9.75, 'a"<b>&')], []])
def test_written_file_is_read_back(tmp_path, format_name, rows):
    suffix, format_turns, _ = OUTPUT_FORMATS[format_name]
    path = write_text(tmp_path / f"talk{suffix}", format_turns({"talk": Turns.of(rows)}))
    assert sorted(read_turns(path).get("talk", [])) == rows


def test_textgrid_is_identical_to_that_of_praatio():
    entries = [(0, 0.25, 'a"b'), (0.25, 10, 'a"b'), (20.000001, 100, 'a"b')]
    extent = {"xmin": 0, "xmax": 100}
    tiers = [
        {"class": "IntervalTier", "name": rows[0][2], "entries": rows, **extent}
        for rows in (entries, ROWS[1:2])
    ]
    expected = getTextgridAsStr(
        {"tiers": tiers, **extent}, "long_textgrid", includeBlankSpaces=True
    )
    turns = Turns.of([*entries, ROWS[1]])
    assert OUTPUT_FORMATS["textgrid"].format_turns({"talk": turns}) == expected


def test_rttm_takes_precedence_in_a_directory(tmp_path):
    write_text(tmp_path / "talk.rttm", format_rttm({"talk": Turns.of(ROWS[:1])}))
    write_text(tmp_path / "talk.eaf", TEXTS["talk.eaf"])
    write_text(tmp_path / "other.eaf", TEXTS["talk.eaf"])
    with pytest.warns(DatasetWarning, match=r"ignored talk\.eaf"):
        turns = read_turns(tmp_path)
    assert (len(turns["talk"]), len(turns["other"])) == (1, 3)


@pytest.mark.parametrize(
    "tiers",
    [
        {"speaker": [(1, 2, "ann")], "words": [(0, 3, "hi")]},
        {"ann - words": [(1, 2, "hi")], "ann - phones": [(0, 3, "h")]},
        {"ann": [(1, 2, "hi"), (2, 3, "sil")], "Comments": [(0, 3, "loud")]},
    ],
)
def test_tiers_that_are_not_speakers_are_ignored(tmp_path, tiers):
    path = tmp_path / "talk.TextGrid"
    path.write_text(make_short_textgrid(tiers), encoding="utf-16")
    with pytest.warns(DatasetWarning, match="not speakers"):
        assert list(read_turns(path)["talk"]) == [(1, 2, "ann")]


def test_elan_tier_of_another_type_is_not_a_speaker(tmp_path):
    text = TEXTS["talk.eaf"].replace('"turn" PARTICIPANT="José"', '"chapter"')
    with pytest.warns(DatasetWarning, match="not speakers: 'José'"):
        assert read_turns(write_text(tmp_path / "a.eaf", text))["a"].labels == ("ann",)


@pytest.mark.parametrize(
    "line", ["SPEAKER 7 1 1 2 <NA> <NA> ann <NA> <NA>", "7 1 1 2 speaker NA unknown ann"]
)
def test_nist_format_in_txt_file_is_recognized(tmp_path, line):
    assert list(read_turns(write_text(tmp_path / "a.txt", line))["7"]) == [(1, 3, "ann")]


def test_elan_time_origin_shifts_turns(tmp_path):
    media = '"milliseconds"><MEDIA_DESCRIPTOR TIME_ORIGIN="2000"/></HEADER>'
    path = write_text(tmp_path / "a.eaf", TEXTS["talk.eaf"].replace('"milliseconds" />', media))
    assert min(read_turns(path)["a"]) == (2.5, 6, "ann")


def test_unannotated_speech_is_excluded(tmp_path):
    text = "*A:\thi . \x150_1000\x15\n*B:\tyes .\n*A:\tso . \x153000_4000\x15\n"
    with pytest.warns(DatasetWarning, match="1 utterance without"):
        assert read_turns(write_text(tmp_path / "a.cha", text))["a"].excluded.tolist() == [[1, 3]]
    path = write_text(tmp_path / "a.stm", "a 1 x 1 3 IGNORE_TIME_SEGMENT_IN_SCORING\n")
    assert read_turns(path)["a"].excluded.tolist() == [[1, 3]]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.TextGrid", TEXTS["talk.TextGrid"].partition("8\n9.5")[0], "not a complete TextGrid"),
        ("a.TextGrid", "", "not a complete TextGrid"),
        ("a.TextGrid", make_short_textgrid({"speaker": ROWS, "bob": ROWS}), "tier 'speaker'"),
        ("a.eaf", TEXTS["talk.eaf"][:-30], "not valid XML"),
        ("a.eaf", TEXTS["talk.eaf"].replace('TIME_VALUE="500"', ""), "'a1' has no time"),
        ("a.cha", "*ANN:\thi .\n", "no time bullets"),
        ("a.stm", "a 1 Guest 0 1.5 4.0 hi\n", "line 1, three times"),
        ("a.json", '[{"start_time": 0, "end_time": 1}]', "segment 1, no speaker"),
        ("a.json", '{"segments": [{"start": 0, "end": 1, "text": ""}]}', "not SegLST"),
        ("a.lab", "0 5000000 sil\n5000000 25000000 speech\n", "line 2, end 25000000 is in HTK"),
        ("a.txt", "1\t2\tann\n3\t4\t\n", "name the speaker of every region"),
        ("a.txt", "#VALUE!\t2\tann\n3\t4\tbob\n", "start '#VALUE!' is not a number"),
        ("a.json", TEXTS["talk.seglst.json"].replace("talk", "Talk", 1), "'Talk' and 'talk'"),
        ("a.lab", "5 2 speech\n", "end 2 is before start 5"),
        (
            "a.rttm",
            "".join(f"SPEAKER a 1 {n} 1 <NA> <NA> Guest {n} <NA>\n" for n in (0, 1)),
            "line 2, speakers 'Guest 0' and 'Guest 1'",
        ),
    ],
)
def test_invalid_or_ambiguous_file_is_rejected(tmp_path, name, text, cause):
    with pytest.raises(DatasetError, match=cause):
        read_turns(write_text(tmp_path / name, text))


def test_placeholder_speaker_is_rejected_only_in_a_reference(tmp_path):
    path = write_text(tmp_path / "a.rttm", format_rttm({"a": Turns.of([(0, 1, "<NA>")])}))
    assert harness.score({"a": Turns.of([(0, 1, "ann")])}, path).pooled["der"] == 0
    with pytest.raises(DatasetError, match="whose speaker is '<NA>'"):
        harness.score(path, path)


def test_reference_without_speakers_is_reported(tmp_path):
    write_recording(tmp_path / "a.wav", 5)
    path = write_text(tmp_path / "a.rttm", format_rttm({"a": Turns.of([(0, 1, "speech")])}))
    with pytest.warns(DatasetWarning, match="reference of a marks speech, not speakers"):
        harness.score(path, path)
    with pytest.warns(DatasetWarning, match="reference of a marks speech, not speakers"):
        load_dataset(tmp_path)


def test_diarize_reads_lab_and_writes_textgrid(tmp_path):
    paths = [write_recording(tmp_path / f"{name}.wav", 5) for name in "ab"]
    speech = write_text(tmp_path / "a.lab", "1 2.5 speech\n")
    out = tmp_path / "a.TextGrid"
    harness.diarize(paths[0], method="single-speaker", speech=speech, out=out, workers=1)
    assert read_turns(out)["a"].spans.tolist() == [[1, 2.5]]
    with pytest.raises(HarnessError, match="holds one recording, but there are 2"):
        harness.diarize(paths, method="single-speaker", out=tmp_path / "all.eaf")
