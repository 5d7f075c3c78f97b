"""Formatting of the report that `harness datasets check` prints."""

import json
from collections.abc import Sequence
from dataclasses import asdict, fields

from harness.common.table_formats import TextTable, render_tables
from harness_datasets.management.check import DatasetReport, RecordingSummary
from harness_datasets.messages import format_count

HEADER = "recording", "group", "minutes", "speakers", "speech %", "overlap %"


def render_dataset_report(report: DatasetReport, format: str = "text") -> str:
    """Render `report`. JSON is a single object; CSV has a row per recording, then per problem."""
    if format == "json":
        return json.dumps(asdict(report) | {"hours": report.hours}, indent=2)
    empty_record = dict.fromkeys([*(field.name for field in fields(RecordingSummary)), "problem"])
    records = [empty_record | asdict(summary) for summary in report.recordings]
    records += [empty_record | {"problem": problem.message} for problem in report.problems]
    return render_tables(format, lambda: [_build_table(report)], lambda: records)


def _build_table(report: DatasetReport) -> TextTable:
    summaries, problems = report.recordings, report.problems
    name = ":".join(filter(None, [report.name, report.condition]))
    note = f" ({report.note})" if report.note else ""
    title = f"{name}{note}: {format_count(len(summaries), 'recording')}, {report.hours:.2f} hours"
    rows = [
        [summary.recording, summary.group, *_format_statistics([summary])] for summary in summaries
    ]
    if len(summaries) > 1:
        group_count = len({summary.group for summary in summaries})
        rows.append(["all", format_count(group_count, "group"), *_format_statistics(summaries)])
    notes = [
        "Statistics cover the scored regions only. Overlap is a percentage of the speech time.",
        f"{format_count(len(problems), 'problem')}:" if problems else "No problems found.",
    ]
    for problem in problems:
        severity = "error" if problem.fatal else "warning"
        notes.append(f"{severity}: {problem.message}")
    return TextTable(title, [HEADER], rows, notes, label_column_count=2)


def _format_statistics(summaries: Sequence[RecordingSummary]) -> list[str]:
    """Format the numeric columns of `HEADER`, pooled over `summaries`."""
    total_seconds = sum(summary.seconds for summary in summaries)
    speech_seconds = sum(summary.speech for summary in summaries)
    overlap_seconds = sum(summary.overlap for summary in summaries)
    min_speakers = min(summary.speakers for summary in summaries)
    max_speakers = max(summary.speakers for summary in summaries)
    return [
        f"{total_seconds / 60:.1f}",
        str(max_speakers) if min_speakers == max_speakers else f"{min_speakers} to {max_speakers}",
        f"{100 * speech_seconds / total_seconds:.1f}" if total_seconds else "-",
        f"{100 * overlap_seconds / speech_seconds:.1f}" if speech_seconds else "-",
    ]
