"""Tests of the pyannote `database.yml` reader."""

import pytest

from harness_datasets import load_dataset
from harness_datasets.errors import DatasetError
from tests.datasets.corpus import write_text
from tests.datasets.layouts.manifests import (
    PYANNOTE_DATABASE,
    load_contents,
    write_multichannel_audio,
)


def test_subset_option_selects_recordings(corpus_root):
    spec = f"{corpus_root}/database.yml:Toy.SpeakerDiarization.all"
    assert [recording.id for recording in load_contents(f"{spec}:development")] == ["first"]
    with pytest.raises(DatasetError, match="no subset train; it has: test, development"):
        load_dataset(f"{spec}:train")


def test_meta_protocol_includes_subset_of_other_protocol(corpus_root):
    protocols = (
        "{X: {SpeakerDiarization: {mix: {test: {Toy.SpeakerDiarization.all: [development]}}}}}"
    )
    config_path = corpus_root / "meta.yml"
    write_text(config_path, f"Requirements: database.yml\nProtocols: {protocols}")
    recordings = load_contents(f"{config_path}:X.SpeakerDiarization.mix")
    assert [recording.id for recording in recordings] == ["first"]
    with pytest.raises(DatasetError, match=r"Toy\.SpeakerDiarization\.all, X\."):
        load_dataset(config_path)


def add_development_field(corpus_root, field):
    text = PYANNOTE_DATABASE.replace("uri: one.lst", f"uri: one.lst\n          {field}")
    return f"{write_text(corpus_root / 'database.yml', text)}:development"


@pytest.mark.parametrize(("value", "expected"), [("0", 1), ("channel.map", 2), ("downmix", None)])
def test_channel_is_selected(corpus_root, value, expected):
    write_multichannel_audio(corpus_root / "audio/first.wav", 2, seconds=30)
    write_text(corpus_root / "channel.map", "first 1")
    spec = add_development_field(corpus_root, f"channel: {value}")
    assert load_dataset(spec).recordings[0].audio.channel == expected


def test_random_channel_is_rejected(corpus_root):
    with pytest.raises(DatasetError, match="`channel` is 'random'"):
        load_dataset(add_development_field(corpus_root, "channel: random"))


def test_domain_map_gives_an_attribute(corpus_root):
    write_text(corpus_root / "domain.map", "first radio")
    dataset = load_dataset(add_development_field(corpus_root, "domain: domain.map"))
    assert dataset.recordings[0].attributes == {"domain": "radio"}


@pytest.mark.parametrize(("scope", "group_count"), [("file", 3), ("database", 1)])
def test_scope_determines_groups(corpus_root, scope, group_count):
    text = PYANNOTE_DATABASE.replace("      all:\n", f"      all:\n        scope: {scope}\n")
    dataset = load_dataset(write_text(corpus_root / "database.yml", text))
    assert len({recording.group for recording in dataset.recordings}) == group_count
