"""Rendering of tables as text, Markdown, LaTeX, CSV and JSON, with users' text escaped.

The module imports neither NumPy nor xarray, so light commands can use it.
"""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

from rich.cells import cell_len

from harness.common.errors import make_unknown_name_error

FORMATS = ("text", "markdown", "csv", "latex", "json")

type Record = Mapping[str, object]

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MARKDOWN_INLINE_SYNTAX = re.compile(r"[\\`*<>|&$~]|\](?=\()|(?<![^\W_])_|_(?![^\W_])")
_MARKDOWN_BLOCK_SYNTAX = re.compile(r"^(\d+(?=[.)] )|(?=[#+=-]))")
_MINUS_SIGN = re.compile(r"(?:^|(?<=[ }]))-(?=\d+\.\d)")
_LATEX_ROWS_PER_PAGE = 36
_LATEX_ESCAPES = {
    **{character: "\\" + character for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "[": "{[}",
    "*": "{*}",
    "–": "--",
    "−": "$-$",
    "×": r"$\times$",
    "θ": r"$\theta$",
}
_PDFLATEX_LETTERS = frozenset(
    "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿĆćČčĚěĞğŁłŃńŇňŐőŒœŘřŚśŞşŠšŰűŹźŻżŽž"
)

_AXIS_TITLES = {
    "dataset": "Corpus",
    "condition": "Condition",
    "duration": "Duration",
    "group": "Group",
    "recording": "Recording",
    "method": "Method",
    "metric": "Metric",
    "protocol": "Protocol",
    "sad": "Speech regions",
    "theta": "θ",
    "speakers_present": "Reference speakers",
    "overlap_ratio": "Overlap ratio",
    "turn_length": "Turn length",
    "change_distance": "Distance from a speaker change",
}


class HintedNote(str):
    """A footnote with advice on commands. LaTeX prints `paper_text` instead, if there is any."""

    paper_text: str

    def __new__(cls, text: str, paper_text: str = "") -> Self:
        note = super().__new__(cls, text)
        note.paper_text = paper_text
        return note


@dataclass(frozen=True)
class TextTable:
    """A table of formatted cells, independent of the output format.

    Parameters
    ----------
    title
        The caption; may be empty.
    header
        One or more rows of column headings.
    rows
        The body, one string per cell.
    notes
        Footnotes.
    label_column_count
        The number of leading columns that identify a row. They are aligned left, the rest right.
    best_cells
        The row and column indices of the values that LaTeX and HTML print in bold.
    paper_header
        Replaces `header` in LaTeX, unless it is empty.
    """

    title: str
    header: Sequence[Sequence[str]]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    label_column_count: int = 1
    best_cells: frozenset[tuple[int, int]] = frozenset()
    paper_header: Sequence[Sequence[str]] = ()


def validate_format(format: str) -> None:
    """Raise `HarnessError` unless `format` is one of `FORMATS`."""
    if format not in FORMATS:
        raise make_unknown_name_error("format", format, FORMATS)


def render_tables(
    format: str,
    build_tables: Callable[[], Sequence[TextTable]],
    build_records: Callable[[], Sequence[Record]],
) -> str:
    """Render a result in one of `FORMATS`, building only the representation that it needs.

    Parameters
    ----------
    format
        The output format.
    build_tables
        Returns the tables for text, Markdown and LaTeX.
    build_records
        Returns the records for CSV and JSON.
    """
    validate_format(format)
    if format == "json":
        return format_json(build_records())
    if format == "csv":
        return format_csv(build_records())
    formatters = {"text": format_text, "markdown": format_markdown, "latex": format_latex}
    return "\n\n".join(map(formatters[format], build_tables()))


def format_text(table: TextTable) -> str:
    """Format a table for a terminal."""
    rows = _align_cells(table, escape_control_characters)
    separator = ["-" * cell_len(cell) for cell in rows[0]]
    rows.insert(len(table.header), separator)
    title = escape_control_characters(table.title)
    body = "\n".join("  ".join(row).rstrip() for row in rows)
    notes = "\n".join(map(escape_control_characters, table.notes))
    return "\n\n".join(filter(None, [title, body, notes]))


def format_markdown(table: TextTable) -> str:
    """Format a table as GitHub-flavoured Markdown."""
    # Markdown allows only one header row.
    header = [" ".join(filter(None, column)) for column in zip(*table.header, strict=True)]
    rows = _align_cells(replace(table, header=[header]), _escape_markdown)
    separator = []
    for index, cell in enumerate(rows[0]):
        alignment = "-" if index < table.label_column_count else ":"
        separator.append("-" * max(cell_len(cell) - 1, 2) + alignment)
    rows.insert(1, separator)
    title = _escape_markdown_block(table.title)
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    notes = "\n".join(f"- {_escape_markdown_block(note)}" for note in table.notes)
    return "\n\n".join(filter(None, [title, body, notes]))


def format_latex(table: TextTable) -> str:
    """Format a table as `table` environments, one per page, that need no LaTeX package."""
    header, body = _format_latex_header(table), _format_latex_body(table)
    paper_notes = [note for note in map(get_paper_text, table.notes) if note]
    value_column_count = len(table.header[0]) - table.label_column_count
    alignment = "l" * table.label_column_count + "r" * value_column_count
    pages = []
    for start in range(0, len(body) or 1, _LATEX_ROWS_PER_PAGE):
        stop = start + _LATEX_ROWS_PER_PAGE
        caption = _escape_latex(table.title) + (" (continued)" if start else "")
        notes = paper_notes if stop >= len(body) else ()
        page = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\hline",
            *header,
            r"\hline",
            *body[start:stop],
            r"\hline",
            r"\end{tabular}",
            *(rf"\par{{\footnotesize {_escape_latex(note)}\par}}" for note in notes),
            r"\end{table}",
        ]
        pages.append("\n".join(page))
    return "\n\\clearpage\n".join(pages)


