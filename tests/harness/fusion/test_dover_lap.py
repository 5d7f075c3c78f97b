"""DOVER-Lap on constructed hypotheses and on three real AMI systems."""

import numpy as np
import pytest

import harness
from harness.fusion.dover_lap import fuse_turns
from harness_datasets.formats import read_turns
from harness_datasets.turns import Turns
from tests.harness.scoring.reference_scorers import make_random_turns

AMI_SYSTEMS = ("ami_test_vb/hyp.rttm", "ami_test_vb/hyp_spectral.rttm", "ami_test_rpn/hyp.rttm")


def compute_der(reference, hypothesis):
    return harness.score({"a": reference}, {"a": hypothesis}).pooled["der"]


@pytest.mark.parametrize("seed", range(10))
def test_two_equal_members_outvote_a_third(seed):
    rng = np.random.default_rng(seed)
    majority, minority = make_random_turns(rng, "a"), make_random_turns(rng, "b")
    relabelled = Turns(majority.spans, majority.speakers, majority.labels[::-1])
    assert compute_der(majority, fuse_turns([minority, majority, relabelled])) == 0


def test_errors_at_different_times_are_corrected():
    reference = Turns.of([(0, 12, "a"), (10, 20, "b")])
    members = [
        [(0, 10, "x"), (10, 20, "y")],
        [(0, 2, "x"), (2, 12, "y"), (10, 20, "x")],
        [(0, 12, "p"), (10, 17, "q"), (17, 22, "r")],
    ]
    assert compute_der(reference, fuse_turns(list(map(Turns.of, members)))) == 0


def test_empty_members_vote_for_silence():
    speech = Turns.of([(0, 5, "a")])
    assert len(fuse_turns([Turns.of(), Turns.of()])) == 0
    assert len(fuse_turns([speech, Turns.of(), Turns.of()])) == 0
    assert list(fuse_turns([speech, Turns.of(), speech])) == [(0, 5, "speaker1")]


def test_fusion_of_ami_systems_beats_the_dover_lap_package(test_data):
    directory = test_data / "scoring" / "real"
    systems = [read_turns(directory / name) for name in AMI_SYSTEMS]
    fused = {name: fuse_turns([system[name] for system in systems]) for name in systems[0]}
    corpus = directory / "ami_test_vb"
    assert harness.score(corpus / "ref.rttm", fused, uem=corpus / "all.uem").pooled["der"] < 0.211
