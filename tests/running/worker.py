"""One process of the tests that need their own: `python worker.py MODE FOLDER [ARGUMENT...]`."""

import os
import signal
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxheur as jh
from jaxheur.running import devices

SKIP_STATUS = 77


def bowl(x):
    return jnp.sum((x - 0.5) ** 2)


def run(**options):
    problem = jax.random.key(0), bowl, jh.Real(-2, 2, (3,)), jh.annealing()
    return jh.trials(*problem, evaluations=150, n=5, **options)


def kill_after_two_saves():
    replace, saves = os.replace, []

    def counted(*paths):
        replace(*paths)
        saves.append(paths)
        if len(saves) == 2:
            os.kill(os.getpid(), signal.SIGKILL)

    os.replace = counted


def check_default_device():
    device = jax.devices()[-1]
    with jax.default_device(device):
        assert {tile.device for tile in devices.plan_tiles(9, 2)} == {device}
        assert run(time_limit=0).loss.devices() == {device}


def can_partition_philox():
    """Some releases of XLA cannot compile this generator for several devices."""
    sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "points"), jax.P())
    draw = jax.jit(jax.random.bits, out_shardings=sharding)
    try:
        draw(jax.random.key(0, impl="philox4x32"))
    except jax.errors.JaxRuntimeError:
        return False
    return True


def check_explicit_mesh():
    """The sharded search equals the unsharded one, and its compiled program uses the mesh."""
    mesh = jax.make_mesh((jax.device_count(),), ("points",))
    sharding = jax.NamedSharding(mesh, jax.P("points"))

    def solve(entry=jh.minimize, **options):
        target = jax.numpy.arange(3.0)  # Under `set_mesh`, its type has the Explicit mesh.

        def loss(x):
            return jax.lax.scan(lambda x, _: (x - target, None), x, length=1)[0].var() + bowl(x)

        optimizer, space = jh.differential_evolution(population=24), jh.Real(-2, 2, (3,))
        return entry(jax.random.key(0), loss, space, optimizer, evaluations=72, **options).loss

    expected = float(solve())
    np.testing.assert_allclose(solve(sharding=sharding), expected, rtol=1e-4)
    with jax.set_mesh(mesh):
        compiled = jax.jit(lambda: solve(sharding=sharding)).lower().compile()
        assert "all-gather" in compiled.as_text() or jax.device_count() == 1
        np.testing.assert_allclose(compiled(), expected, rtol=1e-4)
        spread = solve(jh.trials, n=2, sharding=sharding, time_limit=0)
        np.testing.assert_allclose(spread, solve(jh.trials, n=2, time_limit=0), rtol=1e-4)


if __name__ == "__main__":
    mode, folder = sys.argv[1], Path(sys.argv[2])
    if mode == "killed":
        kill_after_two_saves()
        run(checkpoint=folder / "run.npz", checkpoint_seconds=0)
    if mode == "distributed":
        address, rank = f"127.0.0.1:{sys.argv[3]}", int(sys.argv[4])
        jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
        np.save(folder / f"{rank}.npy", run().params)
    if mode == "devices":
        jax.config.update("jax_num_cpu_devices", 3)
        np.save(folder / "trials.npy", run().params)
        sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "points"), jax.P("points"))
        problem = jh.Problem.of(bowl, jh.Real(-2, 2, (3,)), evaluations=99, sharding=sharding)
        points = jh.Point(np.arange(18, dtype=np.float32).reshape(6, 3), np.zeros((6, 0), np.int32))
        losses = jax.jit(problem.losses)(jax.random.key(0), points)
        assert [shard.data.shape for shard in losses.addressable_shards] == [(2,)] * 3
        np.testing.assert_allclose(losses, ((points.reals - 0.5) ** 2).sum(axis=1))
        check_default_device()
    if mode == "mesh":
        jax.config.update("jax_num_cpu_devices", 3)
        if not can_partition_philox():
            sys.exit(SKIP_STATUS)
        check_explicit_mesh()
