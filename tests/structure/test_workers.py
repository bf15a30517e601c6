import importlib
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
from threadpoolctl import threadpool_info, threadpool_limits

from jaxheur.structure.workers import Workers


def get_blas_thread_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_overlapping_searches_restore_blas_thread_count():
    importlib.import_module("scipy.linalg")
    second_entered, first_exited = threading.Event(), threading.Event()

    def run_second_search():
        with Workers(progress=False):
            second_entered.set()
            assert first_exited.wait(30)
            return get_blas_thread_counts()

    with threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(1) as pool:
        with Workers(progress=False):
            second = pool.submit(run_second_search)
            assert second_entered.wait(30)
        first_exited.set()
        assert second.result() == {1}
        assert get_blas_thread_counts() == {2}


def test_workers_use_default_device_without_cpu_backend(monkeypatch):
    device = jax.local_devices()[0]

    def get_local_devices(backend=None):
        if backend == "cpu":
            raise RuntimeError("Unknown backend cpu")
        return [device]

    monkeypatch.setattr(jax, "local_devices", get_local_devices)
    with Workers(progress=False) as workers:
        assert jax.config.jax_default_device is device
        assert workers.map(lambda size: jnp.ones(size).dtype, [1]) == [jnp.float64]
