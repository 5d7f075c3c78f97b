"""Tests of the RTTM, MDTM and UEM readers and writers."""

import unicodedata
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_datasets.errors import DatasetError, DatasetWarning
from harness_datasets.formats import format_rttm, format_uem, normalize_id, read_turns, read_uem
from harness_datasets.spans import as_spans
from harness_datasets.turns import Turns
from tests.datasets.corpus import write_text

VALID_TEXTS = {
    "rttm": "SPEAKER café.1 1 0.5 2 <NA> <NA> zoé <NA> <NA>\n"
    "SPEAKER café.1 1 2.5 1.25 <NA> <NA> 007 <NA> <NA>\n",
    "mdtm": "café.1 1 0.5 2 speaker NA female zoé\ncafé.1 1 2.5 1.25 speaker NA male 007\n",
    "uem": "café.1 1 0.5 2.5\ncafé.1 NA 3 4\n",
}
EXPECTED_TURNS = {"café.1": [(0.5, 2.5, "zoé"), (2.5, 3.75, "007")]}
EXPECTED_ROWS = {
    "rttm": EXPECTED_TURNS,
    "mdtm": EXPECTED_TURNS,
    "uem": {"café.1": [[0.5, 2.5], [3, 4]]},
}
TEXT_VARIANTS = {
    "unchanged": lambda text: text,
    "byte-order marks": lambda text: "\ufeff" + text.replace("\n", "\n\ufeff"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "padding": lambda text: " " + text.replace(" ", "   ").replace("\n", " \n\n \n"),
    "no final newline": str.rstrip,
    "comments": lambda text: ";; one\n  # two\n" + text.replace("\n", " ;; three\n"),
    "lower case": str.lower,
    "upper case": lambda text: text.replace("speaker", "SPEAKER"),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
    "nine fields": lambda text: text.replace(" <NA>\n", "\n"),
    "eight fields": lambda text: text.replace(" <NA> <NA>\n", "\n"),
    "confidences": lambda text: text.replace(" <NA> <NA>\n", " 0.93 <NA>\n"),
}


def write_and_parse(path, content):
    """Write `content` to `path`, and return the parsed rows by recording id."""
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    if path.suffix == ".uem":
        return {recording_id: spans.tolist() for recording_id, spans in read_uem(path).items()}
    return {recording_id: list(turns) for recording_id, turns in read_turns(path).items()}


@pytest.mark.parametrize("extension", VALID_TEXTS)
@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_text_variants_parse_identically(tmp_path, extension, variant):
    text = TEXT_VARIANTS[variant](VALID_TEXTS[extension])
    assert write_and_parse(tmp_path / f"a.{extension}", text) == EXPECTED_ROWS[extension]


@pytest.mark.parametrize("extension", ["rttm", "mdtm"])
def test_format_is_detected_from_content(tmp_path, extension):
    assert write_and_parse(tmp_path / "turns.txt", VALID_TEXTS[extension]) == EXPECTED_TURNS


@pytest.mark.parametrize(
    ("extension", "line", "cause"),
    [
        ("rttm", "SPEAKER a 1 0,5 1 <NA> <NA> x", "onset '0,5' is not a number"),
        ("rttm", "SPEAKER a 1 1_0 1 <NA> <NA> x", "onset '1_0' is not a number"),
        ("rttm", "SPEAKER a 1 0 inf <NA> <NA> x", "duration 'inf' is not finite"),
        ("rttm", "SPEAKER a 1 -2 1 <NA> <NA> x", "negative onset -2"),
        ("rttm", "SPEAKER a 1 1e300 1 <NA> <NA> x", "over the limit"),
        ("rttm", "SPEAKER a 1 0 1 <NA>", "too few fields (6)"),
        ("rttm", "SPEAKER a 1 0 1 <NA> <NA> Ann Lee <NA> <NA>", "11 fields (space in"),
        ("rttm", "SPEAKER a 1 0 1 <NA> <NA> Ann Lee <NA>", "space in a speaker name"),
        ("rttm", "SPEAKER a 1 0 1 <NA> <NA> Speaker 1 <NA>", "space in a speaker name"),
        ("rttm", "SPEAKER a 1 0 1 <NA> <NA> Guest 2", "space in a speaker name"),
        ("rttm", "SPEAKER a b 1 0 1 <NA> <NA> 0 <NA>", "or recording id"),
        ("rttm", "SPAEKER a 1 0 1 <NA> <NA> x", "unknown type 'SPAEKER'"),
        ("rttm", "SPEAKER café.1 2 0 1 <NA> <NA> x", "channel '2'"),
        ("mdtm", "a 1 0 1 speaker NA male Ann Lee", "9 fields"),
        ("mdtm", "a 1 0 1 music NA male x", "unknown type 'music'"),
        ("uem", "\x1b[32ma 1 0 5", "control character"),
        ("uem", "a 1 5", "too few fields (3)"),
        ("uem", "a 1 5 5", "end 5 is not after start 5"),
        ("uem", "a 1 0 1,500", "end '1,500' is not a number"),
    ],
)
def test_invalid_line_error_has_path_line_number_and_cause(tmp_path, extension, line, cause):
    text = f"{VALID_TEXTS[extension]};; comment\n{line}\n"
    with pytest.raises(DatasetError, match=f"a.{extension}, line 4, ") as error_info:
        write_and_parse(tmp_path / f"a.{extension}", text)
    assert cause in str(error_info.value)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_non_utf8_encoding_is_rejected(tmp_path, encoding):
    with pytest.raises(DatasetError, match="line 1, not UTF-8"):
        write_and_parse(tmp_path / "a.rttm", VALID_TEXTS["rttm"].encode(encoding))


def test_zero_length_turn_and_its_label_are_dropped(tmp_path):
    (tmp_path / "a.rttm").write_text("SPEAKER a 1 1 0 <NA> <NA> x\nSPEAKER a 1 1 1 <NA> <NA> y\n")
    with pytest.warns(DatasetWarning, match="dropped 1 zero-length turn"):
        assert read_turns(tmp_path)["a"].labels == ("y",)


def test_directory_is_searched_recursively_and_conflicts_are_rejected(tmp_path):
    with pytest.raises(DatasetError, match=r"no \.rttm or \.mdtm file"):
        read_turns(tmp_path)
    (tmp_path / "._a.rttm").write_bytes(b"\xff\x00")
    write_text(tmp_path / "nested" / "A.RTTM", VALID_TEXTS["rttm"])
    write_text(tmp_path / "copy.mdtm", VALID_TEXTS["mdtm"])
    assert list(read_turns(tmp_path)["café.1"]) == EXPECTED_TURNS["café.1"]
    write_text(tmp_path / "copy.mdtm", VALID_TEXTS["mdtm"].replace("1.25", "1.5"))
    with pytest.raises(DatasetError, match="differ on recording"):
        read_turns(tmp_path)


def test_linked_subdirectory_is_searched(tmp_path):
    write_text(tmp_path / "target" / "a.rttm", VALID_TEXTS["rttm"])
    (tmp_path / "references").mkdir()
    (tmp_path / "references" / "link").symlink_to(tmp_path / "target")
    assert list(read_turns(tmp_path / "references")) == ["café.1"]


def test_non_lexical_event_widens_to_word_and_turn_boundaries(tmp_path):
    (tmp_path / "a.rttm").write_text(
        "SPKR-INFO a 1 <NA> <NA> <NA> unknown x <NA>\n"
        "SPEAKER a 1 1 9 <NA> <NA> x <NA>\n"
        "NON-LEX a 1 1.2 1 <NA> laugh x <NA>\n"
        "NON-LEX a 1 5 1 <NA> cough x <NA>\n"
        "LEXEME a 1 4.5* 0.4* so lex x <NA>\n"
        "LEXEME a 1 5.9 0.4 well lex x <NA>\n"
        "NOSCORE a 1 8 1 <NA> <NA> <NA> <NA>\n"
    )
    turns = read_turns(tmp_path)["a"]
    assert (turns.unscored.tolist(), turns.excluded.tolist()) == ([[1, 2.7], [4.9, 6]], [[8, 9]])


def test_written_annotations_round_trip(tmp_path):
    turns = Turns.of([(1 / 3, 2 / 3, "a b"), (2 / 3, 1, "a b"), (0, 2, "a_b"), (1, 3, "a_b")])
    turns = replace(turns, excluded=as_spans([5, 6]), unscored=as_spans([0, 1.5, 2.2, 2.4]))
    assert write_and_parse(tmp_path / "a.rttm", format_rttm({"my talk": turns})) == {
        "my_talk": [(0, 3, "a_b_"), (0.333333, 0.666667, "a_b"), (0.666667, 1, "a_b")]
    }
    parsed_turns = read_turns(tmp_path)["my_talk"]
    assert np.array_equal(parsed_turns.unscored, turns.unscored)
    assert np.array_equal(parsed_turns.excluded, turns.excluded)
    assert format_uem({"my talk": as_spans([2, 4.0625, 0, 3])}) == "my_talk 1 0.000 4.0625\n"


@pytest.fixture(scope="module")
def module_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("formats")


NAMES = st.text(st.sampled_from(" \t\n;#a\u0301é\ufeff\x1b\x1c\u2028"), max_size=4)


@given(stem=NAMES, label=NAMES)
def test_any_name_round_trips(module_directory, stem, label):
    recording_id = normalize_id(stem)
    rttm = format_rttm({stem: Turns.of([(0, 1, label)])})
    uem = format_uem({stem: as_spans([0, 1])})
    expected_turns = {recording_id: [(0, 1, normalize_id(label))]}
    assert write_and_parse(module_directory / "a.rttm", rttm) == expected_turns
    assert write_and_parse(module_directory / "a.uem", uem) == {recording_id: [[0, 1]]}


FRAGMENTS = [
    *("\n", " ", ";;", "-", "e99", "nan", "*", "²", "\0", "<NA>", " 0 ", "9" * 400),
    *(f"\n{name} café.1 1 1 2 <NA> <NA> x\n" for name in ("NON-LEX", "LEXEME", "NOSCORE")),
]
REPLACEMENTS = st.binary(max_size=3) | st.sampled_from(FRAGMENTS).map(str.encode)
EDITS = st.lists(st.tuples(st.integers(0, 150), st.integers(0, 6), REPLACEMENTS), max_size=4)


def assert_intact_lines_are_parsed(extension, content, rows_by_id):
    valid_lines = VALID_TEXTS[extension].encode().splitlines()
    for line, expected_row in zip(valid_lines, EXPECTED_ROWS[extension]["café.1"], strict=True):
        if line not in content.splitlines():
            continue
        rows = rows_by_id["café.1"]
        if extension == "uem":  # The region may have been merged with an edited one.
            assert any(start <= expected_row[0] and expected_row[1] <= end for start, end in rows)
        else:
            assert expected_row in rows


@pytest.mark.parametrize("extension", VALID_TEXTS)
def test_edited_file_is_parsed_correctly_or_rejected_with_line_number(tmp_path, extension):
    path = tmp_path / f"edited.{extension}"
    valid_content = VALID_TEXTS[extension].encode()
    accepted_contents = set()
    error_messages = {}

    @settings(max_examples=200)
    @given(EDITS)
    def check_edits(edits):
        content = valid_content
        for offset, length, replacement in edits:
            content = content[:offset] + replacement + content[offset + length :]
        try:
            with warnings.catch_warnings(action="ignore", category=DatasetWarning):
                rows_by_id = write_and_parse(path, content)
        except DatasetError as error:
            error_messages[content] = str(error)
            return
        accepted_contents.add(content)
        for rows in rows_by_id.values():
            assert all(0 <= start < end < np.inf for start, end, *_ in rows)
        assert_intact_lines_are_parsed(extension, content, rows_by_id)

    check_edits()
    assert all(message.startswith(f"{path}, line ") for message in error_messages.values())
    # A reader that rejects every edited file, or accepts every one, must not pass.
    assert valid_content in accepted_contents
    assert len(accepted_contents) > 3
    assert len(error_messages) > 3
