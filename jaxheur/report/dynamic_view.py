"""The `View` of a dynamic model: plots over time, step responses and tests of correlation."""

import numpy as np
from matplotlib.axes import Axes

from jaxheur.models.correlations import Correlation
from jaxheur.models.model import Model
from jaxheur.report import residuals
from jaxheur.report.figures import (
    BLUE,
    INK,
    ORANGE,
    PALE,
    Plot,
    create_grid,
    create_response_grid,
    decimate_line,
    format_label,
    use_report_style,
)
from jaxheur.report.residuals import Check
from jaxheur.report.runs import Run
from jaxheur.report.selection import (
    build_mean_inputs,
    check_kind,
    select_inputs,
    select_outputs,
)

VALIDATION_PHRASE: str = "Running freely on"

_ZOOM_SAMPLES = 120  # samples
_MAX_RECORD_INPUTS = 3
_HORIZON = 8192  # samples, before a step and after it
_STEPS = {
    "to its highest": (1.0, ORANGE, 1.0),
    "a third of the way up": (1 / 3, ORANGE, 0.5),
    "a third of the way down": (-1 / 3, BLUE, 0.5),
    "to its lowest": (-1.0, BLUE, 1.0),
}


def list_limits(model: Model) -> list[str]:
    period = model.graph.sample_period
    return [
        f"At any sample period but {f'{period:.6g} s' if period else 'that of its log'}.",
        "With inputs much faster or slower than the log's, or early in a run with no warm-up.",
    ]


def check_residuals(run: Run, output: int) -> list[Check]:
    auto, cross = residuals.correlate_residuals(run, output)
    source = run.model.inputs[cross.input or 0].name
    return [
        Check(
            question,
            result.passed,
            f"correlation{partner} up to {result.peak:.2g}; chance allows {result.bound:.2g}",
        )
        for question, result, partner in [
            ("Unrelated to their own past", auto, ""),
            ("Unrelated to the inputs", cross, f" with {source}"),
        ]
    ]


def draw_residuals(middle: Axes, right: Axes, run: Run, output: int) -> None:
    auto, cross = residuals.correlate_residuals(run, output)
    source = format_label(run.model.inputs[cross.input or 0].name, 18)
    _draw_correlation(middle, auto, "Correlation with their own past")
    _draw_correlation(right, cross, f"Correlation with past {source}")


