import itertools

import jax
import numpy as np
import pytest

import jaxheur as jh


def compute_by_inclusion_exclusion(losses, reference):
    return sum(
        (-1) ** (size + 1) * np.prod(np.maximum(reference - np.max(subset, axis=0), 0))
        for size in range(1, len(losses) + 1)
        for subset in itertools.combinations(losses, size)
    )


@pytest.mark.parametrize("objective_count", [2, 3, 4, 5])
def test_hypervolume_matches_inclusion_exclusion(objective_count):
    # Rounding gives ties and repeats, and some rows lie beyond the reference point.
    losses = np.random.default_rng(0).uniform(-1, 1, (6, 8, objective_count)).round(1)
    reference = np.linspace(0.7, 1.2, objective_count)
    expected = [compute_by_inclusion_exclusion(rows, reference) for rows in losses]
    failed = np.broadcast_to([[np.nan], [np.inf], [-np.inf]], (6, 3, objective_count))
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        volumes = jh.compute_hypervolume(np.concatenate([failed, losses], axis=1), reference)
    np.testing.assert_allclose(volumes, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("losses", "reference", "message"),
    [
        ([1, 2], [3, 3], "losses must have shape"),
        ([[1, 2]], 3, "one value for each of the 2 objectives"),
        ([[1, 2]], [3, np.inf], "reference must be finite"),
    ],
)
def test_hypervolume_rejects_bad_input(losses, reference, message):
    with pytest.raises(ValueError, match=message):
        jh.compute_hypervolume(losses, reference)
