"""Finding replicates: rows that measure one operating point repeatedly."""

import numpy as np

from jaxheur.fitting.settings import FitSettings

_CHUNK_ROWS = 4096  # bounds the memory


def label_replicates(inputs: np.ndarray, settings: FitSettings) -> np.ndarray | None:
    """Each row's operating point, or None if most points are measured only once.

    `inputs` are scaled, and in random order. Binary inputs are ignored: the model is never used
    between their two values, so a new value of one is no test of it.
    """
    sample = inputs[: settings.replicate_sample_rows]
    is_continuous = [len(np.unique(column)) > 2 for column in sample.T]
    sample = sample[:, is_continuous]
    centres, radii = _traverse_farthest_first(sample, len(sample) // 2)
    counts = np.arange(settings.min_operating_points, len(centres) + 1)
    if not len(counts):
        return None
    # The covering radius collapses once each cluster has a centre.
    separations = radii[counts // 2 - 1] / np.maximum(radii[counts - 1], 1e-12)
    counts = counts[separations >= max(settings.min_replicate_separation, separations.max() / 2)]
    if not len(counts):
        return None
    centres = sample[centres[: counts[0]]]
    chunks = np.split(inputs[:, is_continuous], range(_CHUNK_ROWS, len(inputs), _CHUNK_ROWS))
    offsets = np.sum(centres**2, axis=1) / 2
    labels = np.concatenate([np.argmin(offsets - chunk @ centres.T, axis=1) for chunk in chunks])
    # A few distant rows around one dense cluster also make the radius collapse.
    sizes = np.bincount(labels)
    is_replicated = np.median(sizes) >= 2 and sizes.max() <= 0.9 * len(labels)
    return labels if is_replicated else None


def _traverse_farthest_first(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` centres' indices, and the covering radius after each (Gonzalez's k-centre)."""
    indices, radii = [], []
    squared_distances = np.full(len(points), np.inf)
    while len(indices) < count and squared_distances.max() > 0:
        indices.append(squared_distances.argmax())
        offsets = points - points[indices[-1]]
        squared_distances = np.minimum(squared_distances, np.einsum("ij,ij->i", offsets, offsets))
        radii.append(squared_distances.max() ** 0.5)
    return np.array(indices, int), np.array(radii)
