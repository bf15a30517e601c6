"""The plot of a multiobjective search's result."""

import itertools
from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from jaxheur.report.figures import BLUE, Plot, format_label, use_report_style
from jaxheur.search.multiobjective.front import ParetoFront

_PANEL_INCHES = 1.7


@use_report_style()
def plot_pareto_front(front: ParetoFront, names: Sequence[str] | None = None) -> Plot:
    """A Matplotlib figure of the valid rows, with a panel for each pair of objectives.

    Args:
        names: the axis label of each objective.
    """
    if front.valid.ndim != 1:
        raise ValueError("plot_pareto_front takes one front, not a batch: select one with jh.take")
    losses = np.asarray(front.losses)[np.asarray(front.valid)]
    if not len(losses):
        raise ValueError(f"the front has no valid row to plot: {front}")
    count = losses.shape[1]
    names = [f"objective {index + 1}" for index in range(count)] if names is None else names
    if isinstance(names, str) or len(names) != count:
        raise ValueError(f"names must have one entry for each of {count} objectives, not {names!r}")
    width = _PANEL_INCHES * max(count - 1, 2)
    plot = Plot(figsize=(width, 0.85 * width), layout="constrained")
    grid = plot.subplots(count - 1, count - 1, sharex="col", sharey="row", squeeze=False)
    for row, column in itertools.product(range(count - 1), repeat=2):
        axes, x, y = grid[row, column], losses[:, column], losses[:, row + 1]
        if column > row:
            axes.remove()
            continue
        if count == 2:  # The border of the region that the front dominates.
            axes.step(x, y, where="post", color=BLUE, alpha=0.4, linewidth=0.8)
        axes.plot(x, y, "o", color=BLUE, markersize=3, markeredgewidth=0)
        for axis, values, index in ((axes.xaxis, x, column), (axes.yaxis, y, row + 1)):
            is_whole = bool(np.all(values == np.round(values)))
            axis.set_major_locator(
                MaxNLocator(6 if count == 2 else 3, integer=is_whole, steps=[1, 2, 5, 10])
            )
            axis.set_major_formatter("{x:.7g}")  # An offset would collide with the label.
            axis.set_label_text(format_label(str(names[index]), width=48 if count == 2 else 16))
        axes.label_outer()
    return plot
