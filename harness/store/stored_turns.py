"""The stored form of spans and speaker turns, and the base class of all stored structures."""

from typing import Self

import msgspec
import numpy as np

from harness.common.errors import HarnessError
from harness_datasets.spans import Spans
from harness_datasets.turns import Turns
from harness_engines.hypothesis import Hypothesis


def pack_spans(spans: Spans) -> bytes:
    """Encode spans of shape (n_spans, 2) as little-endian float64."""
    return spans.astype("<f8", copy=False).tobytes()


def unpack_spans(data: bytes) -> Spans:
    """Decode the output of `pack_spans` into a writable array of shape (n_spans, 2)."""
    return np.frombuffer(bytearray(data), "<f8").reshape(-1, 2)


class StoredStruct(msgspec.Struct, frozen=True, omit_defaults=True):
    """Base class of the stored structures. A field that has its default value is not encoded."""


class StoredTurns(StoredStruct, frozen=True):
    """Speaker turns in hashable, serializable form.

    `spans`, `excluded` and `unscored` are packed spans; `speakers` is little-endian uint32.
    """

    spans: bytes
    speakers: bytes
    labels: tuple[str, ...] = ()
    excluded: bytes = b""
    unscored: bytes = b""

    @classmethod
    def from_turns(cls, turns: Turns) -> Self:
        """Encode a reference or an imported hypothesis."""
        return cls(
            spans=pack_spans(turns.spans),
            speakers=turns.speakers.astype("<u4").tobytes(),
            labels=turns.labels,
            excluded=pack_spans(turns.excluded),
            unscored=pack_spans(turns.unscored),
        )

    @classmethod
    def from_hypothesis(cls, hypothesis: Hypothesis) -> Self:
        """Validate and encode a method's output, without speaker labels.

        Speakers are renumbered if an index is negative or not below the number of turns.

        Raises
        ------
        HarnessError
            If `hypothesis.spans` lacks a finite start and end for some turn.
        """
        spans, speakers = hypothesis.spans, hypothesis.speakers
        turn_count = len(speakers)
        non_finite_count = np.count_nonzero(~np.isfinite(spans))
        if spans.shape != (turn_count, 2) or non_finite_count:
            raise HarnessError(
                f"Hypothesis.spans must be finite with shape ({turn_count}, 2); "
                f"got shape {spans.shape} with {non_finite_count} non-finite values"
            )
        if turn_count and not 0 <= speakers.min() <= speakers.max() < turn_count:
            _, speakers = np.unique(speakers, return_inverse=True)
        return cls.from_turns(Turns(spans, speakers, labels=()))

    def to_turns(self) -> Turns:
        """Decode the turns. Unlabelled speakers become `speaker1`, `speaker2` and so on."""
        speakers = np.frombuffer(self.speakers, "<u4").astype(np.int64)
        labels = self.labels or tuple(
            f"speaker{index + 1}" for index in range(speakers.max(initial=-1) + 1)
        )
        return Turns(
            unpack_spans(self.spans),
            speakers,
            labels,
            unpack_spans(self.excluded),
            unpack_spans(self.unscored),
        )
