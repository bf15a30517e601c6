import itertools

import jax
import numpy as np
import pytest
from scipy.signal import lfilter

from jaxheur.fitting.cross_validation import cross_validate, index_folds
from jaxheur.fitting.settings import FitSettings
from jaxheur.fitting.split import Split

NOISE = np.random.default_rng(0).normal(size=(600, 3))
GRID = np.array([*itertools.product(range(5), range(6), range(20))], float)
CORRELATED = NOISE + 3 * NOISE[:, :1]


def split_table(inputs):
    """The split, and each of its rows' index in `inputs`."""
    split = Split.create(inputs, np.arange(len(inputs)), 0, FitSettings())
    return split, split.y[:, 0].astype(int)


@pytest.mark.parametrize(
    "inputs",
    [
        NOISE,
        np.exp(3 * NOISE[:, :1]),
        np.sort(NOISE[:, :1], axis=0),
        CORRELATED[np.argsort(CORRELATED[:, 0])],
        GRID,
        GRID[::-1, ::-1],
        np.c_[np.eye(20)[np.arange(600) % 20], NOISE[:, 0]],
    ],
    ids=["shuffled", "skewed", "sweep", "sorted", "grid", "reversed grid", "one-hot"],
)
def test_exchangeable_rows_are_validated_singly(inputs):
    assert split_table(inputs)[0].folds.indices is None


@pytest.mark.parametrize("extra_input", [np.zeros(600), np.arange(600), NOISE[:, 2]])
def test_slow_inputs_are_validated_in_blocks(extra_input):
    slow = lfilter([1], [1, -0.98], NOISE[:, :2], axis=0)
    split, rows = split_table(np.c_[slow, extra_input])
    assert np.count_nonzero(np.diff(split.is_validation[np.argsort(rows)])) == 6


@pytest.mark.parametrize("jitter", [0, 2e-3])
@pytest.mark.parametrize("order", ["consecutive", "cyclic", "shuffled"])
def test_replicates_stay_on_one_side(order, jitter):
    points = np.arange(600) % 30 if order == "cyclic" else np.arange(600) // 20
    if order == "shuffled":
        points = np.random.default_rng(1).permutation(points)
    split, rows = split_table(NOISE[points] + jitter * NOISE)
    validation_points = set(points[rows[split.is_validation]])
    assert len(validation_points) == 4
    assert validation_points.isdisjoint(points[rows[~split.is_validation]])


def test_few_operating_points_give_warning():
    split, _ = split_table(NOISE[np.arange(600) % 9])
    assert "only 9 distinct operating points" in split.folds.warnings[0]


def test_output_measured_in_one_block_is_on_both_sides():
    slow = lfilter([1], [1, -0.98], NOISE[:, 0])
    for first in range(0, 600, 40):
        outputs = NOISE[:, 1:].copy()
        outputs[np.arange(600) // 10 != first // 10, 1] = np.nan
        split = Split.create(slow, outputs, 0, FitSettings())
        assert set(split.is_validation[~np.isnan(split.y[:, 1])]) == {False, True}


def test_subsample_includes_rare_rows():
    rng = np.random.default_rng(0)
    inputs = rng.random((300_000, 2))
    inputs[::5000, 0] = rng.uniform(1.5, 10, 60)
    assert np.sum(split_table(inputs)[0].x[:2048, 0] > 1) >= 50  # A uniform sample has 0.4.


@pytest.mark.parametrize("fold_count", [3, 30])
def test_cross_validate_matches_refitting(fold_count):
    basis, targets = np.linalg.qr(NOISE[:60])[0], NOISE[60:120, 0]
    folds = np.arange(60) % fold_count
    expected = np.zeros(60)
    for fold in range(fold_count):
        weights = np.linalg.lstsq(basis[folds != fold], targets[folds != fold])[0]
        expected[folds == fold] = (basis @ weights - targets)[folds == fold]
    errors = basis @ basis.T @ targets - targets
    with jax.enable_x64():
        arrays = basis.T[None, :1], basis.T[None, 1:], errors[None]
        result = jax.jit(cross_validate)(*arrays, index_folds(folds, np.ones(60, bool)))
    total = expected @ expected
    design_effect = max(np.sum(np.bincount(folds, expected) ** 2) / total, 1)
    np.testing.assert_allclose(result, (total, design_effect), rtol=1e-5)
