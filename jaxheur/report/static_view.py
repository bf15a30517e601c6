"""The `View` of a static model: scatter plots, the fitted surface and a test for trends."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxheur.models.formatting import format_percent
from jaxheur.models.model import Model
from jaxheur.report import residuals
from jaxheur.report.figures import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Plot,
    create_panels,
    create_response_grid,
    draw_scatter,
    format_label,
    mask_overflow,
    use_report_style,
)
from jaxheur.report.residuals import Check
from jaxheur.report.runs import Run
from jaxheur.report.selection import (
    build_mean_inputs,
    check_kind,
    find_varying_inputs,
    select_inputs,
    select_outputs,
)

VALIDATION_PHRASE: str = "On"


def list_limits(model: Model) -> list[str]:
    has_several_inputs = len(find_varying_inputs(model)) > 1
    return ["At combinations of inputs that the table lacks."] if has_several_inputs else []


def check_residuals(run: Run, output: int) -> list[Check]:
    trend = residuals.find_trend(run, output)
    source = run.model.inputs[trend.input].name
    evidence = f"{source} explains {format_percent(trend.fraction)} of their square sum"
    return [Check("No trend along any input", trend.passed, evidence)]


def draw_residuals(middle: Axes, right: Axes, run: Run, output: int) -> None:
    errors, name = (
        mask_overflow(run.residuals[:, output]),
        format_label(run.model.outputs[output].name),
    )
    trend, worst = residuals.find_trend(run, output), [_find_worst_row(run, output)]
    draw_scatter(middle, run.predicted[:, output], errors, worst)
    draw_scatter(right, run.inputs[:, trend.input], errors, worst)
    right.plot(trend.centres, trend.means, color=INK if trend.passed else ORANGE, lw=1.5)
    middle.set(title="By the prediction", xlabel=f"predicted {name}")
    source = format_label(run.model.inputs[trend.input].name)
    right.set(title="By an input, with the mean", xlabel=source)


def plot_prediction(run: Run) -> Plot:
    outputs = select_outputs(run.model)
    plot, grid = create_panels(len(outputs), 3.0)
    for axes, output in zip(grid, outputs, strict=True):
        column = run.model.outputs[output]
        axes.plot([column.low, column.high], [column.low, column.high], color=GREY, lw=0.8)
        draw_scatter(
            axes, run.targets[:, output], run.predicted[:, output], [_find_worst_row(run, output)]
        )
        axes.set(title=format_label(column.name), xlabel="measured", ylabel="predicted")
    return plot


def plot_behaviour(model: Model, run: Run | None) -> Plot:
    return plot_surfaces(model, run)


@use_report_style()
def plot_surfaces(model: Model, run: Run | None = None) -> Plot:
    """A static model as curves or contours, with a run's points; with more inputs, as slices."""
    check_kind(model, "static", "plot_steps")
    inputs, outputs = select_inputs(model), select_outputs(model)
    if len(find_varying_inputs(model)) == 2:
        plot, grid = create_panels(len(outputs), 3.2)
        for axes, output in zip(grid, outputs, strict=True):
            _draw_contours(axes, model, inputs, output, run)
        return plot
    plot, grid = create_response_grid(len(inputs), len(outputs))
    for column, index in zip(grid.T, inputs, strict=True):
        points = build_mean_inputs(model, 300)
        points[:, index] = np.linspace(model.inputs[index].low, model.inputs[index].high, 300)
        curves = mask_overflow(model.predict(points))
        for axes, output in zip(column, outputs, strict=True):
            if run and len(inputs) == 1:
                draw_scatter(axes, run.inputs[:, index], run.measured[:, output], color=GREY)
            axes.plot(points[:, index], curves[:, output], color=BLUE)
            axes.locator_params(axis="x", nbins=max(10 // len(inputs), 3))
        column[-1].set_xlabel(format_label(model.inputs[index].name, 100 // len(inputs)))
    for axes, output in zip(grid[:, 0], outputs, strict=True):
        axes.set_ylabel(format_label(model.outputs[output].name, 22))
    return plot


def _draw_contours(
    axes: Axes, model: Model, inputs: list[int], output: int, run: Run | None
) -> None:
    columns = [model.inputs[index] for index in inputs]
    x, y = np.meshgrid(*(np.linspace(column.low, column.high, 64) for column in columns))
    points = build_mean_inputs(model, x.size)
    points[:, inputs] = np.c_[x.ravel(), y.ravel()]
    z = mask_overflow(model.predict(points)[:, output]).reshape(x.shape)
    # Far from the data a surface may soar, and would take all the colours.
    levels = MaxNLocator(14).tick_values(model.outputs[output].low, model.outputs[output].high)
    filled = axes.contourf(x, y, z, levels, cmap="YlGnBu_r", extend="both")
    axes.figure.colorbar(filled, pad=0.02).outline.set_visible(False)
    if run:
        dots = run.inputs[:, inputs].T
        draw_scatter(
            axes,
            dots[0],
            dots[1],
            color="white",
            mec=INK,
            mew=0.3,
            ms=2.4,
            scalex=False,
            scaley=False,
        )
    names = [format_label(column.name) for column in columns]
    axes.set(title=format_label(model.outputs[output].name), xlabel=names[0], ylabel=names[1])
    axes.grid(False)


def _find_worst_row(run: Run, output: int) -> int:
    return int(np.nan_to_num(abs(run.residuals[:, output])).argmax())
