"""Masking of secrets in text that a run stores: error messages, output and command lines."""

import os
import re
from collections.abc import Iterable

MASK = "***"
# Masking a shorter value, such as that of `USE_TOKEN=true`, would corrupt unrelated text.
MIN_SECRET_LENGTH = 6

_SECRET_WORDS = (
    "token|secret|password|passwd|passphrase|credentials?|(?:api|access|private|secret)[_-]?key"
)
_SECRET_VARIABLE = re.compile(
    rf"(?:{_SECRET_WORDS}|(?:^|_)(?:key|pass|pat|auth))(?:$|_(?!(?:path|file|dir)$))", re.IGNORECASE
)
_SECRET_OPTION = re.compile(rf"--?[\w-]*(?:{_SECRET_WORDS})", re.IGNORECASE)
# Access tokens of Hugging Face and GitHub.
_ACCESS_TOKEN = re.compile(r"\b(?:hf_[A-Za-z0-9]{30,}|gh[pousr]_\w{30,}|github_pat_\w{30,})")
# Group 1 of each pattern is the text before the secret.
_LABELLED_SECRETS = (
    re.compile(rf"""((?:{_SECRET_WORDS})=['"]?)[^\s'"&,;)]+""", re.IGNORECASE),
    re.compile(rf"""(--[\w-]{{0,40}}(?:{_SECRET_WORDS})(?:['"], ['"]| ['"]?))[^\s'"-][^\s'"]*"""),
    re.compile(r"(\bBearer )[\w.~+/=-]{8,}"),
    re.compile(r"(://[^\s/:@]*:)[^\s/@]+(?=@)"),
)


def mask_secrets(text: str) -> str:
    """Replace the secrets in `text` with `MASK`.

    A secret is the value of an environment variable with a name such as `HF_TOKEN` or
    `DB_PASSWORD`, an access token of a known form, the value in `--token=VALUE` and the like, or
    the password in a URL.

    Examples
    --------
    >>> mask_secrets("run.py --token=abc123 in.wav")
    'run.py --token=*** in.wav'
    """
    for value in _list_environment_secrets():
        text = text.replace(value, MASK)
    for pattern in _LABELLED_SECRETS:
        text = pattern.sub(rf"\1{MASK}", text)
    return _ACCESS_TOKEN.sub(MASK, text)


def mask_arguments(arguments: Iterable[str]) -> list[str]:
    """Mask the secrets in an argument list, including the argument after `--token` and the like."""
    masked_arguments = []
    previous = ""
    for argument in arguments:
        is_secret = _SECRET_OPTION.fullmatch(previous) and not argument.startswith("-")
        masked_arguments.append(MASK if is_secret else mask_secrets(argument))
        previous = argument
    return masked_arguments


def contains_secret(text: str) -> bool:
    """Return whether `text` contains a secret from the environment or an access token."""
    has_environment_secret = any(value in text for value in _list_environment_secrets())
    return has_environment_secret or bool(_ACCESS_TOKEN.search(text))


def _list_environment_secrets() -> list[str]:
    """Return each line of each secret variable, longest first, because one may contain another."""
    values = [os.environ[name] for name in os.environ if _SECRET_VARIABLE.search(name)]
    lines = {line.strip() for value in values for line in value.splitlines()}
    return sorted((line for line in lines if len(line) >= MIN_SECRET_LENGTH), key=len, reverse=True)
