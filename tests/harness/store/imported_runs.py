"""Helpers that build small runs from imports, which need neither audio nor workers."""

import harness


def write_turns(path, split_seconds, recordings=("a", "b")):
    """Write recordings of 10 s in which the speaker changes at `split_seconds`."""
    turns = [(0, split_seconds, "x"), (split_seconds, 10, "y")]
    path.write_text(
        "".join(
            f"SPEAKER {recording} 1 {start} {end - start} <NA> <NA> {label} <NA> <NA>\n"
            for recording in recordings
            for start, end, label in turns
        )
    )
    return path


def import_with_der(run, name, der, corpus="calls", recordings=("a", "b")):
    """Import a system whose DER under the protocol `full` is `der` per cent, at most 40."""
    reference = write_turns(run.parent / f"{corpus}.rttm", 5, recordings)
    hypotheses = write_turns(run.parent / "hypotheses.rttm", 5 + der / 10, recordings)
    harness.import_system(run, hypotheses, name=name, reference=reference)


def get_ders(runs, **options):
    """Return the DER in per cent of each method of a table, under the protocol `full`."""
    records = harness.table(runs, protocol="full", **options).records()
    return {record["method"]: round(100 * record["der"], 2) for record in records}
