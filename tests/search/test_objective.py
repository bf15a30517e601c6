"""Auxiliary outputs, static arguments and common random numbers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh
from jaxheur.search.loop import Search

KEY, BOX = jax.random.key(0), jh.Real(-2, 2, 2)


def test_aux_belongs_to_the_result_and_is_within_the_budget():
    def compute_residuals(x, transform, name, centre):
        return transform(x) - centre, {name: 2 * x}

    result = jh.minimize(
        KEY,
        compute_residuals,
        BOX,
        jh.levenberg_marquardt(),
        evaluations=41,
        args=(jnp.sinh, "doubled", 0.5),
        has_aux=True,
    )
    np.testing.assert_allclose(result.params, np.arcsinh([0.5, 0.5]), atol=1e-4)
    np.testing.assert_array_equal(result.aux["doubled"], 2 * result.params)
    assert result.evaluations == result.history_evaluations[-1] == 1 + 9 * 4 + 1


@pytest.mark.parametrize(
    ("loss", "options", "message"),
    [
        (jnp.sum, {"has_aux": True}, r"must return \(value, aux\), not one value"),
        (lambda x: (x[0], x), {"has_aux": True, "evaluations": 1}, "has_aux=True reserves 1"),
        (jnp.sum, {"common_random_numbers": True}, "needs noisy=True"),
        (jnp.sum, {"start": jh.PerTrial(np.zeros((2, 2)))}, "only in jh.trials"),
    ],
)
def test_invalid_options_are_refused(loss, options, message):
    with pytest.raises(ValueError, match=message):
        jh.minimize(KEY, loss, BOX, jh.annealing(), **{"evaluations": 100} | options)


def test_equinox_modules_keep_their_static_parts_and_new_weights_trace_the_same_program():
    equinox = pytest.importorskip("equinox")

    def compute_loss(x, model, dropout):
        return model(dropout(x))[0]

    dropout, programs = equinox.nn.Dropout(inference=True), []
    for seed in (0, 1):
        model = equinox.nn.MLP(2, 1, width_size=3, depth=1, key=jax.random.key(seed))
        search = Search.of(compute_loss, BOX, jh.annealing(), evaluations=9, args=(model, dropout))
        point = jh.Point(np.float32([0.3, -1]), np.int32([]))
        loss = jax.jit(search.problem.loss)(KEY, point)
        np.testing.assert_allclose(loss, model(point.reals)[0], rtol=1e-5)
        programs.append(search.problem.functions["loss"].program)
    assert programs[0] == programs[1]


def test_a_generation_shares_its_key_but_the_estimate_of_a_constrained_loss_uses_fresh_ones():
    def compute_loss(x, key):
        noise = jax.random.normal(key)
        return 1e-2 * jnp.sum(x) + noise, noise

    result = jh.minimize(
        KEY,
        compute_loss,
        BOX,
        jh.genetic(16, generational=True),
        evaluations=2000,
        noisy=True,
        common_random_numbers=True,
        constraints=lambda x: -1 - x,
        has_aux=True,
        keep_state=True,
    )
    population = result.state.optimizer
    noise = np.asarray(population.losses - 1e-2 * population.points.reals.sum(axis=1))
    assert np.ptp(noise[population.losses < 1e9]) < 1e-5 and noise[0] != result.aux
    assert np.all(result.params >= -1) and result.violation == 0 and result.evaluations <= 2000
    # Independent draws of unit variance.
    assert 0.07 < result.standard_error < 0.2 and abs(result.loss) < 4 * result.standard_error
