"""Plots of a model on a record: measured against predicted, and the residuals."""

import numpy as np

from jaxheur.report import residuals
from jaxheur.report.figures import (
    BLUE,
    Plot,
    create_grid,
    format_label,
    mask_overflow,
    use_report_style,
)
from jaxheur.report.runs import Run
from jaxheur.report.selection import select_outputs
from jaxheur.report.views import get_view


@use_report_style()
def plot_prediction(run: Run) -> Plot:
    """Measured and predicted outputs: over time if the model is dynamic, else one by the other."""
    return get_view(run.model).plot_prediction(run)


@use_report_style()
def plot_residuals(run: Run) -> Plot:
    """For each output, the spread of the residuals and the patterns left in them."""
    outputs = select_outputs(run.model)
    plot, rows = create_grid(len(outputs), 3, 0.2 + 1.9 * len(outputs))
    for (histogram, middle, right), output in zip(rows, outputs, strict=True):
        errors, name = (
            mask_overflow(run.residuals[:, output]),
            format_label(run.model.outputs[output].name),
        )
        if not residuals.is_testable(run, output):
            histogram.set_title(f"{name}: too few residuals to test, or all alike")
            for axes in histogram, middle, right:
                axes.set_axis_off()
            continue
        known = errors[~np.isnan(errors)]
        counts, edges = np.histogram(known, int(np.clip(len(known) ** 0.5, 10, 40)))
        histogram.stairs(counts, edges, fill=True, color=BLUE, alpha=0.75)
        histogram.set(
            title=f"Residuals of {name}", xlabel="measured less predicted", ylabel="samples"
        )
        histogram.locator_params(axis="x", nbins=5)
        get_view(run.model).draw_residuals(middle, right, run, output)
    return plot
