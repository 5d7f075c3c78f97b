"""Tests of table rendering and escaping in each output format."""

import csv
import io
import subprocess
import sys

import pytest

from harness.common.table_formats import (
    TextTable,
    format_csv,
    format_latex,
    format_markdown,
    format_text,
)
from tests.support import require_program

LABELS = ["a_b%", "=1+1", r"\input{x}", "[1]", "*x", "$#&^~", "<b>|", "a--b", '"q"', "é θ 会議 ą"]


def make_table(labels):
    return TextTable(labels[0], [["name", labels[0]]], [[label, "1"] for label in labels], labels)


def test_text_aligns_wide_characters_and_shows_control_characters():
    lines = format_text(
        TextTable("", [["name", "x"]], [["会議", "1"], ["\x1b[2J", "10"]])
    ).splitlines()
    assert lines == ["name      x", "-------  --", "会議      1", r"\x1b[2J  10"]


def test_csv_keeps_formulas_as_text_and_numbers_as_numbers():
    records = [{"name": name, "x": -1.5} for name in ("=1+1", "@a", " -b", 'a,"b"', "a_b%")]
    rows = list(csv.DictReader(io.StringIO(format_csv(records))))
    assert [row["name"] for row in rows] == ["'=1+1", "'@a", "' -b", 'a,"b"', "a_b%"]
    assert {row["x"] for row in rows} == {"-1.5"}


def test_markdown_reads_back_as_the_same_text():
    from markdown_it import MarkdownIt

    labels = ["# one", "1. two", "[a](b)", "_x_", "`c`", "&amp;", *LABELS]
    tokens = MarkdownIt().enable("table").parse(format_markdown(make_table(labels)))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    parsed = ["".join(child.content for child in children) for children in inline]
    assert parsed[3 : 3 + 2 * len(labels) : 2] == labels
    assert parsed[:1] + parsed[-len(labels) :] == labels[:1] + labels


def test_latex_compiles_without_packages(tmp_path):
    from harness.common.table_formats import _PDFLATEX_LETTERS

    body = format_latex(make_table([*LABELS, "".join(_PDFLATEX_LETTERS), "– − × `\n"]))
    assert r"a\_b\%" in body
    body += format_latex(TextTable("long", [["row"]], [[str(row)] for row in range(2500)]))
    document = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "table.tex").write_text(document, encoding="utf-8")
    command = [
        require_program("pdflatex"),
        "-interaction=nonstopmode",
        "-halt-on-error",
        "table.tex",
    ]
    process = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace"
    )
    assert process.returncode == 0, process.stdout


@pytest.mark.parametrize(
    ("module", "heavy_module"),
    [
        ("common.table_formats", "numpy"),
        ("analysis.tables.metric_table", "scipy.stats"),
        ("analysis.tables.metric_table", "numba"),
    ],
)
def test_module_does_not_import_heavy_library(module, heavy_module):
    code = f"import sys, harness.{module}; sys.exit({heavy_module!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
