"""Tests of the rules that select k and g."""

import pytest

from harness_engines.errors import EngineError
from harness_engines.gmm_bic.methods import ASPG, BASELINE, CCR, CSPG, GMM_BIC
from harness_engines.gmm_bic.parameters import Aspg, Baseline, Ccr, Cspg, GmmBic


@pytest.mark.parametrize(
    ("method", "speech_seconds", "k", "g"),
    [
        (BASELINE, 85, 16, 5),
        (ASPG, 85, 6, 4),  # 85 / (3.45 × 4) = 6.16
        (ASPG, 270, 13, 4),  # 270 / (5.3 × 4) = 12.74
        (ASPG, 900, 19, 4),  # 900 / (11.6 × 4) = 19.40
        (CCR, 85, 2, 5),  # 85 / (8 × 5) = 2.13
        (CCR, 900, 23, 5),  # 22.5
        (CSPG, 85, 4, 5),  # 85 / (4.8 × 5) = 3.54
        (CSPG, 1100, 46, 5),  # 45.83
        (ASPG, 0, 1, 4),
        (CCR, 10, 1, 5),
        (CSPG, 10_000, 64, 5),
    ],
)
def test_rules_match_equations_of_paper(method, speech_seconds, k, g):
    assert method.shared(method.parameters(), speech_seconds) == GmmBic(k=k, g=g)


def test_rules_with_equal_k_and_g_share_one_state():
    state_keys = [
        (method.prepare, method.shared(parameters, 640))
        for method, parameters in [
            (BASELINE, Baseline(shortlist="all")),
            (CCR, Ccr(shortlist="all")),
            (CSPG, Cspg(seconds_per_gaussian=8, shortlist="all")),
            (GMM_BIC, GmmBic(shortlist="all")),
            (GMM_BIC, GmmBic()),
        ]
    ]
    assert len(set(state_keys[:4])) == 1
    assert state_keys[4] != state_keys[0]


def test_aspg_accepts_negative_slope():
    assert Aspg(slope=-0.01, intercept=6).to_gmm_bic(100).k == 5
    assert Aspg(slope=-0.01, intercept=6).to_gmm_bic(600).k == 64


def test_aspg_rejects_nonpositive_slope_and_intercept():
    with pytest.raises(EngineError, match=r"slope=0 and intercept=0 .* make one of them positive"):
        Aspg(slope=0, intercept=0)
