"""A page of sections, rendered as HTML that needs no other file, network access or script."""

import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

import xarray as xr
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.analysis.plots import style
from harness.analysis.query.footnotes import format_corpus_names
from harness.common.errors import make_unknown_name_error
from harness.common.table_formats import TextTable, escape_control_characters
from harness.reporting.audio_clip import AudioClip
from harness.reporting.html_files import create_environment, format_iframe, write_page
from harness_datasets.files import write_atomically
from harness_datasets.messages import format_truncated_list

FIGURE_FORMATS = ("pdf", "svg", "png")
MAX_TABLE_ROWS = 2000

_MAX_TITLE_CORPORA = 4
_MAX_FILE_STEM_LENGTH = 80
_WIDE_FIGURE_INCHES = 9  # a wider figure spans all columns of the page
_SVG_PROLOGUE = re.compile(r"\A.*?(?=<svg)|<metadata>.*?</metadata>", re.DOTALL)
# Group ids repeat in every figure, and nothing refers to them.
_SVG_GROUP_ID = re.compile(r'(?<=<g) id="[^"]*"')


@dataclass(frozen=True)
class Section:
    """One section of a page.

    Attributes
    ----------
    title : str
        The heading.
    paragraphs : sequence of str
        Plain text.
    figures : mapping of str to Axes
        The plots, keyed by file stem.
    clips : sequence of (str, AudioClip)
        Audio below the figures, each with its caption.
    tables : sequence of TextTable
        Tables below the figures.
    summary_tables : sequence of TextTable
        Tables directly below the heading.
    collapsed_tables : sequence of TextTable
        Tables that are hidden until the reader expands them.
    preformatted_text : str
        Text that ends the section, with its line breaks preserved.
    """

    title: str
    paragraphs: Sequence[str] = ()
    _: KW_ONLY
    figures: Mapping[str, Axes] = field(default_factory=dict)
    clips: Sequence[tuple[str, AudioClip]] = ()
    tables: Sequence[TextTable] = ()
    summary_tables: Sequence[TextTable] = ()
    collapsed_tables: Sequence[TextTable] = ()
    preformatted_text: str = ""


@dataclass(frozen=True, repr=False)
class Page:
    """A report.

    Attributes
    ----------
    title : str
        The main heading.
    notes : sequence of str
        Paragraphs below the title.
    alerts : sequence of str
        Highlighted paragraphs below the notes.
    sections : sequence of Section
        The body.
    """

    title: str
    notes: Sequence[str]
    alerts: Sequence[str]
    sections: Sequence[Section]

    @property
    def figures(self) -> dict[str, Figure]:
        """The matplotlib figures, by name."""
        return {
            name: _get_figure(ax)
            for section in self.sections
            for name, ax in section.figures.items()
        }

    def render_html(self) -> str:
        """Render the page as an HTML document with inline SVG figures."""
        environment = create_environment()
        environment.filters["render_svg"] = _render_svg
        environment.filters["escape_controls"] = escape_control_characters
        environment.tests["wide"] = lambda ax: _get_figure(ax).get_figwidth() > _WIDE_FIGURE_INCHES
        return environment.get_template("page.html").render(page=self, max_rows=MAX_TABLE_ROWS)

    def save(self, path: str | Path) -> Path:
        """Write the page to `path`, which must end in .html or .htm, and return the path."""
        return write_page(path, self.render_html())

    def save_figures(self, directory: str | Path, format: str = "pdf") -> list[Path]:
        """Save each figure as a file.

        Parameters
        ----------
        directory : path
            The output directory, which is created if necessary.
        format : {"pdf", "svg", "png"}
            The file format.

        Returns
        -------
        list of Path
            The files written, each named after its figure.
        """
        validate_figure_format(format)
        format = format.lower()
        directory = Path(directory).expanduser()
        directory.mkdir(parents=True, exist_ok=True)
        paths = []
        for name, figure in self.figures.items():
            path = directory / f"{name}.{format}"
            with write_atomically(path) as temporary_path:
                style.save_figure(figure, temporary_path, format)
            paths.append(path)
        return paths

    def __repr__(self) -> str:
        return f"<Page {self.title!r}: {', '.join(section.title for section in self.sections)}>"

    def _repr_html_(self) -> str:
        return format_iframe(self.render_html())


def validate_figure_format(format: str) -> None:
    """Raise `HarnessError` unless `format` is in `FIGURE_FORMATS`, ignoring case."""
    if format.lower() not in FIGURE_FORMATS:
        raise make_unknown_name_error("figure format", format, FIGURE_FORMATS)


def format_page_title(subject: str, results: xr.Dataset) -> str:
    """Format a title that names `subject` and the corpora in `results`."""
    corpora = format_truncated_list(format_corpus_names(results), _MAX_TITLE_CORPORA)
    return f"{subject} on {corpora}"


def assign_file_stems(figures: Iterable[tuple[str, Axes]]) -> dict[str, Axes]:
    """Key (name, Axes) pairs by unique, safe file stems. The names may contain any user text."""
    figures_by_stem: dict[str, Axes] = {}
    for name, ax in figures:
        stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:_MAX_FILE_STEM_LENGTH]
        if stem in figures_by_stem:
            stem = f"{stem}--{len(figures_by_stem) + 1}"
        figures_by_stem[stem] = ax
    return figures_by_stem


def _get_figure(ax: Axes) -> Figure:
    assert isinstance(ax.figure, Figure)
    return ax.figure


def _render_svg(ax: Axes) -> Markup:
    """Render the figure of `ax` as inline SVG. It is safe markup: matplotlib escapes the text."""
    buffer = io.StringIO()
    style.save_figure(_get_figure(ax), buffer, "svg")
    svg = _SVG_PROLOGUE.sub("", buffer.getvalue())
    return Markup(_SVG_GROUP_ID.sub("", svg))
