import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxheur.fusion.tiles import split_evenly
from jaxheur.lanes import largest_in_batch, with_derivative_of


@pytest.mark.parametrize("tile", [1, 8, 16, 48, 128])
def test_tiles_cover_the_lanes_and_waste_few(tile):
    for lanes in range(1, 700):
        tiles, width = split_evenly(lanes, tile, 8)
        assert width <= tile and width % min(tile, 8) == 0
        assert lanes <= tiles * width < lanes + max(16, lanes / 4)


def test_the_largest_value_is_shared_by_nested_batches():
    shared = jax.vmap(jax.vmap(largest_in_batch, out_axes=None), out_axes=None)
    assert shared(jnp.array([[1, 5], [3, 2]])) == 5


def test_a_derivative_outside_vmap_and_jit_keeps_lanes_apart():
    def running_sum(x):
        return jax.lax.scan(lambda total, x: (total + x,) * 2, 0.0, x)[1]

    # Lanes are as many as samples, so that swapped axes would pass unnoticed by JAX.
    x, weights = np.random.default_rng(0).normal(size=(2, 3, 3)).astype("f")
    function = jax.jit(with_derivative_of(running_sum, jnp.cumsum))
    slope = jax.grad(lambda x: (weights * jax.vmap(function)(x)).sum())(x)
    np.testing.assert_allclose(slope, weights[:, ::-1].cumsum(axis=1)[:, ::-1], rtol=1e-5)
