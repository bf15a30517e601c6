"""`fuse_function` under JAX's transformations, and the choice of form."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxheur as jh

RANDOM = np.random.default_rng(0)
U = RANDOM.normal(size=40).astype("f")
WEIGHTS = RANDOM.uniform(-1, 1, (10, 3)).astype("f")


def simulate(weights, u):
    def step(x, u):
        x = jnp.tanh(weights[0] * x + weights[1] * u)
        return x, weights[2] * x

    return lax.scan(step, jnp.zeros((), u.dtype), u)[1]


def compute_loss(weights, u=U):
    return jnp.mean((simulate(weights, u) - u) ** 2)


def compute_loss_in_numpy(weights, u=U):
    x, total = 0.0, 0.0
    for sample in u.astype(float):
        x = np.tanh(weights[0] * x + weights[1] * sample)
        total += (weights[2] * x - sample) ** 2
    return total / len(u)


def list_forms(function, *arguments, platform="cpu"):
    return [
        decision.form for decision in jh.explain_fusion(function, *arguments, platform=platform)
    ]


def assert_close(actual, expected):
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5), actual, expected
    )


def test_nested_vmaps_with_data_that_differs_by_lane():
    records = RANDOM.normal(size=(40, 9)).astype("f")
    nested = jax.vmap(jax.vmap(jh.fuse_function(compute_loss), (0, None)), (None, 1), 1)
    expected = [[compute_loss_in_numpy(w, u) for u in records.T] for w in WEIGHTS]
    assert_close(np.asarray(jax.jit(nested)(WEIGHTS, records)), np.array(expected))
    assert list_forms(nested, WEIGHTS, records) == ["cpu kernel"]


def test_python_objects_and_unbatched_results_pass_through():
    def function(weights, name, *, scale):
        return {"name": name, "loss": scale * compute_loss(weights), "shared": simulate(U[:3], U)}

    def call(weights):
        results = jh.fuse_function(function)(weights, "kept", scale=2)
        assert results["name"] == "kept"
        return results["loss"], results["shared"]

    losses, shared = jax.jit(jax.vmap(call, out_axes=(0, None)))(WEIGHTS)
    assert_close((losses, shared), (2 * jax.vmap(compute_loss)(WEIGHTS), simulate(U[:3], U)))


@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize(
    "wrap", [lambda f: f, jax.jit, jax.checkpoint], ids=["bare", "jit", "remat"]
)
def test_derivatives_match_finite_differences(derivative, wrap):
    fused, weights = wrap(jh.fuse_function(compute_loss)), WEIGHTS[:3]
    expected = [
        [
            (compute_loss_in_numpy(w + h) - compute_loss_in_numpy(w - h)) / 2e-6
            for h in 1e-6 * np.eye(3)
        ]
        for w in weights
    ]
    outside = derivative(lambda batch: jax.vmap(fused)(batch).sum())
    for actual in jax.jit(lambda x: (jax.vmap(derivative(fused))(x), outside(x)))(weights):
        assert_close(np.asarray(actual), np.array(expected))


def test_derivatives_inside_a_scan_and_of_second_order():
    def differentiate(function):
        def repeat(w):
            return lax.scan(lambda w, _: (w * function(w), None), w, length=2)[0].sum()

        return jax.jit(lambda w: (jax.grad(repeat)(w), jax.hessian(function)(w)))(WEIGHTS[0])

    assert_close(differentiate(jh.fuse_function(compute_loss)), differentiate(compute_loss))


def test_a_custom_vjp_keeps_its_rule():
    clip_gradient = jax.custom_vjp(lambda x: x)
    clip_gradient.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -0.01, 0.01),))

    def function(weights):
        return compute_loss(clip_gradient(weights))

    actual = jax.jit(jax.vmap(jax.value_and_grad(jh.fuse_function(function))))(WEIGHTS)
    assert_close(actual, jax.vmap(jax.value_and_grad(function))(WEIGHTS))


def test_forward_derivatives_are_fused():
    jacobian = jax.vmap(jax.jacfwd(jh.fuse_function(lambda w: simulate(w, U))))
    assert list_forms(jacobian, WEIGHTS) == ["cpu kernel"]


def test_a_primitive_with_no_rule_leaves_the_loop_fused():
    def function(weights, key):
        return jnp.median(simulate(weights, U + jax.random.normal(key, U.shape)))

    arguments = WEIGHTS, jax.random.split(jax.random.key(0), len(WEIGHTS))
    fused = jax.vmap(jh.fuse_function(function))
    assert list_forms(fused, *arguments) == ["cpu kernel"]
    assert_close(jax.jit(fused)(*arguments), jax.vmap(function)(*arguments))


@pytest.mark.parametrize(
    ("step", "size", "reason"),
    [
        (lambda x: jnp.sort(x) / 2, 3, "the primitive sort has no rule"),
        (lambda x: x / 2, 2000, "carry is too large"),
        (lambda x: jnp.outer(x, x) @ x, 200, "a matrix of 40,000 elements"),
    ],
)
def test_a_fallback_gives_its_reason(step, size, reason):
    fused = jh.fuse_function(lambda x: lax.fori_loop(0, 9, lambda _, x: step(x), x))
    (decision,) = jh.explain_fusion(jax.vmap(fused), np.ones((8, size), "f"), platform="cpu")
    assert decision.form == "jax batching" and reason in decision.reason


def test_a_callback_runs_once_for_each_lane():
    calls = []

    def function(weights):
        jax.debug.callback(calls.append, weights[0])
        return compute_loss(weights)

    jax.jit(jax.vmap(jh.fuse_function(function)))(WEIGHTS)
    jax.effects_barrier()
    assert sorted(calls) == sorted(WEIGHTS[:, 0])


@pytest.mark.parametrize(("hidden", "lane_count"), [(16, 21), (50, 3)])
def test_wide_layers_stay_arrays(hidden, lane_count):
    def function(matrix):
        def step(x, u):
            gate, candidate = jnp.split(matrix @ jnp.append(x, u), 2)
            x = jax.nn.sigmoid(gate) * jnp.tanh(candidate)
            return x, x.max()

        return lax.scan(step, jnp.zeros(hidden), U, reverse=True)

    matrices = RANDOM.uniform(-0.3, 0.3, (lane_count, 2 * hidden, hidden + 1)).astype("f")
    fused = jax.vmap(jh.fuse_function(function))
    assert list_forms(fused, matrices) == ["cpu arrays"]
    with jax.default_matmul_precision("highest"):
        assert_close(jax.jit(fused)(matrices), jax.vmap(function)(matrices))


def test_a_long_sum_keeps_float32_accuracy():
    fused = jh.fuse_function(
        lambda x: lax.scan(lambda c, _: (c, c), x, length=10**6)[1].mean(), backend="xla"
    )
    values = np.linspace(0.1, 0.9, 8, dtype="f")
    with jax.default_device(jax.devices("cpu")[0]):
        np.testing.assert_allclose(jax.jit(jax.vmap(fused))(values), values, rtol=3e-5)


def test_a_cpu_loop_compiles_to_one_kernel():
    """The attributes that do this are undocumented. If XLA drops them, only speed is lost."""
    with jax.default_device(jax.devices("cpu")[0]):
        fused = jax.jit(jax.vmap(jh.fuse_function(compute_loss)))
        text = fused.lower(np.ones((64, 3), "f")).compile().as_text()
    entry = text[text.index("\nENTRY") :]
    assert " while(" in text and " while(" not in entry
    assert 'xla_cpu_small_call="true"' in entry and 'inlineable="false"' in entry


def test_other_accelerators_get_the_portable_form():
    fused = jax.vmap(jh.fuse_function(compute_loss))
    assert list_forms(fused, WEIGHTS, platform="tpu") == ["unrolled loops"]
    text = jax.export.export(jax.jit(fused), platforms=["tpu"])(WEIGHTS).mlir_module()
    assert "custom_call" not in text and "xla_cpu_small_call" not in text


def test_arrays_on_an_explicit_mesh_keep_plain_batching():
    def function(x):
        return lax.fori_loop(0, 9, lambda _, x: x / 2, x)

    with jax.set_mesh(jax.make_mesh((1,), ("lanes",))):
        fused = jax.jit(jax.vmap(jh.fuse_function(function)))
        actual = np.asarray(fused(jax.device_put(WEIGHTS, jax.P("lanes"))))
    np.testing.assert_allclose(actual, WEIGHTS / 512)


def test_a_custom_vmap_keeps_its_rule():
    centre = jax.custom_batching.custom_vmap(lambda x: x)
    centre.def_vmap(lambda size, batched, x: (x - x.mean(0), True))
    fused = jax.vmap(jh.fuse_function(lambda weights: centre(compute_loss(weights))))
    losses = np.array([compute_loss_in_numpy(weights) for weights in WEIGHTS])
    assert_close(np.asarray(jax.jit(fused)(WEIGHTS)), losses - losses.mean())


def test_a_table_lookup_in_a_loop_matches_numpy():
    knots, values = np.linspace(-2, 2, 9, dtype="f"), np.cos(np.arange(9, dtype="f"))

    def function(weights):
        return lax.scan(lambda _, u: (None, jnp.interp(weights[0] * u, knots, values)), None, U)[1]

    fused = jax.vmap(jh.fuse_function(function))
    assert list_forms(fused, WEIGHTS) == ["cpu kernel"]
    assert_close(np.asarray(jax.jit(fused)(WEIGHTS)), np.interp(WEIGHTS[:, :1] * U, knots, values))


def test_an_unknown_backend_is_rejected():
    with pytest.raises(ValueError, match=r"backend must be one of auto, .*, not 'cuda'"):
        jh.fuse_function(compute_loss, backend="cuda")


def test_tanh_saturates_exactly_and_never_exceeds_one():
    x = np.append(np.linspace(-9, 9, 10**6), [20, -1e30, np.inf]).astype("f")
    actual = np.asarray(jax.jit(jax.vmap(jh.fuse_function(jnp.tanh, backend="xla")))(x))
    np.testing.assert_allclose(actual, np.tanh(x), atol=6e-7)
    assert actual[-3:].tolist() == [1, -1, 1] and abs(actual).max() == 1
