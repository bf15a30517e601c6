"""Searches on accelerators, as far as a CPU can check them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.pallas import mosaic_gpu as plgpu

import jaxheur as jh
from jaxheur.fusion.execution import run_partition
from jaxheur.fusion.partition import partition_jaxpr
from jaxheur.search.annealing import Chain, run_metropolis_block

U = np.sin(np.arange(12, dtype="f"))
MOSAIC_CALL = "mosaic_gpu_v2"


def compute_loss(weights):
    outputs = lax.scan(lambda x, u: (weights[0] * x + weights[1] * u, x), 0.0, U)[1]
    return jnp.mean((outputs - U) ** 2)


def run_block_in_numpy(point, steps, thresholds, move_count):
    def evaluate(point):
        outputs = [0.0]
        for u in U[:-1]:
            outputs.append(point[0] * outputs[-1] + point[1] * u)
        return np.mean((np.array(outputs) - U) ** 2)

    accepted = np.zeros(len(steps), bool)
    for index in range(move_count):
        accepted[index] = evaluate(point + steps[index]) <= evaluate(point) + thresholds[index]
        point = point + accepted[index] * steps[index]
    return point, accepted


@pytest.mark.parametrize(
    ("platform", "backend", "form"),
    [
        ("cpu", "auto", "cpu kernel"),
        ("cuda", "pallas", "gpu kernel"),
        ("tpu", "auto", "unrolled loops"),
    ],
)
def test_a_block_of_moves_matches_a_numpy_loop(platform, backend, form, monkeypatch):
    interpreted = functools.partial(plgpu.kernel, interpret=plgpu.InterpretGPUParams())
    monkeypatch.setattr(plgpu, "kernel", interpreted)

    def run_block(point, steps, thresholds):
        start = point, compute_loss(point)
        chain, (accepted, _) = run_metropolis_block(
            Chain(*start, *start, jnp.int32(-1)),
            lambda step, point: point + step,
            lambda _, point: compute_loss(point),
            steps,
            thresholds,
            jnp.int32(8),
            lambda *_: None,
        )
        return chain.point, accepted

    random = np.random.default_rng(0)
    shapes = (32, 2), (32, 10, 2), (32, 10)
    operands = [random.uniform(-0.2, 0.2, shape).astype("f") for shape in shapes]
    jaxpr = jax.make_jaxpr(run_block)(*(operand[0] for operand in operands))
    partition = partition_jaxpr(jaxpr, [(True,)] * 3, (32,), platform, backend)
    assert [region.plan.form for region in partition.regions if region.plan] == [form]
    points, accepted = jax.jit(lambda *x: run_partition(partition, x, (32,)))(*operands)
    expected = [run_block_in_numpy(*lane, 8) for lane in zip(*operands, strict=True)]
    np.testing.assert_allclose(points, [point for point, _ in expected], atol=1e-6)
    np.testing.assert_array_equal(accepted, [flags for _, flags in expected])


@pytest.mark.parametrize("name", ["annealing", "parallel_tempering", "differential_evolution"])
def test_a_search_lowers_to_gpu_kernels(name):
    net = jh.Elman(1, 2, 1, ("tanh", "relu"))
    loss = jh.fuse_function(lambda params: jh.rms(net.apply(params, U), U), backend="pallas")

    def search(key):
        return jh.minimize(key, loss, net.space(), getattr(jh, name)(), evaluations=9000).loss

    batch, keys = jax.jit(jax.vmap(search)), jax.random.split(jax.random.key(0), 100)
    # One kernel scores the first points. The other holds a generation, or a whole block of moves.
    decisions = jh.explain_fusion(batch, keys, platform="cuda")
    assert [decision.form for decision in decisions] == ["gpu kernel"] * 2
    checks = [jax.export.DisabledSafetyCheck.custom_call(MOSAIC_CALL)]
    exported = jax.export.export(batch, platforms=["cuda"], disabled_checks=checks)(keys)
    assert MOSAIC_CALL in exported.mlir_module()
