"""A property test: no nesting of JAX's constructs hides a changed value from the cache."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxheur as jh
from jaxheur.search.traced import trace

START = np.float32([1, 2])


def wrap_in_custom_jvp(function):
    wrapped = jax.custom_jvp(function)
    wrapped.defjvp(lambda primals, tangents: jax.jvp(function, primals, tangents))
    return wrapped


# Each wrapper returns a function with the same values.
WRAPPERS = {
    "jit": jax.jit,
    "checkpoint": jax.checkpoint,
    "custom_jvp": wrap_in_custom_jvp,
    "scan": lambda f: lambda x: lax.scan(lambda carry, _: (f(carry), None), x, length=1)[0],
    "cond": lambda f: lambda x: lax.cond(x[0] > -9, f, jnp.negative, x),
}
SOURCES = ["float", "float32", "float64", "jax", "callback"]


def make_problem(seed):
    """A loss that subtracts a value deep inside random wrappers, and a setter of that value."""
    random, source = np.random.default_rng(seed), SOURCES[seed % len(SOURCES)]
    names = random.choice(list(WRAPPERS), size=random.integers(1, 5))
    variables = {"value": np.zeros(2, source if source in ("float32", "float64") else np.float32)}

    def set_value(value):
        if source in ("float32", "float64"):
            variables["value"][:] = value
        else:
            variables["value"] = value if source == "float" else np.float32([value, value])
        if source == "jax":
            variables["value"] = jax.device_put(variables["value"])

    def loss(x):
        value = variables["value"]

        def function(x):
            if source == "callback":
                return jax.pure_callback(
                    lambda x: np.asarray(x) - value, x, x, vmap_method="sequential"
                )
            return x - value

        for name in names:
            function = WRAPPERS[name](function)
        return jnp.sum(function(x) ** 2)

    return loss, set_value


@pytest.mark.parametrize("seed", range(60))
def test_a_changed_value_changes_the_program_or_its_leaves(seed):
    loss, set_value = make_problem(seed)
    traces = []
    for value in (0.5, -3.0):
        set_value(value)
        traces.append(trace(loss, START))
    if jax.tree.structure(traces[0]) == jax.tree.structure(traces[1]):
        assert [np.unique(traced.captured).tolist() for traced in traces] == [[0.5], [-3.0]]


@pytest.mark.parametrize("seed", range(60, 65))
def test_minimize_reports_the_loss_of_the_current_value(seed):
    loss, set_value = make_problem(seed)
    arguments = jax.random.key(0), loss, jh.Real(-4, 4, 2), jh.annealing(1.0)
    for value in (0.5, -3.0):
        set_value(value)
        result = jh.minimize(*arguments, evaluations=1, start=START)
        assert result.loss == np.sum((START - value) ** 2)
