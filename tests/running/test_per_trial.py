"""Values that differ between trials, and the callback."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxheur as jh

KEY, BOX = jax.random.key(0), jh.Real(-2, 2, 2)
CENTRES = np.float32([[0.5, 1], [-1, 0], [1.5, -0.5]])
STARTS = np.float32([[0, 0], [1, 1], [-2, 0]])


def compute_loss(x, data, scale):
    return scale * jnp.sum((x - data["centre"]) ** 2), data["centre"]


def run_sweep(centres=CENTRES, **options):
    defaults = {
        "space": BOX,
        "optimizer": jh.gradient(optax.sgd, learning_rate=jh.PerTrial([0.1, 0.0, 0.01])),
        "args": ({"centre": jh.PerTrial(centres)}, 0.5),
        "start": jh.PerTrial(STARTS),
        "evaluations": 33,
    }
    return jh.trials(KEY, compute_loss, n=3, tile_width=2, has_aux=True, **defaults | options)


def compute_iterates(step_count):
    """The closed form of gradient descent on each trial's bowl."""
    return CENTRES + (STARTS - CENTRES) * np.array([[0.9], [1], [0.99]]) ** step_count


def test_each_trial_gets_its_own_data_start_and_setting():
    seen = []
    result = run_sweep(callback=seen.append)
    np.testing.assert_allclose(result.params, compute_iterates(31), atol=1e-5)
    np.testing.assert_array_equal(result.aux, CENTRES)
    assert seen[0].fraction == 0 and seen[-1].fraction == 1 and len(seen) > 2
    for progress in seen:
        expected = compute_iterates(progress.evaluations[:, None] - 1)
        np.testing.assert_allclose(progress.params, expected, atol=1e-5)
        losses = np.sum((expected - CENTRES) ** 2, axis=1) / 2
        np.testing.assert_allclose(progress.loss, losses, rtol=1e-3)


def test_a_callback_stops_a_sweep_whose_checkpoint_resumes_only_with_the_same_rows(tmp_path):
    def stop_early(progress):
        if progress.fraction > 0:
            raise StopIteration

    path = tmp_path / "sweep.npz"
    assert set(run_sweep(checkpoint=path, callback=stop_early).reason) == {"interrupted"}
    with pytest.raises(ValueError, match="PerTrial data differs"):
        run_sweep(CENTRES[[0, 2, 1]], checkpoint=path)
    np.testing.assert_array_equal(run_sweep(checkpoint=path).params, run_sweep().params)


def test_each_trial_resumes_from_its_own_result():
    first = run_sweep(keep_state=True)
    second = run_sweep(resume=first, start=None, evaluations=66)
    np.testing.assert_allclose(second.params, compute_iterates(62), atol=1e-5)
    assert second.evaluations.tolist() == [66] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"centres": CENTRES[:2]}, r"args needs a row for each of n=3 trials.*\(2, 2\)"),
        ({"target": jh.PerTrial(1.0)}, "target needs a row.*no array"),
        ({"start": jh.PerTrial(3 * STARTS)}, "trial 1's start"),
        ({"space": [BOX, jh.PerTrial(CENTRES)]}, "space cannot hold a PerTrial"),
        ({"callback": 1}, "callback must be a function"),
    ],
)
def test_invalid_rows_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        run_sweep(**options)


def test_an_optimizer_checks_the_range_of_every_row():
    with pytest.raises(ValueError, match="weight must be from 0 to 2"):
        jh.differential_evolution(weight=jh.PerTrial([0.5, 3.0]))
