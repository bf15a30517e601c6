"""How well a trained candidate will do on a record that it has not seen."""

from typing import NamedTuple

import numpy as np

from jaxheur.identification.training import TrainingState, create_solver
from jaxheur.identification.windows import Window


class Validation(NamedTuple):
    """Root mean squares are scaled, and there is one for each output."""

    noise: np.ndarray  # of the errors on samples that were not trained on
    difference_rms: np.ndarray  # of those errors' changes from one sample to the next
    errors: np.ndarray  # the noise, and what a first state from a short warm-up adds
    sample_count: int
    design_effect: float  # how many errors carry the information of one independent error

    @property
    def is_white(self) -> bool:
        """Whether the errors look like measurement noise alone."""
        return (
            self.design_effect < 2.5
            and compute_autocorrelation(self.noise, self.difference_rms).max() < 0.1
        )


def validate_candidate(fit: TrainingState) -> Validation:
    objective, windows = fit.objective, fit.objective.task.windows
    settings = objective.task.settings
    jacobians = objective.compute_jacobians(fit.run, fit.gains)
    if fit.candidate.prefilter_pole:
        unfiltered = objective.compute_jacobians(
            fit.run, objective.compute_gains(0, objective.task.output_weights)
        )
    else:
        unfiltered = jacobians
    pairs = zip(_cross_validate(fit, jacobians, unfiltered), windows, strict=True)
    parts = [errors[window.warmup_length : window.length] for errors, window in pairs]
    present = [
        ~np.isnan(window.outputs[window.warmup_length : window.length]) for window in windows
    ]
    counts = np.maximum(sum(part.sum(axis=0) for part in present), 1)
    all_errors = np.concatenate(parts)
    noise = np.sqrt((all_errors**2).sum(axis=0) / counts) + settings.error_floor
    changes = [
        np.diff(e[m])
        for part, p in zip(parts, present, strict=True)
        for e, m in zip(part.T, p.T, strict=True)
    ]
    difference_rms = (
        np.sqrt(np.reshape([c @ c for c in changes], (len(parts), -1)).sum(axis=0) / counts)
        + settings.error_floor
    )
    warmup_variances = (
        _compute_warmup_variance(fit, *pair, noise, difference_rms)
        for pair in zip(windows, unfiltered, strict=True)
    )
    errors = np.sqrt(noise**2 + sum(warmup_variances) / counts)
    return Validation(
        noise, difference_rms, errors, int(counts.sum()), _estimate_design_effect(all_errors)
    )


def compute_autocorrelation(noise: np.ndarray, difference_rms: np.ndarray) -> np.ndarray:
    """The lag-one autocorrelation of the errors."""
    return np.clip(1 - (difference_rms / noise) ** 2 / 2, 0, 1 - 1e-5)


def _cross_validate(
    fit: TrainingState, jacobians: list[np.ndarray], unfiltered: list[np.ndarray]
) -> list[np.ndarray]:
    """Each window's errors, where each fold is predicted by weights that rely on the others.

    Down-weighting a fold moves the weights by about one Newton step, so nothing is trained anew.
    Validation samples keep their plain errors.
    """
    objective, run, _, residuals, _, _, precision = fit
    windows, output_weights = objective.task.windows, objective.task.output_weights
    outputs, settings = len(output_weights), objective.task.settings
    ends = np.cumsum(
        [0] + [max(window.training_end - window.warmup_length, 0) for window in windows]
    )
    edges = np.linspace(0, ends[-1], settings.fold_count + 1).astype(int)
    cuts = [
        w.warmup_length + (edges - a).clip(0, b - a)
        for w, a, b in zip(windows, ends, ends[1:], strict=False)
    ]

    def slice_fold(parts: list[np.ndarray], index: int) -> list[np.ndarray]:
        spans = [cut[index : index + 2] * outputs for cut in cuts]
        return [part[first:end] for part, (first, end) in zip(parts, spans, strict=True)]

    hessians = [
        objective.compute_hessian(slice_fold(jacobians, index))
        for index in range(settings.fold_count)
    ]
    leads = [
        part[: window.warmup_length * outputs]
        for part, window in zip(jacobians, windows, strict=True)
    ]
    total = sum(hessians, objective.compute_hessian(leads))
    errors = [error.copy() for error in run.errors]
    for index, hessian in enumerate(hessians):
        solve = create_solver(
            total - settings.left_out_fraction * hessian, precision, objective.meter
        )
        step = solve(
            objective.compute_gradient(slice_fold(jacobians, index), slice_fold(residuals, index))
        )
        changes = objective.apply_jacobians(slice_fold(unfiltered, index), step)
        for error, cut, change in zip(errors, cuts, changes, strict=True):
            error[cut[index] : cut[index + 1]] += change.reshape(-1, outputs) / output_weights
    return errors


def _compute_warmup_variance(
    fit: TrainingState,
    window: Window,
    jacobian: np.ndarray,
    noise: np.ndarray,
    difference_rms: np.ndarray,
) -> np.ndarray:
    """The expected sum of squares that comes of not knowing the first state.

    Training may fit a slow state's first value to a whole window. A user has only the warm-up.
    """
    output_weights, states = fit.objective.task.output_weights, fit.candidate.state_count
    effects = (
        jacobian[:, -states:].reshape(-1, len(output_weights), states) / output_weights[:, None]
    )
    first = int(np.argmax(effects.any(axis=(1, 2))))
    warmup_effects, later_effects = np.split(effects[first:], [max(window.warmup_length, 1)])
    autocorrelation = compute_autocorrelation(noise, difference_rms)[:, None]
    innovations = np.concatenate(
        [
            warmup_effects[:1],
            (warmup_effects[1:] - autocorrelation * warmup_effects[:-1])
            / np.sqrt(1 - autocorrelation**2),
        ]
    )
    innovations = (innovations / noise[:, None]).reshape(-1, states)
    covariance = create_solver(innovations.T @ innovations, np.ones(states), fit.objective.meter)(
        np.eye(states)
    )
    return np.einsum(
        "kos,kos->o",
        (later_effects.reshape(-1, states) @ covariance).reshape(later_effects.shape),
        later_effects,
    )


def _estimate_design_effect(errors: np.ndarray) -> float:
    """How many errors carry as much information as one independent error."""
    size = max(len(errors) // 24, 1)
    means = errors[: len(errors) // size * size].reshape(-1, size, errors.shape[1]).mean(axis=1)
    return max(
        float(np.mean(size * (means**2).mean(axis=0) / ((errors**2).mean(axis=0) + 1e-30))), 1
    )
