"""The labels of configurations."""

from harness.analysis.query.coordinates import format_config_labels
from harness.analysis.query.loading import load_results
from tests.harness.analysis.synthetic import make_config_grid, make_results


def test_labels_name_varying_and_non_default_parameters():
    configs = [
        *make_config_grid(k=[8, 16], g=[5]),
        {"method": "ilp", "k": 16, "theta": 0.5, "oracle": True},
        {"method": "external", "sad": "imported"},
    ]
    expected = ["gmm-bic k=8", "gmm-bic k=16", "ilp theta=0.5 (oracle)"]
    assert format_config_labels(load_results(make_results(configs[:-1]))) == expected
    expected = ["ilp sad=reference theta=0.5 (oracle)", "external sad=imported"]
    assert format_config_labels(load_results(make_results(configs[2:]))) == expected


def test_labels_name_speech_sources_and_none_values():
    configs = make_config_grid("a", sad=["reference", "builtin"], speakers=[None, 3])
    assert format_config_labels(load_results(make_results(configs))) == [
        "a sad=reference speakers=none",
        "a sad=reference speakers=3",
        "a sad=builtin speakers=none",
        "a sad=builtin speakers=3",
    ]
