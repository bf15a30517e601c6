"""Distilling an ensemble of the finalists, where the data does not constrain them to agree.

Each overfits in its own way, so their median response to a new input beats nearly all of them. The
responses then serve as synthetic records, on which one small network is trained.
"""

import numpy as np

from jaxheur.identification.evaluator import FitnessEvaluator, ScoredCandidate
from jaxheur.identification.records import ScaledRecord
from jaxheur.identification.windows import Task, Window
from jaxheur.structure.workers import WorkMeter


def build_distillation_task(
    evaluator: FitnessEvaluator, finalists: list[ScoredCandidate]
) -> tuple[Task, list[ScoredCandidate]] | None:
    """The task with the ensemble's responses added, and the finalists, nearest to those first."""
    probe, task, settings = evaluator.probe, evaluator.task, evaluator.task.settings
    min_error = min(entry.error for entry in finalists)
    finalists = [
        entry for entry in finalists if entry.error < settings.max_member_error_ratio * min_error
    ]
    errors = np.array([entry.error for entry in finalists])
    responses = np.array(
        [probe.compute_responses(entry.candidate, WorkMeter()) for entry in finalists]
    )

    def compute_consensus(is_member: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        median = np.median(responses[is_member], axis=0)
        is_in_range = abs(median) < 1.2 * probe.max_magnitude  # Beyond this they all extrapolate.
        squares = np.where(is_in_range, responses - median, 0) ** 2
        distances = np.sqrt(squares.sum(axis=(1, 2)) / np.maximum(is_in_range.sum(axis=(0, 1)), 1))
        return np.where(is_in_range, median, np.nan), distances.mean(axis=1)

    # The more they disagree, the less a difference in validated error says about them.
    disagreement = np.median(compute_consensus(errors < np.inf)[1])
    is_member = errors**2 <= min_error**2 + disagreement**2
    if (
        is_member.sum() < settings.min_member_count
        or not disagreement >= settings.min_disagreement_ratio * min_error
    ):
        return None
    median, distances = compute_consensus(is_member)
    length, warmup_length = median.shape[1], max(window.warmup_length for window in task.windows)
    synthetic_windows = [
        Window.create(ScaledRecord(inputs, outputs), 0, length, length, warmup_length)
        for inputs, outputs in zip(probe.typical_inputs, median, strict=True)
        if np.isnan(outputs).mean() < 0.5
    ]
    if not synthetic_windows:
        return None
    ranked_members = [finalists[index] for index in np.argsort(distances**2 + errors**2)]
    return task.replace(windows=(*task.windows, *synthetic_windows)), ranked_members
