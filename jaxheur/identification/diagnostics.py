"""The summary's notes and warnings about the data and about a model's checks."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jaxheur.identification.evaluator import ScoredCandidate
from jaxheur.identification.probe import Probe, Stability
from jaxheur.identification.records import Log
from jaxheur.identification.settings import IdentifySettings
from jaxheur.identification.windows import Task
from jaxheur.models.correlations import compute_correlations
from jaxheur.models.scores import CLOSE_FVU, Scores, compute_mean_fvu


def _get_input_names(log: Log) -> list[str]:
    return [column.name for column in log.inputs if not column.constant]


def collect_excitation_warnings(log: Log, task: Task) -> tuple[str, ...]:
    """Inputs that move too little, too simply or too much alike to show what they do."""
    names, parts = _get_input_names(log), [window.inputs for window in task.windows]
    inputs, warnings = np.concatenate(parts), []
    for name, values in zip(names, inputs.T, strict=True):
        squared_steps = np.sort(np.diff(values) ** 2)[::-1]
        lags = sliding_window_view(values - values.mean(), min(len(values) // 4, 2000))
        lags = lags[:: len(lags) // 400 + 1, :: lags.shape[1] // 40 + 1]
        powers = np.linalg.eigvalsh(lags.T @ lags)[::-1]
        if squared_steps[:2].sum() >= 0.95 * squared_steps.sum():
            reason = "it moves only once or twice"
        elif len(parts) == 1 and powers[:3].sum() >= 0.998 * powers.sum():
            reason = "it is little more than one ramp or one sine"
        else:
            continue
        warnings.append(
            f"The input {name!r} barely excites the plant: {reason}. "
            "Do not trust the model for other movements of it."
        )
    centred = inputs - inputs.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-30
    warnings += [
        f"The inputs {names[first]!r} and {names[second]!r} move together, "
        "so the data cannot tell their effects apart."
        for first, second in np.argwhere(np.triu(abs(centred.T @ centred) > 0.995, 1))
    ]
    return tuple(warnings)


def collect_accuracy_warnings(
    log: Log, entry: ScoredCandidate, validation: Scores, settings: IdentifySettings
) -> tuple[str, ...]:
    warnings = []
    for column, error, score in zip(log.outputs, entry.errors, validation, strict=True):
        relative_error = score.rmse / column.scale
        if error > settings.useless_error or (
            relative_error > settings.poor_error and (score.fvu or 1) > settings.useless_error
        ):
            warnings.append(
                f"The data cannot support a model of {column.name!r}: on validation data it does "
                "little or no better than a constant. The output may be unrelated to these inputs."
            )
        elif relative_error > settings.poor_error:
            warnings.append(
                f"The model of {column.name!r} is poor: its validation error is "
                f"{relative_error:.0%} of its standard deviation. Noise is heavy, or an unlogged "
                "disturbance moves it."
            )
    if compute_mean_fvu(validation) > CLOSE_FVU:
        warnings += log.outlier_warnings
    if entry.stability is Stability.FAR:
        warnings.append("Beyond the training range the outputs go far out. Stay within that range.")
    return tuple(warnings)


def collect_training_notes(log: Log, task: Task, entry: ScoredCandidate) -> tuple[str, ...]:
    notes, total = [], sum(len(record.inputs) for record in log.records)
    if task.sample_count < total:
        notes.append(
            f"Training used the most varied {task.sample_count:,} of the {total:,} samples."
        )
    if entry.ancestor:
        notes.append(
            "The validation scores date from before the final training, which saw that data too."
        )
    if entry.candidate.integrators:
        notes.append("The model integrates, so small errors add up over a long run.")
    return tuple(notes)


def format_probe_note(probe: Probe, entry: ScoredCandidate) -> str:
    inputs = f"inputs {probe.settings.probe_amplitude:g} times the training range"
    run = f"Probe: over {probe.sample_count:,} samples with {inputs}"
    if entry.candidate.integrators:
        return f"{run}, the model stayed bounded, but for the drift of what it integrates."
    return f"{run}, the model stayed bounded."


def collect_residual_notes(log: Log, task: Task, errors: list[np.ndarray]) -> tuple[str, ...]:
    """Whether each output's errors look like noise, and whether an input could explain them."""
    pairs = zip(task.windows, errors, strict=True)
    joined = np.concatenate([error[: window.length] for window, error in pairs])
    inputs, names, notes = (
        np.concatenate([window.inputs for window in task.windows]),
        _get_input_names(log),
        [],
    )
    for column, residuals in zip(log.outputs, joined.T, strict=True):
        auto, cross = compute_correlations(residuals, inputs, range(len(names)))
        whiteness = "are white" if auto.passed else "are not white"
        dependence = (
            "are unrelated to the inputs" if cross.passed else f"follow {names[cross.input or 0]!r}"
        )
        notes.append(
            f"Residuals of {column.name!r} {whiteness} (autocorrelation {auto.peak:.2f}, limit "
            f"{auto.bound:.2f}), and {dependence} (correlation {cross.peak:.2f}, limit "
            f"{cross.bound:.2f})."
        )
    return tuple(notes)
