"""Protocol presets, overrides and names."""

from harness.scoring.protocol import choose_protocol


def test_protocols_have_distinct_names():
    protocols = [
        choose_protocol(),
        choose_protocol(overlap=True),
        choose_protocol("fair", collar=0, scorer="pyannote"),
        choose_protocol(collar=0.5),
    ]
    expected_names = ["forgiving", "fair", "full-pyannote", "collar0.5-no-overlap"]
    assert [protocol.name for protocol in protocols] == expected_names
