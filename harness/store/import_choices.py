"""The choices that a user stated when importing a system, as tables show them."""

import json
from collections.abc import Iterable, Mapping

from harness.store.method_history import Column
from harness.store.schema import REFERENCE

CHOICES_COORDINATE = "import_choices"
"""For each configuration, `Plan.choices` as JSON, or empty text if there are none."""

REFERENCE_SPEECH_CHOICE = f"sad={REFERENCE}"


def get_choices_by_corpus(column: Column) -> dict[str, dict[str, str]]:
    """Return the choices of the last import into `column` on each corpus, by corpus label."""
    return {corpus.label: plan.choices for plan in column.plans for corpus in plan.corpora}


def encode_choices(choice_sets: Iterable[Mapping[str, str]]) -> str:
    """Merge several `Plan.choices` into one value of `CHOICES_COORDINATE`."""
    merged: dict[str, str] = {}
    for choices in choice_sets:
        for choice, effect in choices.items():
            if effect not in merged.setdefault(choice, effect):
                merged[choice] += f"; {effect}"
    return json.dumps(merged) if merged else ""


def decode_choices(text: str) -> dict[str, str]:
    """Decode a value of `CHOICES_COORDINATE`."""
    return dict(json.loads(text)) if text else {}
