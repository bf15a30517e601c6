import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh

KEY, BOX = jax.random.key(0), jh.Real(-2, 2, 5)
OPTIMIZER = jh.differential_evolution()


def compute_bowl(x, offset):
    return jnp.sum((x - 0.5) ** 2) + offset


def search(evaluations, optimizer=OPTIMIZER, offset=0.0, **options):
    options |= {"evaluations": evaluations, "args": (offset,), "diagnostics": True}
    return jh.minimize(KEY, compute_bowl, BOX, optimizer, keep_state=True, **options)


@pytest.fixture(scope="module")
def first():
    return search(400)


def test_state_and_diagnostics_describe_the_last_population(first):
    members = np.asarray(first.state.optimizer.run.members.reals)
    assert np.sum((members - 0.5) ** 2, axis=1).min() == pytest.approx(float(first.loss), rel=1e-5)
    spread = first.diagnostics["population_spread"][-1]
    assert spread == pytest.approx(members.std(axis=0).mean() / 4, rel=1e-3)


def test_a_population_continues_from_its_state(first):
    second = search(900, resume=first)
    assert second.diagnostics["population_spread"][0] == first.diagnostics["population_spread"][-1]
    assert second.history[0] == pytest.approx(float(first.loss)) and second.loss < first.loss / 10
    assert second.history_evaluations[0] == first.evaluations + 1
    assert 880 < second.evaluations <= 900 and second.state.budget == 900
    # A changed loss leaves stale values in the state, but not in the result.
    assert search(900, offset=7.0, resume=first).loss >= 7


def test_invalid_continuations_are_refused(first):
    for options, message in [
        ({"evaluations": 400}, "must exceed the 400"),
        ({"resume": dataclasses.replace(first, state=None)}, "keep_state=True"),
        ({"start": first.params}, "cannot be used with start="),
        ({"optimizer": jh.genetic()}, "another optimizer or space"),
    ]:
        with pytest.raises(ValueError, match=message):
            search(**{"evaluations": 900, "resume": first} | options)
