"""A comparison's figures, at the size and in the fonts that a paper prints them."""

import math
import textwrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter, NullLocator

from jaxheur.running.outcomes import Outcomes

_COLUMN_WIDTH, _PAGE_WIDTH = 3.4, 7.0  # inches, in a two-column paper
_PANEL_HEIGHT = 2.1
_FONT_SIZE = 8
_CHARACTERS_PER_INCH = 15
_GRID_SIZE = 400
# Okabe and Ito's colours, without yellow. Markers also tell the lines apart in black and white.
_COLORS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
_MARKERS = "os^Dv<>pX"
_MAX_TICK_COUNT = 6


class PaperFigure(Figure):
    """A figure that needs no pyplot. It saves at print resolution, with fonts that embed."""

    def savefig(self, *args: Any, **options: Any) -> None:
        # Publishers refuse Matplotlib's default Type 3 fonts.
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*args, **{"dpi": 300} | options)


def plot_convergence(problems: dict[str, Outcomes]) -> Figure:
    """A panel for each problem, with the median and quartiles of the best loss so far."""
    column_count = 2 if len(problems) == 4 else min(len(problems), 3)
    row_count = -(-len(problems) // column_count)
    width = _COLUMN_WIDTH if column_count == 1 else _PAGE_WIDTH
    names = list(next(iter(problems.values())).results)
    figure = _create_figure(width, row_count * _PANEL_HEIGHT, names)
    for index, (problem, outcomes) in enumerate(problems.items()):
        axes = _add_axes(figure, row_count, column_count, index + 1)
        curves = [_compute_quartiles(*outcomes.get_history(name)) for name in names]
        for number, (spent, (low, median, high)) in enumerate(curves):
            style = _select_style(number, len(names))
            axes.fill_between(spent, low, high, color=style["color"], alpha=0.15, linewidth=0)
            if np.isnan(median).all():  # Matplotlib cannot space markers along an empty line.
                style["markevery"] = None
            axes.plot(spent, median, **style)
        _scale_loss_axis(axes, np.concatenate([quartiles.ravel() for _, quartiles in curves]))
        axes.set_xlim(0, 1.03 * max(spent[-1] for spent, _ in curves))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 2.5, 5, 10]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        title = _wrap_text(problem, width / column_count - 0.6)
        axes.set_title(title, parse_math=False, fontsize=_FONT_SIZE + 1)
        if index % column_count == 0:
            axes.set_ylabel("best loss", fontsize=_FONT_SIZE)
    return figure


def plot_target_fractions(costs: dict[str, list[np.ndarray]], budget: int) -> Figure:
    """Each optimizer's distribution of costs. It has an array for each problem, of equal weight."""
    figure = _create_figure(_COLUMN_WIDTH, 1.15 * _PANEL_HEIGHT, list(costs))
    axes = _add_axes(figure, 1, 1, 1)
    first = min(part.min(initial=budget / 10) for parts in costs.values() for part in parts)
    spent = np.geomspace(max(first, 1), budget, _GRID_SIZE)
    for number, parts in enumerate(costs.values()):
        fractions = [np.searchsorted(np.sort(x, None), spent, "right") / x.size for x in parts]
        axes.plot(spent, np.mean(fractions, axis=0), **_select_style(number, len(costs)))
    axes.set(xscale="log", ylim=(-0.02, 1.02))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_ylabel("fraction of targets reached", fontsize=_FONT_SIZE)
    return figure


def _compute_quartiles(history: np.ndarray, spent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evaluation counts, and the quartiles at each. A trial that has stopped keeps its loss."""
    counts = np.unique(spent)
    counts = counts[np.linspace(0, len(counts) - 1, min(len(counts), _GRID_SIZE)).astype(int)]
    losses = [
        np.append(np.inf, row)[np.searchsorted(row_spent, counts, "right")]
        for row, row_spent in zip(history, spent, strict=True)
    ]
    quartiles = np.quantile(losses, [0.25, 0.5, 0.75], axis=0, method="nearest")
    return counts, np.where(np.isfinite(quartiles), quartiles, np.nan)


def _scale_loss_axis(axes: Axes, losses: np.ndarray) -> None:
    """Logarithmic where the losses span decades. An exact 0 gets its own tick, below the others."""
    losses = losses[~np.isnan(losses)]
    positive = losses[losses > 0]
    if not positive.size or losses.min() < 0 or positive.max() < 10 * positive.min():
        axes.yaxis.set_major_locator(MaxNLocator(_MAX_TICK_COUNT - 1, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(axis="y", scilimits=(-3, 5), useMathText=True, useOffset=False)
        return
    low, high = math.floor(math.log10(positive.min())), math.ceil(math.log10(positive.max()))
    stride = math.ceil((high - low) / (_MAX_TICK_COUNT - 1))
    exponents = [exponent for exponent in range(low, high + 1) if exponent % stride == 0]
    ticks = {10.0**exponent: f"$10^{{{exponent}}}$" for exponent in exponents}
    top = max(positive.max() * 10 ** (stride / 5), *ticks)
    if losses.min() == 0:
        axes.set_yscale("symlog", linthresh=10.0**low, linscale=0.7 * stride)
        ticks, bottom = {0.0: "$0$"} | ticks, -0.25 * 10.0**low
    else:
        axes.set_yscale("log")
        bottom = min(positive.min() / 10 ** (stride / 5), *ticks)
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.set_ylim(bottom, top)


def _create_figure(width: float, height: float, names: list[str]) -> Figure:
    """A figure with the legend below `height` inches of panels."""
    labels, handle_width = [_wrap_text(name, width - 0.8) for name in names], 0.55
    longest = max(len(line) for label in labels for line in label.split("\n"))
    column_count = max(int(width / (longest / _CHARACTERS_PER_INCH + handle_width)), 1)
    row_count = -(-len(names) // column_count)
    line_count = row_count + sum(label.count("\n") for label in labels)
    figure = PaperFigure(figsize=(width, height + 0.17 * line_count + 0.1), layout="constrained")
    styles = [_select_style(index, len(names)) for index in range(len(names))]
    legend = figure.legend(
        [Line2D([], [], **style) for style in styles],
        labels,
        loc="outside lower center",
        ncols=-(-len(names) // row_count),
        fontsize=_FONT_SIZE,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _add_axes(figure: Figure, *position: int) -> Axes:
    axes = figure.add_subplot(*position)
    axes.set_xlabel("evaluations", fontsize=_FONT_SIZE)
    axes.tick_params(labelsize=_FONT_SIZE)
    axes.yaxis.get_offset_text().set_fontsize(_FONT_SIZE)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92", linewidth=0.6)
    axes.set_axisbelow(True)
    return axes


def _select_style(index: int, count: int) -> dict[str, Any]:
    spacing = 0.2  # of the panel's diagonal; the offsets keep coinciding lines visible
    return {
        "color": _COLORS[index % len(_COLORS)],
        "linestyle": ("-", "--", ":")[index // len(_COLORS) % 3],
        "linewidth": 1.1,
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 3.5,
        "markevery": (spacing * index / count, spacing),
    }


def _wrap_text(text: str, inches: float) -> str:
    return textwrap.fill(text, int(inches * _CHARACTERS_PER_INCH))
