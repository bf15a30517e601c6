import runpy
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxheur as jh
from jaxheur.running import devices, placement, trials
from jaxheur.search.loop import Search

WORKER = Path(__file__).with_name("worker.py")
bowl, run, SKIP_STATUS = map(runpy.run_path(str(WORKER)).get, ("bowl", "run", "SKIP_STATUS"))
KEY, BOX = jax.random.key(0), jh.Real(-2, 2, (3,))


def launch(*arguments):
    return subprocess.Popen([sys.executable, WORKER, *map(str, arguments)])


def test_trials_are_the_vmap_of_minimize():
    expected = jax.vmap(lambda key: jh.minimize(key, bowl, BOX, jh.annealing(), evaluations=150))(
        jax.random.split(KEY, 5)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), run(), expected)


@pytest.mark.parametrize("optimizer", [jh.annealing, jh.differential_evolution])
def test_a_trial_depends_on_neither_n_nor_the_core_count(optimizer, monkeypatch):
    def rosenbrock(x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    def run_trials(n, core_count):
        monkeypatch.setattr(devices, "count_cores", lambda: core_count)
        with jax.default_device(jax.devices("cpu")[0]):
            return jh.trials(KEY, rosenbrock, jh.Real(-2, 2, 10), optimizer(), evaluations=600, n=n)

    expected = run_trials(70, 2)
    for n, core_count in [(1, 1), (5, 7), (40, 3)]:
        np.testing.assert_array_equal(run_trials(n, core_count).params, expected.params[:n])


@pytest.mark.parametrize("count", [1, 2, 63, 129, 1000, 100_001])
def test_tiles_cover_each_trial_once(count):
    tiles = devices.plan_tiles(count, 64)
    joined = devices.join_tiles([tile.trials for tile in tiles], count)
    assert joined.tolist() == list(range(count))
    assert len({len(tile.trials) for tile in tiles}) == 1


def test_a_loss_with_a_callback_is_never_padded():
    calls = []

    def loss(x):
        jax.debug.callback(calls.append, x)
        return bowl(x)

    jh.trials(KEY, loss, BOX, jh.annealing(), evaluations=20, n=3)
    jax.effects_barrier()
    assert len(calls) == 3 * 20


def test_only_a_small_job_is_faster_on_the_cpu():
    net, u = jh.Elman(1, 6, 1), np.ones(100)
    search = Search.of(
        lambda p: jh.mse(net.apply(p, u), u), net.space(), jh.annealing(), evaluations=99
    )
    assert [placement.is_faster_on_cpu(search, n, 16) for n in (8, 65_536)] == [True, False]


def test_new_data_bounds_and_numbers_compile_nothing(compilations):
    def loss(params, centre):
        return bowl(params["x"] - centre)

    def search(key, centre, high, temperature):
        space = {"x": jh.Real(-2, high, (3,)), "gain": 2.0, "name": "kept"}
        optimizer = jh.annealing(temperature)
        return jh.trials(key, loss, space, optimizer, evaluations=2000, n=4, args=(centre,))

    other_key = jax.random.key(1)
    with compilations() as first:
        search(KEY, np.zeros(3), 2, 0.1)
    with compilations() as second:
        result = search(other_key, np.ones(3), 3, 0.01)
    assert first.count("jit(search)") == 2 and not second
    np.testing.assert_allclose(result.params["x"], 1.5, atol=1e-2)
    assert result.params["gain"] == 2.0 and result.best().params["name"] == "kept"


def test_float64_reaches_the_threads():
    with jax.enable_x64():
        assert run().params.dtype == np.float64


def test_matmul_precision_and_other_settings_reach_the_threads(monkeypatch):
    observed = set()

    def recording_begin(search, rows, keys, begin=trials._begin):
        observed.add((jax.default_matmul_precision.value, jax.numpy_rank_promotion.value))
        return begin(search, rows, keys)

    monkeypatch.setattr(trials, "_begin", recording_begin)
    with jax.default_matmul_precision("highest"), jax.numpy_rank_promotion("warn"):
        run(time_limit=0)
    assert observed == {("highest", "warn")}


def test_a_time_limit_or_ctrl_c_returns_the_best_so_far(monkeypatch, capfd):
    def interrupt(*_):
        raise KeyboardInterrupt

    limited = run(time_limit=0)
    monkeypatch.setattr(trials, "_advance", interrupt)
    with pytest.warns(UserWarning, match="interrupted"):
        interrupted = run()
    for result, reason in [(limited, "time limit"), (interrupted, "interrupted")]:
        assert set(result.reason) == {reason} and result.evaluations.max() < 150
        np.testing.assert_allclose(result.loss, ((result.params - 0.5) ** 2).sum(axis=1), rtol=1e-5)
    assert capfd.readouterr() == ("", "")


def test_progress_shows_on_request(capfd):
    run(progress=True)
    assert "%|" in capfd.readouterr().err


def test_a_killed_run_resumes_to_exactly_the_unbroken_result(tmp_path):
    assert launch("killed", tmp_path).wait(300) == -signal.SIGKILL
    with np.load(tmp_path / "run.npz") as saved:
        assert saved["steps"] == 1
    jax.tree.map(np.testing.assert_array_equal, run(checkpoint=tmp_path / "run.npz"), run())


def test_a_checkpoint_of_the_first_release_resumes(tmp_path):
    path = shutil.copy(WORKER.parent / "saved" / "annealing_v1.npz", tmp_path)
    saved, finished = run(checkpoint=path, time_limit=0), run(checkpoint=path)
    assert (finished.evaluations == 150).all() and (finished.loss < saved.loss).all()
    np.testing.assert_array_equal(finished.history[:, 0], saved.loss)


def test_a_seed_in_place_of_a_key_is_named():
    with pytest.raises(ValueError, match="expected a key"):
        jh.trials(0, bowl, BOX, jh.annealing(), evaluations=50, n=2)


def test_several_devices_share_trials_and_a_population(tmp_path):
    assert launch("devices", tmp_path).wait(300) == 0
    np.testing.assert_allclose(np.load(tmp_path / "trials.npy"), run().params, atol=1e-4)


def test_sharding_works_on_an_explicit_mesh(tmp_path):
    status = launch("mesh", tmp_path).wait(300)
    if status == SKIP_STATUS:
        pytest.skip("this XLA cannot compile Philox for several devices")
    assert status == 0


def test_two_processes_each_get_the_whole_result(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    processes = [launch("distributed", tmp_path, port, rank) for rank in (0, 1)]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    for rank in (0, 1):
        np.testing.assert_allclose(np.load(tmp_path / f"{rank}.npy"), run().params, atol=1e-4)
