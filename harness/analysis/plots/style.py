"""Styling that all plots share: method colors, text escaping, titles, legends and file output."""

import textwrap
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import IO, Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from harness.common.table_formats import escape_control_characters

BLUE, ORANGE, GREEN, PINK = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
SKY_BLUE, RED, INDIGO, WINE, OLIVE = "#56b4e9", "#d55e00", "#332288", "#882255", "#999933"
PALETTE = (BLUE, ORANGE, GREEN, PINK, SKY_BLUE, RED, INDIGO, OLIVE, WINE)
"""Okabe and Ito's colors and three of Tol's, which color-blind readers can distinguish."""

DARK_GREY, GREY, LIGHT_GREY = "#222222", "#767676", "#e6e6e6"
LINE_STYLES = ("-", "--", ":", "-.")
FILL_STYLE_BY_LINE_STYLE = {"-": "full", "--": "left", ":": "bottom", "-.": "right"}
"""The marker fill that distinguishes a method's series in a plot without lines."""
RASTERIZE_THRESHOLD = 2000
"""An artist with more elements than this is embedded as a bitmap in vector output."""

_LABEL_LINE_LENGTH = 44
_MAX_LABEL_LENGTH = 400
_LINE_HEIGHT_INCHES = 0.16
_EXTRA_MARKERS = "p*8osD^"
_TITLE_CHARACTERS_PER_INCH = 135  # at a font size of 1 point
_MAX_LEGEND_ENTRIES = 16
_LEGEND_WIDTH_CHARACTERS = 88
_LEGEND_HANDLE_CHARACTERS = 7
_SVG_DPI = 72
_SAVE_SETTINGS: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "harness",
    "pdf.fonttype": 42,
    # Otherwise `set_layout_engine(None)` would select one of these engines.
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}

_uses_pyplot = ContextVar("uses_pyplot", default=True)


@dataclass(frozen=True)
class MethodStyle:
    """The color and marker of a method. The marker identifies it without relying on color."""

    color: str
    marker: str


_BUILTIN_STYLES = {
    "auto": MethodStyle(RED, "o"),
    "aspg": MethodStyle(BLUE, "s"),
    "baseline": MethodStyle(ORANGE, "^"),
    "ccr": MethodStyle(GREEN, "v"),
    "cspg": MethodStyle(PINK, "D"),
    "gmm-bic": MethodStyle(SKY_BLUE, "h"),
    "binary-key": MethodStyle(OLIVE, "<"),
    "binary-key-oracle": MethodStyle(OLIVE, ">"),
    "binary-key-ilp": MethodStyle(INDIGO, "P"),
    "binary-key-ilp-oracle": MethodStyle(INDIGO, "X"),
    "single-speaker": MethodStyle(GREY, "d"),
}


def assign_method_styles(methods: Iterable[str]) -> dict[str, MethodStyle]:
    """Map methods to styles. Built-in methods have fixed styles; others get unused colors first."""
    names = sorted(set(methods))
    styles = {name: _BUILTIN_STYLES[name] for name in names if name in _BUILTIN_STYLES}
    used_colors = {method_style.color for method_style in styles.values()}
    colors = sorted((WINE, DARK_GREY, *PALETTE[:-1]), key=lambda color: color in used_colors)
    other_names = [name for name in names if name not in styles]
    for name, color, marker in zip(other_names, cycle(colors), cycle(_EXTRA_MARKERS)):
        styles[name] = MethodStyle(color, marker)
    return styles


def shorten_text(text: str, max_length: int = _LABEL_LINE_LENGTH) -> str:
    """Elide the middle of `text` if it is longer than `max_length`."""
    if len(text) <= max_length:
        return text
    return f"{text[: max_length // 2]}…{text[-max_length // 2 + 1 :]}"


def escape_text(text: str, max_length: int = _LABEL_LINE_LENGTH) -> str:
    """Escape `text` so that matplotlib draws it verbatim, eliding its middle past `max_length`."""
    return shorten_text(escape_control_characters(text), max_length).replace("$", r"\$")


def wrap_label(text: str, line_length: int = _LABEL_LINE_LENGTH) -> str:
    """Escape `text`, and wrap it instead of eliding what may distinguish it from other labels."""
    text = shorten_text(escape_control_characters(text), _MAX_LABEL_LENGTH)
    return textwrap.fill(text, line_length, break_on_hyphens=False).replace("$", r"\$")


def create_figure(width: float, height: float) -> Figure:
    """Create a figure with constrained layout. `width` and `height` are in inches."""
    return Figure(figsize=(width, height), layout="constrained")


@contextmanager
def disable_pyplot() -> Iterator[None]:
    """Keep new figures out of pyplot, so that a notebook does not display those of a page."""
    with _uses_pyplot.set(False):
        yield


