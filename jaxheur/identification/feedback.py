"""Refusing a log in which a controller computed an input from the outputs alone.

At a constant set point, the input and the output satisfy the control law exactly, while the plant's
equation has a disturbance. The best fit is then the controller's inverse.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxheur.errors import InputError, Option
from jaxheur.identification.records import Log
from jaxheur.identification.settings import IdentifySettings
from jaxheur.identification.windows import Task


def check_no_feedback(log: Log, task: Task) -> None:
    """Raise if an input is a linear function of the outputs so far, to the log's precision."""
    names = [column.name for column in log.inputs if not column.constant]
    records = [np.hstack([w.inputs, w.outputs[: w.length]]) for w in task.windows]
    for index, name in enumerate(names):
        # Another input may be the set point, or may follow from the same outputs as this one.
        others = [other for other in range(len(names)) if other != index]
        for exogenous in [[], others] if others else [[]]:
            columns = [index, *exogenous, *range(len(names), records[0].shape[1])]
            selected = [record[:, columns] for record in records]
            if _is_control_law(selected, 1 + len(exogenous), task.settings):
                raise InputError(
                    f"the input {name!r} is an exact function of the outputs, as under feedback "
                    "at a constant set point, so the fit would be the controller's inverse. Log "
                    "the plant with a test signal added to that input. If the loop was open, as "
                    "in a noise-free simulation, pass ",
                    Option("open_loop", True),
                )


def _is_control_law(
    records: list[np.ndarray], input_count: int, settings: IdentifySettings
) -> bool:
    """Whether the outputs determine column 0. They follow the first `input_count` columns."""
    signals = np.concatenate(records)
    column_count = signals.shape[1]
    lag_count = min(
        settings.feedback_max_lag + 1,
        len(signals) // (2 * settings.feedback_rows_per_regressor * column_count),
    )
    if lag_count < 2:
        return False
    limits = signals[:, 0].min(), signals[:, 0].max()
    steps = np.diff(signals[:, 0])[~np.isin(signals[1:, 0], limits)]
    # A step test holds its input while the outputs move, which a linear controller does not.
    if np.count_nonzero(steps) < settings.feedback_min_moving_fraction * len(steps):
        return False
    table = np.concatenate([_stack_lags(record, lag_count, limits) for record in records])
    if len(table) < settings.feedback_rows_per_regressor * table.shape[1] + len(records):
        return False
    variance, _ = _regress_first_column(table[:, : input_count * lag_count])
    remainder, coefficients = _regress_first_column(table)
    resolutions = np.array([_estimate_resolution(column) for column in signals.T])
    rounding_variance = np.sum((coefficients * np.repeat(resolutions, lag_count)) ** 2) / 12
    tolerance = max(2 * rounding_variance, settings.feedback_exact_fraction * variance)
    return variance > settings.feedback_min_variance and remainder < min(
        tolerance, settings.feedback_rounded_fraction * variance
    )


def _stack_lags(record: np.ndarray, lag_count: int, limits: tuple[float, float]) -> np.ndarray:
    """Rows of each column's values, newest first, where a linear control law could hold."""
    lags = sliding_window_view(record, lag_count, axis=0)[..., ::-1]
    is_saturated = np.isin(lags[:, 0], limits).any(axis=1)
    table = lags[~is_saturated].reshape(-1, record.shape[1] * lag_count)
    table = table[~np.isnan(table).any(axis=1)]
    # Each record may have a set point of its own.
    return table - table.mean(axis=0) if len(table) else table


def _regress_first_column(table: np.ndarray) -> tuple[float, np.ndarray]:
    """The residual variance, and the coefficients that give the residuals from `table`."""
    gram = table.T @ table
    coefficients = np.r_[1, -np.linalg.lstsq(gram[1:, 1:], gram[1:, 0], rcond=1e-14)[0]]
    return float(np.sum((table @ coefficients) ** 2) / (len(table) - len(gram))), coefficients


def _estimate_resolution(values: np.ndarray) -> float:
    """The step to which values were rounded. It is negligible if they were not."""
    gaps = np.diff(np.unique(values[~np.isnan(values)]))
    return float(gaps.min()) if len(gaps) else 0.0
