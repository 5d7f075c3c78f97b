"""Names and status codes in a run's results. docs/runs.md describes them."""

from harness.scoring.metrics import METRICS, PARTS

FORMAT_VERSION = 2

RESULT_DIMS = ("segment", "config")
"""The dimensions of a variable that has one value for each result."""

STATUSES = ("pending", "done", "failed", "unplanned")
PENDING, DONE, FAILED, UNPLANNED = range(len(STATUSES))

REFERENCE = "reference"
"""The speech source, or the speaker count, that is taken from the reference."""

IMPORTED = "imported"
"""The speech source of an imported system, which ran its own speech detection."""

FUSION_VERSION_PREFIX = "dover-lap-"
"""The beginning of the version of every fusion."""

OWN = "own"
"""The speech source of a swept system that detects speech itself. It receives the whole UEM."""

RESERVED_NAMES = frozenset(
    {"segment", "config", "protocol", "cut", "traced", "iteration", "part"}
    | {"dataset", "condition", "note", "recording", "group", "reference", "uem"}
    | {"duration", "start", "end", "seconds", "method", "sad", "oracle"}
    | {"collar", "overlap", "scorer", "status", "speech", "cpu", "dropped", "trace"}
    | {"run", "source", "block", "metric", "label", "speed", "audio", "groups", "rank", "p"}
    | {"segments", "failed", "pending", "left_out", "planned", "wall", "runtime_seconds"}
    | {"audio_hash", "audio_signature", "method_version", "method_inputs", "superseded"}
    | {"import_choices", "recurring_speaker", "reference_signature", "reference_speech"}
    | PARTS.keys()
    | METRICS.keys()
)
"""Names that no parameter may have, because each parameter becomes a coordinate of the results."""


def format_system_name(sad: str) -> str:
    """Return the `System.name` of the detector that tables call `sad`. No method has that name."""
    return f"the detector {sad}"
