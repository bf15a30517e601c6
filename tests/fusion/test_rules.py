"""Each rule against JAX's own batching, through both emitters."""

import functools
import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.experimental.pallas import mosaic_gpu as plgpu

import jaxheur as jh
from jaxheur.fusion.execution import run_partition
from jaxheur.fusion.partition import partition_jaxpr

MODULE = runpy.run_path(str(Path(__file__).parents[2] / "experiments" / "primitive_cases.py"))
CASES, generate_arguments = MODULE["CASES"], MODULE["generate_arguments"]
MOSAIC_CALL = "mosaic_gpu_v2"


def assert_close(actual, expected):
    assert jax.tree.map(jax.typeof, actual) == jax.tree.map(jax.typeof, expected)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 3e-5, 3e-5), actual, expected)


@pytest.fixture(autouse=True)
def use_full_precision():
    with jax.default_matmul_precision("highest"):
        yield


@pytest.mark.parametrize("name", CASES)
def test_xla_emitter_matches_plain(name):
    arguments, plain = generate_arguments(name, 150), jax.vmap(CASES[name], (0, None))
    fused = jax.vmap(jh.fuse_function(CASES[name], backend="xla"), (0, None))
    (decision,) = jh.explain_fusion(fused, *arguments)
    assert decision.form in ("cpu kernel", "unrolled loops"), decision.reason
    assert_close(jax.jit(fused)(*arguments), jax.jit(plain)(*arguments))


@pytest.mark.parametrize("name", ["unary", "binary", "scan outputs", "while"])
def test_interpreted_gpu_kernel_matches_plain(name, monkeypatch):
    interpreted = functools.partial(plgpu.kernel, interpret=plgpu.InterpretGPUParams())
    monkeypatch.setattr(plgpu, "kernel", interpreted)
    x, u = generate_arguments(name, 130)
    jaxpr, sizes = jax.make_jaxpr(CASES[name])(x[0], u), (len(x),)
    partition = partition_jaxpr(jaxpr, [(True,), (False,)], sizes, "cuda", "pallas")
    assert partition.regions[-1].plan.form == "gpu kernel"
    with jax.default_device(jax.devices("cpu")[0]):
        actual = jax.jit(lambda *operands: run_partition(partition, operands, sizes))(x, u)
    assert_close(actual, jax.tree.leaves(jax.jit(jax.vmap(CASES[name], (0, None)))(x, u)))


@pytest.mark.parametrize("name", CASES)
def test_gpu_kernel_lowers_for_cuda(name):
    fused = jax.jit(jax.vmap(jh.fuse_function(CASES[name], backend="pallas"), (0, None)))
    checks = [jax.export.DisabledSafetyCheck.custom_call(MOSAIC_CALL)]
    export = jax.export.export(fused, platforms=["cuda"], disabled_checks=checks)
    assert export(*generate_arguments(name, 200)).mlir_module().count(MOSAIC_CALL) == 1


def test_float64_keeps_its_precision():
    with jax.enable_x64():
        x, u = (array.astype(float) for array in generate_arguments("nested loops", 9))
        function = CASES["nested loops"]
        actual = jax.jit(jax.vmap(jh.fuse_function(function, backend="xla"), (0, None)))(x, u)
        np.testing.assert_allclose(actual, jax.vmap(function, (0, None))(x, u), rtol=1e-12)
