"""Initial guesses: likely dead times, and linear models found by regression."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxheur.identification.candidate import DynamicCandidate
from jaxheur.identification.windows import HISTORY_LENGTH, Task, Window


def _interpolate_outputs(window: Window) -> np.ndarray:
    """The outputs that are trained on, with missing ones interpolated."""
    rows, outputs = np.arange(window.training_end), window.outputs[: window.training_end].copy()
    for column in outputs.T:
        present = ~np.isnan(column)
        column[:] = np.interp(rows, rows[present], column[present]) if present.any() else 0
    return outputs


def _regress(gram: np.ndarray, products: np.ndarray, ridge: float = 1e-9) -> np.ndarray:
    return np.linalg.solve(gram + np.diag(ridge * gram.diagonal() + 1e-12), products)


def compute_max_delay(task: Task) -> int:
    """The longest dead time that the data could show."""
    inputs, length = (
        task.input_count,
        max(w.training_end for w in task.windows),
    )
    return min(HISTORY_LENGTH - 10, length // 6, task.settings.max_regressors // inputs)


def estimate_delays(task: Task) -> list[tuple[int, ...]]:
    """Dead times from ARX models, which look at a short and at a long run of each input's lags."""
    inputs, outputs = task.input_count, len(task.output_weights)
    longest, order = compute_max_delay(task), int(np.clip(task.sample_count // (20 * inputs), 2, 8))
    lags, parts = longest + order, []
    for window in task.windows:
        if window.training_end > order:
            y = sliding_window_view(_interpolate_outputs(window), order + 1, axis=0)
            u = window.input_history[
                HISTORY_LENGTH + order - lags + 1 : HISTORY_LENGTH + window.training_end
            ]
            u = sliding_window_view(u, lags, axis=0)[..., ::-1]
            parts.append(
                np.hstack([u.reshape(len(y), -1), y.reshape(len(y), -1), y[:, 0, :1] ** 0])
            )
    table = np.concatenate(parts)
    gram = table.T @ table

    def compute_misfit(delays: list[int], span: int) -> float:
        taps = np.concatenate([i * lags + d + np.arange(span) for i, d in enumerate(delays)])
        total = 0.0
        for output in range(outputs):
            target = inputs * lags + output * (order + 1) + order
            used = np.r_[taps, target - order : target, len(gram) - 1]
            explained = gram[used, target] @ _regress(gram[np.ix_(used, used)], gram[used, target])
            total += np.log(max(gram[target, target] - explained, 1e-9))
        return len(table) * float(total)

    estimates = []
    for span in (order, 2):
        delays = [0] * inputs
        for index in [*range(inputs)] * (2 if 1 < inputs < 10 else 1):
            options = [[*delays[:index], d, *delays[index + 1 :]] for d in range(longest + 1)]
            misfits = np.array([compute_misfit(option, span) for option in options])
            # The response begins at the last lag that fits about as well as the best one.
            margin = 12 + 0.02 * np.ptp(misfits)
            onset = int(np.flatnonzero(misfits <= misfits.min() + margin)[-1])
            delays[index] = onset if np.ptp(misfits) > 25 + 5 * outputs else 0
        estimates.append(tuple(max(delay - 1, 0) for delay in delays))
    return list(dict.fromkeys([*estimates, (0,) * inputs]))


def fit_subspace_models(
    task: Task, delays: tuple[int, ...], stride: int
) -> Iterator[DynamicCandidate]:
    """Models of several orders, whose states are what the past says about the future outputs.

    Past and future are means over blocks of `stride` samples, which suits slow, noisy plants.
    """
    inputs, outputs = len(delays), len(task.output_weights)
    longest = max(window.training_end for window in task.windows)
    affordable = min(task.sample_count // 8, task.settings.max_regressors // 2) // (
        2 * inputs + outputs
    )
    blocks = min(12, longest // (8 * stride), max(affordable, 2))
    if blocks < 2:
        return
    horizon, parts = blocks * stride, []
    for window in task.windows:
        if window.training_end > 2 * horizon + 1:
            both = np.hstack(
                [window.delay_inputs(delays)[: window.training_end], _interpolate_outputs(window)]
            )
            sums = np.cumsum(np.vstack([both[:1] * 0, both]), axis=0)
            means = (sums[stride:] - sums[:-stride]) / stride
            means = sliding_window_view(means, 2 * horizon - stride + 1, axis=0)[..., ::stride]
            parts.append((means, both[horizon : horizon + len(means)]))
    means, now = map(np.concatenate, zip(*parts, strict=True))
    has_predecessor = np.concatenate([np.arange(len(part)) > 0 for _, part in parts])[1:]
    means = means - means.mean(axis=0)
    past = means[:, :, :blocks].reshape(len(means), -1)
    history_length = np.hstack([past, means[:, :inputs, blocks:].reshape(len(means), -1)])
    future = means[:, inputs:, blocks:].reshape(len(means), -1)
    forecast = (
        past
        @ _regress(history_length.T @ history_length, history_length.T @ future, 1e-7)[
            : past.shape[1]
        ]
    )
    variances, axes = np.linalg.eigh(forecast.T @ forecast / len(forecast))
    states = (forecast @ axes / np.sqrt(abs(variances) + 1e-12))[:, ::-1]

    for order in task.settings.subspace_orders:
        if order <= states.shape[1]:
            signals = np.hstack([states[:, :order], now[:, :inputs], np.ones((len(now), 1))])
            targets = np.hstack([states[1:, :order], now[:-1, inputs:]])[has_predecessor]
            signals = signals[:-1][has_predecessor]
            weights = _regress(signals.T @ signals, signals.T @ targets).T
            weights[:order, :order] = _stabilise_poles(weights[:order, :order])
            yield DynamicCandidate(weights, np.zeros((len(task.windows), order)), delays)


def _stabilise_poles(matrix: np.ndarray) -> np.ndarray:
    """The matrix with its unstable poles moved onto the unit circle."""
    poles, vectors = np.linalg.eig(matrix)
    return (vectors * (poles / np.maximum(abs(poles), 1)) @ np.linalg.pinv(vectors)).real


def sample_linear_model(
    rng: np.random.Generator, task: Task, delays: tuple[int, ...], order: int
) -> DynamicCandidate:
    """A chain of lags with random time constants, from the inputs to the outputs."""
    inputs, outputs = len(delays), len(task.output_weights)
    poles = np.array([sample_pole(rng, task) for _ in range(order)])
    weights = np.zeros((order + outputs, order + inputs + 1))
    weights[:order, :order] = np.diag(poles) + np.diag(1 - poles[1:], -1)
    weights[0, order:-1] = (1 - poles[0]) * rng.normal(size=inputs)
    weights[order:, :order] = 0.1 * rng.normal(size=(outputs, order))
    return DynamicCandidate(weights, np.zeros((len(task.windows), order)), delays)


def sample_pole(rng: np.random.Generator, task: Task) -> float:
    """A real pole whose time constant lies between half a sample and a tenth of a window."""
    slowest = max(window.training_end for window in task.windows) / 10
    return float(np.exp(-1 / np.exp(rng.uniform(np.log(0.5), np.log(max(slowest, 2))))))