def prepare_axes(ax: Axes | None, height: float = 4.0, width: float = 6.4) -> Axes:
    """Apply the common style to `ax`, or to new Axes in a figure of the given size in inches.

    A new figure is registered with pyplot, which displays it in a notebook or on `plt.show()`.
    """
    if ax is None:
        figure = create_figure(width, height)
        if _uses_pyplot.get():
            import matplotlib.pyplot as plt

            plt.figure(figure)
        ax = figure.add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(labelsize=9, color=GREY)
    ax.set_axisbelow(True)
    return ax


def set_title(ax: Axes, title: str, subtitle: str) -> None:
    """Draw a title and a subtitle above `ax`.

    If `ax` is the only subplot, they start at the figure's edge so that they have its full width.
    """
    subplot_count = sum(other.get_subplotspec() is not None for other in ax.figure.axes)
    is_only_subplot = subplot_count == 1
    width_inches = ax.figure.bbox.width / ax.figure.dpi
    for text, font_size, color, y_offset in ((title, 10.5, DARK_GREY, 19), (subtitle, 8, GREY, 7)):
        max_length = round(width_inches * _TITLE_CHARACTERS_PER_INCH / font_size)
        ax.annotate(
            escape_text(text, max_length),
            (0.01 if is_only_subplot else 0, 1),
            (0, y_offset),
            xycoords=(
                "subfigure fraction" if is_only_subplot else "axes fraction",
                "axes fraction",
            ),
            textcoords="offset points",
            fontsize=font_size,
            color=color,
        )


def add_legend(ax: Axes, handles: Mapping[str, Artist]) -> None:
    """Add a legend below `ax`, where it covers no data. `handles` maps labels to artists."""
    labels = [wrap_label(label) for label in handles][:_MAX_LEGEND_ENTRIES]
    lines = [line for label in labels for line in label.split("\n")]
    _add_figure_height(ax, len(lines) - len(labels))
    column_width = max(map(len, lines), default=0) + _LEGEND_HANDLE_CHARACTERS
    column_count = max(1, min(len(labels), _LEGEND_WIDTH_CHARACTERS // column_width))
    below_axes = mpl.transforms.offset_copy(
        ax.transAxes, ax.get_figure(root=True), y=-32, units="points"
    )
    ax.legend(
        list(handles.values())[:_MAX_LEGEND_ENTRIES],
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below_axes,
        ncols=column_count,
        fontsize=8.5,
        frameon=False,
        columnspacing=1.2,
    )


def set_row_labels(ax: Axes, labels: list[str]) -> None:
    """Label the y axis with one row per label, from top to bottom."""
    labels = list(map(wrap_label, labels))
    extra_line_count = max((label.count("\n") for label in labels), default=0)
    _add_figure_height(ax, extra_line_count * len(labels))
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def _add_figure_height(ax: Axes, line_count: int) -> None:
    """Make room for wrapped labels, unless the caller laid out several subplots."""
    figure = ax.figure
    if isinstance(figure, Figure) and len(figure.axes) == 1:
        figure.set_figheight(figure.get_figheight() + _LINE_HEIGHT_INCHES * line_count)


def set_log_x_axis(ax: Axes) -> None:
    """Make the x axis logarithmic, with tick labels in decimal notation."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    # Limits that differ by a factor of 6 include at least two labelled ticks.
    padding_factor = max(1.1, (6 * low / high) ** 0.5)
    ax.set_xlim(low / padding_factor, high * padding_factor)
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 500 * low else (1,)))
    ax.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    ax.xaxis.set_minor_formatter(NullFormatter())


def save_figure(figure: Figure, destination: Path | IO[str], format: str) -> None:
    """Save `figure`. SVG keeps text as text; PDF embeds TrueType fonts, as publishers require."""
    with mpl.rc_context(_SAVE_SETTINGS), warnings.catch_warnings():
        if format == "svg":
            # The viewer draws SVG text with its own fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing")
        with _freeze_svg_layout(figure) if format == "svg" else nullcontext():
            figure.savefig(destination, format=format, dpi=150)


@contextmanager
def _freeze_svg_layout(figure: Figure) -> Iterator[None]:
    """Lay out `figure` and detach its layout engine, for which `savefig` would draw it twice."""
    engine, dpi = figure.get_layout_engine(), figure.dpi
    try:
        if engine is not None:
            figure.dpi = _SVG_DPI
            with mpl.rc_context({"savefig.format": "svg"}):  # selects the text metrics
                engine.execute(figure)
            figure.set_layout_engine(None)
        yield
    finally:
        figure.dpi = dpi
        figure.set_layout_engine(engine)
