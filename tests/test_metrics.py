import jax
import numpy as np
import pytest

import jaxheur as jh

RANDOM = np.random.default_rng(0)


def test_values_match_numpy():
    prediction, target = RANDOM.normal(size=(2, 30, 2)) * [1, 100]
    squares = (prediction - target) ** 2
    assert jh.rms(prediction, target) == pytest.approx(squares.mean() ** 0.5, rel=1e-5)
    assert jh.fvu(prediction, target) == pytest.approx(np.mean(squares.mean(0) / target.var(0)))


@pytest.mark.parametrize(("lanes", "samples"), [(3, 30), (19, 30), (8, 1), (9, 4)])
def test_a_batch_matches_numpy(lanes, samples):
    predictions, target = RANDOM.normal(size=(lanes, samples, 2)), RANDOM.normal(size=(samples, 2))
    batch = jax.jit(jax.vmap(lambda prediction: jh.mse(prediction, target)))(predictions)
    np.testing.assert_allclose(batch, ((predictions - target) ** 2).mean((1, 2)), rtol=1e-5)


@pytest.mark.parametrize("metric", [jh.mse, jh.rms, jh.fvu])
def test_a_vector_and_a_column_pair_up_and_other_shapes_are_refused(metric):
    values = np.arange(5.0)
    assert metric(values, values[:, None]) == metric(values[:, None], values) == 0
    with pytest.raises(ValueError, match="lengths differ"):
        metric(values, values[1:])
    with pytest.raises(ValueError, match="shapes differ"):
        metric(np.ones((5, 2)), values[:, None])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32, np.float16])
def test_narrow_types_do_not_overflow(dtype):
    high = 200 if dtype == np.uint8 else 1000
    prediction, target = np.array([high, 0, 3], dtype), np.array([0, high, 1], dtype)
    expected = (2 * high**2 + 4) / 3
    assert jh.mse(prediction, target) == pytest.approx(expected)
    assert jh.rms(prediction, target) == pytest.approx(expected**0.5)
    assert jh.fvu(prediction, target) == pytest.approx(expected / np.var(target.astype(float)))
