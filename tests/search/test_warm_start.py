import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh

OFFSETS = np.random.default_rng(0).uniform(-0.01, 0.01, 12).astype(np.float32)


def compute_two_basins(x, depth):
    """A narrow basin at 3 whose minimum is 0, and a wide one at -2 whose minimum is `depth`."""
    return jnp.minimum(100 * jnp.sum((x - 3) ** 2), depth + jnp.sum((x + 2) ** 2) / 100)


@pytest.mark.parametrize("name", ["annealing", "evosax"])
def test_a_start_is_improved_and_can_be_left(name):
    if name == "evosax":
        pytest.importorskip("evosax")
    start, space, optimizer = 3 + OFFSETS, jh.Real(-5, 5, 12), getattr(jh, name)()

    # Compiling takes longer than these searches.
    @jax.jit(compiler_options={"xla_backend_optimization_level": 0})
    def search(depth):
        options = {"evaluations": 3_000, "start": start, "args": (depth,)}
        return jh.minimize(jax.random.key(0), compute_two_basins, space, optimizer, **options).loss

    assert search(1.0) < compute_two_basins(start, 1.0) / 100
    assert search(-1.0) < -0.9
