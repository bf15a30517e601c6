"""A search finds the same optimum whatever the units and offsets of its parameters and loss."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh
from jaxheur.search import integer_loss

KEY, INF = jax.random.key(0), np.inf
OPTIMUM = np.float32([0.3, -0.6, 0.1])
# These searches take less time than optimizing their programs would.
jit_quickly = jax.jit(compiler_options={"xla_backend_optimization_level": 0})


def generate_cases():
    """Rows of the bounds, the parameter's unit and origin, and the loss's unit and origin."""
    generator, cases = np.random.default_rng(0), []
    for _ in range(8):
        unit, loss_unit = 10 ** generator.uniform([-15, -20], [15, 20])
        origin, loss_origin = generator.uniform(-10, 10, 2) * [unit, loss_unit]
        cases.append((origin - unit, origin + unit, unit, origin, loss_unit, loss_origin))
    return np.float32(
        [
            *cases,
            (-1, 1, 1, 0, 1e20, 0),
            (0, INF, 100, 2e4, 1, 0),
            (1e8, INF, 1e7, 3e8, 1, 0),
            (-INF, -1e8, 1e5, -1.01e8, 1, 0),
            (-INF, INF, 1e4, -1e6, 1, 0),
            (-INF, INF, 1e-8, 0, 1, 0),
            (-1e20, 1e20, 1, 5, 1, 0),
            (-3e38, 3e38, 1, 5, 1, 0),
        ]
    )


@pytest.mark.parametrize(
    "make_optimizer", [jh.annealing, jh.genetic, jh.differential_evolution, jh.gradient]
)
def test_optimum_is_found_in_any_units(make_optimizer):
    def search(case):
        low, high, unit, origin, loss_unit, loss_origin = case

        def loss(x):
            return loss_unit * jnp.sum(((x - origin) / unit - OPTIMUM) ** 2) + loss_origin

        result = jh.minimize(KEY, loss, jh.Real(low, high, 3), make_optimizer(), evaluations=10_000)
        return (result.params - origin) / unit

    found = jit_quickly(jax.vmap(search))(generate_cases())
    np.testing.assert_allclose(found, np.broadcast_to(OPTIMUM, found.shape), atol=1e-2)


def test_integer_loss_is_exact_at_any_offset():
    solution = np.arange(12) % 4

    def search(offset, penalty, target):
        def loss(genes):
            misses = jnp.sum(genes != solution, dtype=jnp.int32)
            return offset + jnp.where(misses > 6, penalty, 0) + misses

        options = {"evaluations": 3000, "target": target}
        return jh.minimize(KEY, loss, jh.Choice(4, 12), jh.annealing(), **options)

    offsets = np.int32([3, 10**9 + 3, -(10**9) - 3, 2**31 - 20, 3])
    result = jit_quickly(jax.vmap(search))(offsets, np.int32([0, 0, 0, 0, 10**9]), offsets)
    assert result.loss.tolist() == offsets.tolist() and (result.params == solution).all()
    assert set(result.reason) == {"target"}
    np.testing.assert_allclose(result.history[1:4], np.tile(offsets[1:4, None], 100), rtol=1e-6)


@pytest.mark.parametrize("offset", [0, 2**24, 10**9, 2**31 - 1, -(10**9)])
def test_integer_code_keeps_the_order(offset):
    anchors = [-(2**31), 0, 2**22, offset - 2**22, offset, 2**31]
    near = np.add.outer(anchors, np.arange(-50, 50)).ravel()
    losses = np.sort(np.r_[near, np.linspace(-(2**31), 2**31, 999)].clip(-(2**31), 2**31 - 1))
    codes = jax.jit(integer_loss.encode_loss)(losses.astype(np.int32), np.int32(offset))
    assert (np.diff(codes) >= 0).all()
    assert len(np.unique(codes[abs(losses - offset) < 40])) >= 40
