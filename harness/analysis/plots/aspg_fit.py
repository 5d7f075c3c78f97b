"""Plots of the fitted ASPG rule and of the null distribution of its correlation."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from harness.analysis.aspg.fitted_rule import PAPER_ESTIMATES, Fit
from harness.analysis.aspg.fitting import fit
from harness.analysis.plots import style
from harness.analysis.plots.plot_data import PlotData
from harness.analysis.query.filters import Where
from harness.analysis.query.loading import RunSources


def fitted_line(results: RunSources | Fit, ax: Axes | None = None, *, where: Where = ()) -> Axes:
    """Plot seconds per Gaussian against seconds of speech, with the fitted and published lines.

    Each point is a segment at the best k and g of its duration.

    Parameters
    ----------
    results : Fit, Dataset, path or list of them
        The return value of `harness.fit`, or results or run directories to fit.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.
    where : mapping, str or list of str
        Filters, as in `harness.table`. Ignored if `results` is a `Fit`.

    Returns
    -------
    Axes
    """
    rule = results if isinstance(results, Fit) else fit(results, where=where)
    regression = rule.regression
    x, y = regression.points
    ax = style.prepare_axes(ax)
    is_rasterized = len(x) > style.RASTERIZE_THRESHOLD
    (points,) = ax.plot(
        x, y, "o", color=style.SKY_BLUE, ms=4, alpha=0.8, mew=0, rasterized=is_rasterized
    )
    handles: dict[str, Artist] = {"segment, at its duration's best k and g": points}
    x_limits = np.array([0, x.max()])
    for name, slope, intercept, color, line_style in (
        ("fitted", regression.slope.value, regression.intercept.value, style.WINE, "-"),
        ("paper", PAPER_ESTIMATES["slope"], PAPER_ESTIMATES["intercept"], style.BLUE, "--"),
    ):
        sign = "+" if intercept >= 0 else "−"
        (line,) = ax.plot(x_limits, slope * x_limits + intercept, color=color, linestyle=line_style)
        handles[f"{name}: {slope:.2g} × speech {sign} {abs(intercept):.1f}"] = line
    ax.set(xlabel="Speech in the segment (s)", ylabel="Seconds of speech per Gaussian")
    ax.set(xlim=(0, None), ylim=(0, None))
    ax.grid(color=style.LIGHT_GREY)
    style.add_legend(ax, handles)
    PlotData(rule.results, rule.metric).set_title(ax, "ASPG fit")
    return ax


def chance_of_r(results: RunSources | Fit, ax: Axes | None = None, *, where: Where = ()) -> Axes:
    """Plot the fit's correlation r on its null distribution.

    The null distribution is that of r when each duration's k and g are drawn at random.

    Parameters
    ----------
    results : Fit, Dataset, path or list of them
        The return value of `harness.fit`, or results or run directories to fit.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.
    where : mapping, str or list of str
        Filters, as in `harness.table`. Ignored if `results` is a `Fit`.

    Returns
    -------
    Axes
    """
    rule = results if isinstance(results, Fit) else fit(results, where=where)
    null_correlations = rule.regression.null_correlations
    fitted_r, paper_r = rule.regression.r.value, PAPER_ESTIMATES["r"]
    counts, edges = np.histogram(null_correlations, bins=40, range=(-1, 1))
    percentages = 100 * counts / len(null_correlations)
    ax = style.prepare_axes(ax)
    handles: dict[str, Artist] = {
        "random k and g": ax.stairs(percentages, edges, fill=True, color=style.SKY_BLUE),
        f"fitted: {fitted_r:.2f}": ax.axvline(fitted_r, color=style.WINE),
        f"paper: {paper_r}": ax.axvline(paper_r, color=style.BLUE, linestyle="--"),
    }
    ax.set(xlabel="r between speech and seconds per Gaussian", ylabel="Random draws (%)")
    style.add_legend(ax, handles)
    PlotData(rule.results, rule.metric).set_title(ax, "Null distribution of r")
    return ax