def format_axis_title(axis: str) -> str:
    """Return the heading of a built-in axis in prose, or any other `axis` unchanged."""
    return _AXIS_TITLES.get(axis, axis)


def get_paper_text(note: str) -> str:
    """Return `note` without its advice on commands."""
    return note.paper_text if isinstance(note, HintedNote) else note


def list_header_spans(
    header: Sequence[Sequence[str]], label_column_count: int
) -> list[list[tuple[str, int, int]]]:
    """List the text, the first column and the width of each heading in each row of `header`.

    Above the last row, adjacent headings are merged if they and all those above them are equal.
    """
    rows = []
    for depth, headings in enumerate(header, 1):
        keys = [
            index if depth == len(header) or index < label_column_count else column[:depth]
            for index, column in enumerate(zip(*header, strict=True))
        ]
        groups = [list(group) for _, group in groupby(range(len(keys)), keys.__getitem__)]
        rows.append([(headings[group[0]], group[0], len(group)) for group in groups])
    return rows


def format_csv(records: Sequence[Record]) -> str:
    """Format records as CSV, with one column for each field of any record."""
    fields = list(dict.fromkeys(field for record in records for field in record))
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(_escape_csv_cell, fields))
    for record in records:
        writer.writerow([_escape_csv_cell(record.get(field)) for field in fields])
    return buffer.getvalue().removesuffix("\n")


def format_json(records: Sequence[Record]) -> str:
    """Format records as a JSON array with one record per line."""
    encoder = json.JSONEncoder(allow_nan=False)
    return "[\n" + ",\n".join(map(encoder.encode, records)) + "\n]"


def escape_control_characters(text: str) -> str:
    """Replace the characters that a terminal would interpret with backslash escapes."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def _align_cells(table: TextTable, escape: Callable[[str], str]) -> list[list[str]]:
    """Escape the header and body cells, and pad each column to one display width."""
    columns = []
    for index, column in enumerate(zip(*table.header, *table.rows, strict=True)):
        escaped = {cell: escape(cell) for cell in set(column)}
        width = max(map(cell_len, escaped.values()))
        pad = str.ljust if index < table.label_column_count else str.rjust
        padded = {
            cell: pad(text, width + len(text) - cell_len(text)) for cell, text in escaped.items()
        }
        columns.append([padded[cell] for cell in column])
    return [list(row) for row in zip(*columns, strict=True)]


def _format_latex_header(table: TextTable) -> list[str]:
    lines = []
    *group_rows, last_row = list_header_spans(
        table.paper_header or table.header, table.label_column_count
    )
    for spans in group_rows:
        cells = [
            rf"\multicolumn{{{width}}}{{c}}{{{_escape_latex(format_axis_title(text))}}}"
            if text or width > 1
            else ""
            for text, _, width in spans
        ]
        rules = [rf" \cline{{{start + 1}-{start + width}}}" for text, start, width in spans if text]
        lines.append(" & ".join(cells) + r" \\" + "".join(rules))
    headings = [
        format_axis_title(text) if column < table.label_column_count else text
        for text, column, _ in last_row
    ]
    return [*lines, " & ".join(map(_escape_latex, headings)) + r" \\"]


def _format_latex_body(table: TextTable) -> list[str]:
    rows = [list(map(_escape_latex, row)) for row in table.rows]
    for cells in rows:
        for column in range(table.label_column_count, len(cells)):
            cells[column] = _MINUS_SIGN.sub("$-$", cells[column])
    for row, column in table.best_cells:
        value, space, annotation = rows[row][column].partition(" ")
        rows[row][column] = rf"\textbf{{{value}}}{space}{annotation}"
    aligned_rows = _align_cells(replace(table, header=[], rows=rows), str)
    return [" & ".join(row) + r" \\" for row in aligned_rows]


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_INLINE_SYNTAX.sub(r"\\\g<0>", escape_control_characters(text))


def _escape_markdown_block(text: str) -> str:
    """Escape text that starts a line, where it could also open a heading or a list."""
    return _MARKDOWN_BLOCK_SYNTAX.sub(r"\1\\", _escape_markdown(text))


def _escape_latex(text: str) -> str:
    normalized = unicodedata.normalize("NFC", escape_control_characters(text))
    # LaTeX would typeset "--" as a dash.
    parts = ["".join(map(_escape_latex_character, part)) for part in normalized.split("--")]
    return "-{}-{}".join(parts)


def _escape_latex_character(character: str) -> str:
    if character.isascii() or character in _PDFLATEX_LETTERS or character in _LATEX_ESCAPES:
        return _LATEX_ESCAPES.get(character, character)
    # pdfLaTeX fails on a character that its fonts lack, so it prints the code point instead.
    return rf"\ifdefined\Umathcode {character}\else{{[U+{ord(character):04X}]}}\fi{{}}"


def _escape_csv_cell(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if isinstance(value, list | dict):
        return json.dumps(value)
    if isinstance(value, str):
        text = escape_control_characters(value)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return value