def plot_prediction(run: Run) -> Plot:
    outputs, inputs = select_outputs(run.model), select_inputs(run.model)[:_MAX_RECORD_INPUTS]
    large, small = (1.6, 0.6) if len(outputs) == 1 else (1.15, 0.42)
    heights = [large, small] * len(outputs) + [small] * len(inputs)
    shape = {"height_ratios": heights, "width_ratios": [2.6, 1], "sharex": "col"}
    plot, rows = create_grid(len(heights), 2, 0.7 + sum(heights) + 0.1 * len(heights), **shape)
    time = np.arange(len(run.inputs)) if run.timeline.time is None else run.timeline.time
    time = time - time[0] if abs(time[0]) > 100 * np.ptp(time) else time  # such as Unix time
    magnitudes = abs(run.residuals[:, outputs]) / [run.model.outputs[k].scale for k in outputs]
    worst = int(np.nan_to_num(magnitudes).max(axis=1).argmax())
    worst_segment = next(segment for segment in run.timeline.segments if worst < segment.stop)
    first = max(
        min(worst - _ZOOM_SAMPLES // 2, worst_segment.stop - _ZOOM_SAMPLES), worst_segment.start
    )
    zoom = slice(first, min(first + _ZOOM_SAMPLES, worst_segment.stop))
    restarts = time[[segment.start for segment in run.timeline.segments[1:]]]

    def draw_row(row: np.ndarray, values: np.ndarray, name: str, **style: object) -> None:
        for axes, part in zip(row, (slice(None), zoom), strict=True):
            x, y = decimate_line(time[part], values[part])
            gaps = np.unique(np.searchsorted(x, restarts))  # No line crosses a long one.
            x, y = np.insert(x.astype(float), gaps, np.nan), np.insert(y, gaps, np.nan)
            is_isolated = (
                ~np.isnan(y) & np.isnan(np.r_[np.nan, y[:-1]]) & np.isnan(np.r_[y[1:], np.nan])
            )
            axes.plot(
                x, y, marker="." if is_isolated.any() else "", ms=3, markevery=is_isolated, **style
            )
            axes.margins(x=0)
        row[0].set_ylabel(name, rotation=0, ha="right", va="center")

    for position, output in enumerate(outputs):
        name, top = format_label(run.model.outputs[output].name, 16, 3), rows[2 * position]
        draw_row(top, run.measured[:, output], name, color="#aab2bc", lw=2.2, label="measured")
        draw_row(
            top, run.predicted[:, output], name, color=BLUE, lw=0.9, label="model, running freely"
        )
        draw_row(rows[2 * position + 1], run.residuals[:, output], "residual", color=ORANGE, lw=0.7)
    for row, index in zip(rows[2 * len(outputs) :], inputs, strict=True):
        draw_row(
            row,
            run.inputs[:, index],
            format_label(run.model.inputs[index].name, 16),
            color=INK,
            lw=0.7,
        )
    for axes in rows[:, 0]:
        axes.axvspan(time[zoom][0], time[zoom][-1], color=PALE, alpha=0.7, lw=0, zorder=0)
    for axes in rows[-1]:
        axes.set_xlabel("sample" if run.timeline.time is None else "time (s)")
    rows[-1, 1].locator_params(axis="x", nbins=4)
    rows[0, 0].legend(loc=(0, 1), ncols=2, borderpad=0.2)
    rows[0, 1].set_title("Around the worst error (shaded)")
    plot.align_ylabels(rows[:, 0])
    return plot


def plot_behaviour(model: Model, run: Run | None) -> Plot:
    return plot_steps(model)


@use_report_style()
def plot_steps(model: Model) -> Plot:
    """A dynamic model's responses, from rest at the mean inputs, to steps within their range."""
    check_kind(model, "dynamic", "plot_surfaces")
    inputs, outputs = select_inputs(model), select_outputs(model)
    plot, grid = create_response_grid(len(inputs), len(outputs))
    period = model.graph.sample_period
    for column, index in zip(grid.T, inputs, strict=True):
        responses = compute_step_responses(model, index)[:, :, outputs]
        length = _count_settling_samples(
            responses, [model.outputs[k].high - model.outputs[k].low for k in outputs]
        )
        time = np.arange(length) * (period or 1)
        for axes, curves in zip(column, responses.transpose(2, 0, 1), strict=True):
            for (name, (_, color, alpha)), curve in zip(_STEPS.items(), curves, strict=True):
                axes.plot(
                    *decimate_line(time, curve[:length]), color=color, alpha=alpha, label=name
                )
            axes.margins(x=0)
            axes.locator_params(axis="x", nbins=max(10 // len(inputs), 3))
        column[0].set_title(
            format_label(f"Step in {model.inputs[index].name}", 100 // len(inputs), 3)
        )
        column[-1].set_xlabel("time (s)" if period else "samples")
    for axes, output in zip(grid[:, 0], outputs, strict=True):
        axes.set_ylabel(format_label(f"change in {model.outputs[output].name}", 20, 3))
    plot.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return plot


def compute_step_responses(model: Model, index: int) -> np.ndarray:
    """What each step of one input adds to the outputs: (steps, samples, outputs)."""
    column, runs = model.inputs[index], []
    for fraction in 0.0, *(fraction for fraction, _, _ in _STEPS.values()):
        inputs = build_mean_inputs(model, 2 * _HORIZON)
        end = column.high if fraction > 0 else column.low
        inputs[_HORIZON:, index] += abs(fraction) * (end - column.offset)
        runs.append(model.predict(inputs)[_HORIZON:])
    return np.array(runs[1:]) - runs[0]  # An integrator drifts even with no step.


def _count_settling_samples(responses: np.ndarray, ranges: list[float]) -> int:
    """The samples to show: until the responses settle, or run far beyond what was measured."""
    magnitudes = np.nan_to_num(abs(responses), nan=np.inf)
    is_moving = (abs(responses - responses[:, -1:]) > 0.02 * magnitudes.max(axis=(0, 1))).any(
        axis=(0, 2)
    )
    is_out_of_range = (magnitudes > 3 * np.array(ranges)).any(axis=(0, 2))
    settled = 1.3 * np.flatnonzero(np.r_[True, is_moving])[-1]
    return int(np.clip(min(settled, np.r_[is_out_of_range, True].argmax()), 20, _HORIZON))


def _draw_correlation(axes: Axes, correlation: Correlation, title: str) -> None:
    lags, values, bound, _ = correlation
    axes.axhspan(-bound, bound, color=PALE, lw=0, zorder=0)
    axes.vlines(lags, 0, values, np.where(abs(values) > bound, ORANGE, BLUE).tolist(), lw=1.8)
    limit = 1.25 * max(bound, correlation.peak)
    axes.set(title=title, xlabel="lag (samples)", ylim=(-limit, limit))
    axes.grid(False)
