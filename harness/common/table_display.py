"""Display of results in notebooks, and display names. Users' text is escaped."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from html import escape
from typing import TYPE_CHECKING

from harness.common.errors import make_unknown_name_error
from harness.common.table_formats import (
    HintedNote,
    Record,
    TextTable,
    escape_control_characters,
    list_header_spans,
    render_tables,
)

if TYPE_CHECKING:
    import pandas as pd

_MAX_HTML_ROWS = 200


class TabularResult:
    """Base class that renders a result in every format. A dataclass needs `repr=False`."""

    def build_text_tables(self) -> Sequence[TextTable]:
        """Build the tables for the text, Markdown, LaTeX and HTML formats."""
        raise NotImplementedError

    def records(self) -> Sequence[Record]:
        """Return the values as one record for each row of `to_pandas`."""
        raise NotImplementedError

    def render(self, format: str = "text") -> str:
        """Render the tables as "text", "markdown" or "latex", or the records as "csv" or "json"."""
        return render_tables(format, self.build_text_tables, self.records)

    def to_pandas(self) -> "pd.DataFrame":  # noqa: UP037 (inspect.signature must work)
        """Return `records()` as a data frame. Rates are fractions."""
        import pandas as pd

        return pd.DataFrame(self.records())

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        return "\n".join(map(format_html, self.build_text_tables()))


def format_html(table: TextTable) -> str:
    """Format a table as an HTML fragment, with its best values in bold."""
    header_rows = [
        "".join(
            f'<th colspan="{width}" style="text-align: center">{_escape_html(text)}</th>'
            for text, _, width in spans
        )
        for spans in list_header_spans(table.header, table.label_column_count)
    ]
    body_rows = []
    for row_index, row in enumerate(table.rows[:_MAX_HTML_ROWS]):
        cells = []
        for column, text in enumerate(map(_escape_html, row)):
            alignment = "left" if column < table.label_column_count else "right"
            content = f"<b>{text}</b>" if (row_index, column) in table.best_cells else text
            cells.append(f'<td style="text-align: {alignment}">{content}</td>')
        body_rows.append("".join(cells))
    notes = list(table.notes)
    if len(table.rows) > _MAX_HTML_ROWS:
        notes.insert(0, f"Showing {_MAX_HTML_ROWS} of {len(table.rows)} rows.")
    head, body = ("".join(f"<tr>{row}</tr>" for row in rows) for rows in (header_rows, body_rows))
    # The classes stop MathJax from typesetting text between dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{_escape_html(table.title)}</b></p>'
        f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
        f"<p><small>{'<br>'.join(map(_escape_html, notes))}</small></p></div>"
    )


def apply_display_names(tables: Sequence[TextTable], names: Mapping[str, str]) -> list[TextTable]:
    """Replace each key of `names` wherever it is an entire word of a label, a title or a note.

    Raises
    ------
    HarnessError
        If a key occurs nowhere.
    """
    if not names:
        return list(tables)
    alternatives = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w.@/-])(?:{alternatives})(?![\w@/-]|\.\w)")
    used_names = set()

    def rename_text(text: str) -> str:
        used_names.update(pattern.findall(text))
        renamed = pattern.sub(lambda match: names[match[0]], text)
        if isinstance(text, HintedNote):
            return HintedNote(renamed, rename_text(text.paper_text))
        return renamed

    def rename_cells(rows: Sequence[Sequence[str]], stop: int | None = None) -> list[list[str]]:
        return [[*map(rename_text, row[:stop]), *row[len(row[:stop]) :]] for row in rows]

    renamed_tables = [
        replace(
            table,
            title=rename_text(table.title),
            header=rename_cells(table.header),
            paper_header=rename_cells(table.paper_header),
            rows=rename_cells(table.rows, table.label_column_count),
            notes=list(map(rename_text, table.notes)),
        )
        for table in tables
    ]
    if unused_names := [name for name in names if name not in used_names]:
        labels = [cell for table in tables for row in table.header for cell in row]
        labels += [cell for t in tables for row in t.rows for cell in row[: t.label_column_count]]
        raise make_unknown_name_error("label", unused_names[0], filter(None, dict.fromkeys(labels)))
    return renamed_tables


def _escape_html(text: str) -> str:
    return escape(escape_control_characters(text))
