import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh
from jaxheur.search.loop import Search

KEY, BOX = jax.random.key(0), jh.Real(-2, 2, 2)


def test_annealing_reports_its_schedule_and_the_acceptance_rate_of_theory():
    # At temperature T, the loss |x| has a Laplace law. Integration over it gives the acceptance
    # rate of moves from U[-s, s]: (2 T / s) (1 - exp(-s / 2 T)).
    optimizer = jh.annealing(1.0, jh.geometric_cooling(0.25, 2), jh.uniform_move(2.0))
    options = {"evaluations": 25_601, "diagnostics": True, "history": 401, "start": 0.0}
    result = jh.minimize(KEY, jnp.abs, jh.Real(-50, 50), optimizer, **options)
    for entries, temperature in ((slice(1, 201), 1), (slice(201, None), 0.25)):
        assert np.all(np.asarray(result.diagnostics["temperature"])[entries] == temperature)
        rate = np.asarray(result.diagnostics["acceptance_rate"])[entries].mean()
        assert rate == pytest.approx(temperature * (1 - np.exp(-1 / temperature)), abs=0.02)


@pytest.mark.parametrize(
    ("optimizer", "names"),
    [
        (jh.parallel_tempering(), "temperature acceptance_rate step_size"),
        (jh.tabu(), "step_size"),
        (jh.cma_es(), "step_size population_size"),
        (jh.ant_colony(), "population_spread"),
        (jh.refine(jh.genetic(4), jh.tabu(), evaluations=9), "population_spread"),
        (jh.chain(jh.gradient(), jh.levenberg_marquardt()), "stage step_size damping"),
    ],
)
def test_optimizers_report_their_diagnostics(optimizer, names):
    options = {"evaluations": 99, "start": np.zeros(2), "diagnostics": True}
    search = Search.of(jh.LeastSquares(jnp.sin), BOX, optimizer, **options)
    run = jax.eval_shape(search.begin, KEY)
    assert {name: x.shape for name, x in run.diagnostics.items()} == dict.fromkeys(
        names.split(), run.history.shape
    )
