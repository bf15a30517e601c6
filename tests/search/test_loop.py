import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh

KEY = jax.random.key(0)
BOX = jh.Real(-2, 2, (3,))


def bowl(x, centre=0.5, floor=0.0):
    return jnp.sum((x - centre) ** 2) + floor


def test_each_lane_stops_for_its_own_reason():
    def search(floor, target, patience):
        options = {"args": (0.5, floor), "target": target, "patience": patience, "history": 20}
        return jh.minimize(KEY, bowl, BOX, jh.annealing(), evaluations=3001, **options)

    result = jax.vmap(search)(
        jnp.array([0, 0, 1e12, jnp.nan]),
        jnp.array([-1, 1e-2, -1, -1]),
        jnp.array([9999, 9999, 200, 9999]),
    )
    assert result.reason.tolist() == ["budget", "target", "no progress", "no finite loss"]
    assert result.evaluations[0] == 3001 and max(result.evaluations[1:3]) < 2500
    assert result.loss[1] <= 1e-2 and result.loss[3] == np.inf
    assert result.history.shape == (4, 20) and (np.diff(result.history[:3]) <= 0).all()
    np.testing.assert_array_equal(result.history[:, -1], result.loss)
    np.testing.assert_array_equal(result.history_evaluations[:, -1], result.evaluations)
    np.testing.assert_array_equal(result.best().params, result.params[0])
    assert "4 trials" in repr(result)


def test_a_seed_searches_alike_alone_and_in_nested_tiled_batches():
    def search(key, centre):
        return jh.minimize(key, lambda x: bowl(x, centre), BOX, jh.annealing(), evaluations=150)

    keys, centres = jax.random.split(KEY, 29), jnp.array([-1.0, 0.0, 1.0])
    batch = jax.jit(jax.vmap(jax.vmap(search, (0, None)), (None, 0)))(keys, centres)
    alone = jax.jit(search)
    for centre, seed in [(0, 0), (1, 11), (2, 28)]:
        expected = alone(keys[seed], centres[centre]).params
        np.testing.assert_allclose(batch.params[centre, seed], expected, atol=1e-4)


def test_new_data_compiles_nothing_and_is_never_stale(compilations):
    data = {"centre": np.float32([1, 1, 1])}

    def loss(x):
        return bowl(x, data["centre"])

    def found(key):
        return np.asarray(jh.minimize(key, loss, BOX, jh.annealing(), evaluations=2000).params)

    assert found(KEY) == pytest.approx(1, abs=1e-2)
    data["centre"] = np.float32([-1, -1, -1])
    with compilations() as seen:
        assert found(KEY) == pytest.approx(-1, abs=1e-2)
    assert not seen
    data["centre"] = 0.25  # A Python number is part of the program.
    assert found(KEY) == pytest.approx(0.25, abs=1e-2)


def test_loading_the_search_inside_a_first_trace_costs_no_second_one():
    program = """
import jax, jaxheur as jh
def search(key):
    print("traced")
    net, u = jh.Elman(1, 2, 1), jax.numpy.ones(9)
    loss = lambda params: jh.rms(net.apply(params, u), u)
    return jh.minimize(key, loss, net.space(), jh.annealing(), evaluations=9).loss
run = jax.jit(search)
run(jax.random.key(0)), run(jax.random.key(0))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "traced\n"


def test_a_noisy_loss_gets_a_new_key_each_time_and_the_start_comes_first():
    calls = []

    def loss(params, key):
        jax.debug.callback(lambda *seen: calls.append(seen), params["x"], jax.random.key_data(key))
        return bowl(params["x"]) + 1e-3 * jax.random.poisson(key, 3.0)

    options = {"noisy": True, "start": {"x": np.ones(3), "name": "kept"}, "evaluations": 203}
    space = {"x": BOX, "name": "kept"}
    result = jh.minimize(jax.random.PRNGKey(0), loss, space, jh.annealing(), **options)
    assert 190 <= result.evaluations <= 203 and result.params["name"] == "kept"
    jax.effects_barrier()
    assert len({tuple(key.tolist()) for _, key in calls}) == len(calls) == result.evaluations
    assert calls[0][0].tolist() == [1, 1, 1]


def test_the_program_does_not_grow_with_evaluations_or_samples():
    net = jh.Elman(1, 3, 1)

    def lowered(evaluations, samples):
        def search(key, u):
            loss = lambda params: jh.rms(net.apply(params, u), u)  # noqa: E731
            return jh.minimize(key, loss, net.space(), jh.annealing(), evaluations=evaluations)

        text = jax.jit(search).lower(KEY, np.ones(samples)).as_text()
        assert "callback" not in text
        return text.count("\n")

    assert lowered(10**4, 100) == lowered(10**9, 10**4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"loss": lambda x: x}, r"must return a scalar, not shape \(3,\)"),
        ({"loss": lambda x: (x.sum(), x)}, "must return a scalar, not tuple"),
        ({"evaluations": 0}, "evaluations must be at least 1"),
        ({"evaluations": 1e4}, "evaluations must be an integer"),
        ({"optimizer": jh.annealing}, "expected an optimizer"),
        ({"start": np.full(3, 9.0)}, "outside the space"),
        ({"args": np.ones(3)}, "args must be a tuple"),
        ({"key": 0}, "expected a key"),
        ({"key": jax.random.split(KEY)}, "one key, not a batch"),
        ({"optimizer": jh.levenberg_marquardt()}, "needs the array of residuals"),
    ],
)
def test_bad_input_is_named(changes, message):
    good = {"key": KEY, "loss": bowl, "space": BOX, "optimizer": jh.annealing(), "evaluations": 99}
    with pytest.raises(ValueError, match=message):
        jh.minimize(**good | changes)
