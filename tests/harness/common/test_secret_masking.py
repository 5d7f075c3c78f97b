"""Tests of secret masking."""

import pytest

from harness.common.errors import MAX_OUTPUT_LINE_LENGTH, format_failure
from harness.common.secret_masking import mask_arguments, mask_secrets


@pytest.mark.parametrize(
    "name", ["HF_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "wandb_api_key", "LICENSE_KEY"]
)
def test_secret_variable_is_masked(monkeypatch, name):
    monkeypatch.setenv(name, "made-up.value")
    assert mask_secrets("401 for 'made-up.value'") == "401 for '***'"


@pytest.mark.parametrize(
    ("name", "value"),
    [("TOKENIZERS_PARALLELISM", "disabled"), ("HF_TOKEN_PATH", "/a/file"), ("USE_TOKEN", "1")],
)
def test_other_variable_is_not_masked(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert mask_secrets(f"got {value}") == f"got {value}"


@pytest.mark.parametrize(
    "template",
    [
        "Command '['false', '--token={}', 'a.rttm']' failed",
        "Command '['false', '--hf-token', '{}', 'a.rttm']' failed",
        "run --api-key {} a.wav",
        "load(use_auth_token='{}')",
        "Authorization: Bearer {}",
        "https://user:{}@example.org/model",
    ],
)
def test_labelled_secret_is_masked(template):
    assert mask_secrets(template.format("madeUp123")) == template.format("***")


def test_argument_after_secret_option_is_masked():
    arguments = ["run", "--token", "a b", "--no-token", "--max-tokens", "5", "hf_" + "x" * 34]
    expected = ["run", "--token", "***", "--no-token", "--max-tokens", "5", "***"]
    assert mask_arguments(arguments) == expected


def test_output_is_masked_before_truncation(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "made-up.value")
    output = "x" * (MAX_OUTPUT_LINE_LENGTH - 8) + "made-up.value"
    assert "made" not in format_failure("failed", output)
