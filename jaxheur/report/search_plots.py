"""Plots of a search: its progress, and the front of error against cost that it found."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxheur.models.model import Model
from jaxheur.report.figures import BLUE, ORANGE, WIDTH, Plot, set_log_scale, use_report_style
from jaxheur.search.result import Result

_ERROR_LABEL = "validation FVU"
_MIN_ERROR = 1e-32  # A log scale cannot show an exact fit.


@use_report_style()
def plot_progress(search: Model | Result) -> Plot:
    """The best so far, from a model's history or from the `Result` of one or many trials."""
    plot, axes = _create_half_width()
    if isinstance(search, Model):
        if not search.history:
            raise ValueError("this model holds no history of a search")
        values = np.maximum(search.history, _MIN_ERROR)
        axes.plot(np.arange(1, len(values) + 1), values, "o-", ms=2.5, color=BLUE)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set(xlabel="round of the search", ylabel=_ERROR_LABEL)
    else:
        values = _draw_trials(axes, search)
    if values.size and values.min() > 0:
        set_log_scale(axes, "y")
    if axes.get_legend_handles_labels()[0]:
        axes.legend()
    return plot


@use_report_style()
def plot_front(model: Model) -> Plot:
    """The best model at each cost, numbered as `pick` numbers them."""
    if not model.front:
        raise ValueError("this model holds no front of error against cost")
    plot, axes = _create_half_width()
    costs, errors = np.array(
        [(point.cost, max(point.error, _MIN_ERROR)) for point in model.front]
    ).T
    axes.plot(costs, errors, "o-", ms=4, color=BLUE, lw=0.8, drawstyle="steps-post")
    logarithms = np.log([costs, errors]).T
    is_crowded = (abs(np.diff(logarithms, axis=0)) < 0.05 * np.ptp(logarithms, axis=0)).all(axis=1)
    for index in np.flatnonzero(~np.r_[is_crowded, False]):
        position = costs[index], errors[index]
        axes.annotate(str(index + 1), position, (5, 5), textcoords="offset points", size=8)
    ring = {"ms": 10, "mfc": "none", "mew": 1.5, "color": ORANGE, "label": "this model"}
    axes.plot(model.cost, max(model.error, _MIN_ERROR), "o", **ring)
    axes.set(xlabel="instructions on a Cortex-M4F", ylabel=_ERROR_LABEL)
    axes.margins(0.08)
    set_log_scale(axes, "x")
    set_log_scale(axes, "y")
    axes.legend(loc="upper right")
    return plot


def _draw_trials(axes: Axes, result: Result) -> np.ndarray:
    """Draw the losses, and return the finite ones that were drawn."""
    losses, evaluations = (
        np.asarray(part, float).reshape(-1, part.shape[-1])
        for part in (result.history, result.history_evaluations)
    )
    ranks = [0, 0.25, 0.5, 0.75]
    curves = np.quantile(losses, ranks, axis=0, method="nearest")
    best, low, median, high = curves = np.where(np.isfinite(curves), curves, np.nan)
    if result.selection_loss is not None:  # The lowest of many noisy estimates is biased.
        best = losses[np.argmin(result.selection_loss)]
        best = curves[0] = np.where(np.isfinite(best), best, np.nan)
    evaluations = evaluations.max(axis=0)
    if len(losses) > 1:
        axes.fill_between(evaluations, low, high, color=BLUE, alpha=0.2, lw=0, label="middle half")
        axes.plot(evaluations, best, color=ORANGE, label=f"best of {len(losses):,}")
    axes.plot(evaluations, median, color=BLUE, label="median" if len(losses) > 1 else None)
    axes.set(xlabel="evaluations", ylabel="best loss so far")
    axes.locator_params(axis="x", nbins=5)
    return curves[~np.isnan(curves)]


def _create_half_width() -> tuple[Plot, Axes]:
    plot = Plot(figsize=(WIDTH / 2, 2.9), layout="constrained")
    return plot, plot.subplots()
