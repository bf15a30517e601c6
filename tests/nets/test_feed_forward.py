import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxheur as jh
from jaxheur.fusion.elementary import sine_and_cosine, tanh
from jaxheur.nets.activation_dispatch import activate, activate_rows

NAMES = jh.PAPER_ACTIVATIONS
FORMULAS = (
    lambda v: np.maximum(v, 0),
    lambda v: v,
    lambda v: np.clip(v, -1, 1),
    np.sign,
    np.square,
    lambda v: v**3,
    lambda v: 1 / (1 + np.exp(-v)),
    np.tanh,
    lambda v: np.exp(-(v**2)),
    np.sin,
)
NET = jh.FeedForward(2, (10, 3), 2, NAMES, NAMES)
X = np.random.default_rng(0).uniform(-1, 1, (40, 2))


def draw(seed, dtype):
    rng = np.random.default_rng(seed)
    params = [
        {name: rng.uniform(-1, 1, gene.shape).astype(dtype) for name, gene in layer.items()}
        for layer in NET.space()
    ]
    for layer in params:
        layer["genes"] = rng.permutation(10)[: len(layer["bias"])].astype(np.int32)
    return params


def by_hand(params, signal):
    for layer in params:
        drive = signal @ layer["weights"].T + layer["bias"]
        signal = np.stack([FORMULAS[g](v) for g, v in zip(layer["genes"], drive.T, strict=True)], 1)
    return signal


@pytest.mark.parametrize("samples", [3, 40])  # Few samples select, and many branch.
def test_genes_in_every_layer_agree_with_numpy_under_vmap(samples):
    members = [draw(seed, np.float32) for seed in range(3)]
    population = jax.tree.map(lambda *leaves: np.stack(leaves), *members)
    outputs = jax.vmap(NET.apply, (0, None))(population, X[:samples])
    expected = [by_hand(params, X[:samples]) for params in members]
    np.testing.assert_allclose(outputs, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("jacobian", [jax.jacfwd, jax.jacrev])
def test_derivatives_agree_with_finite_differences(jacobian):
    params = draw(3, np.float64)

    def shifted(shift):
        return [params[0] | {"bias": params[0]["bias"] + shift}, *params[1:]]

    with jax.enable_x64():
        found = jax.jit(jacobian(lambda shift: NET.apply(shifted(shift), X)))(np.zeros(10))
    steps = 1e-6 * np.eye(10)
    expected = [(by_hand(shifted(s), X) - by_hand(shifted(-s), X)) / 2e-6 for s in steps]
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(found, np.moveaxis(expected, 0, -1), atol=1e-6)


def test_second_derivatives_pass_through_the_branches():
    genes, v = np.int32([5, 9]), np.linspace(-2, 2, 80, dtype=np.float32).reshape(2, 40)
    slope = jax.grad(lambda v: activate_rows(NAMES, genes, v).sum())
    curvature = jax.jit(jax.grad(lambda v: slope(v).sum()))(v)
    np.testing.assert_allclose(curvature, [6 * v[0], -np.sin(v[1])], atol=1e-4)


@pytest.mark.parametrize("function", [activate, activate_rows])
def test_an_overflow_in_an_unselected_activation_reaches_no_gradient(function):
    genes, v = np.int32([[1], [7], [6]]), np.full((3, 40), -1e30, np.float32)
    genes = genes[:, 0] if function is activate_rows else genes
    slopes = jax.jit(jax.grad(lambda v: function(NAMES, genes, v).sum()))(v)
    np.testing.assert_allclose(slopes[:, 0], [1, 0, 0], atol=2e-6)


def test_elementary_functions_agree_with_numpy():
    v = np.linspace(-100, 100, 200_001, dtype=np.float32)
    found = jax.jit(lambda v: (tanh(v), *sine_and_cosine(v)))(v)
    exact = [function(v.astype(float)) for function in (np.tanh, np.sin, np.cos)]
    np.testing.assert_allclose(found, exact, atol=1e-6, rtol=0)


def test_the_branches_lower_for_accelerators():
    slope = jax.jit(jax.grad(lambda x: jnp.sum(NET.apply(draw(0, np.float32), x))))
    exported = jax.export.export(slope, platforms=("cuda", "tpu"))(X.astype(np.float32))
    assert "xla_cpu_small_call" not in exported.mlir_module()


def test_bad_input_is_named():
    with pytest.raises(ValueError, match=r"shape \(samples, 2\)"):
        NET.apply(draw(0, np.float32), X.T)
    with pytest.raises(ValueError, match="unknown activation 'tan'"):
        jh.FeedForward(2, 3, 1, ["sine", "tan"])
