import contextlib
import os

import jax
import pytest

# The tests run single searches and count host callbacks, which suits a CPU. Accelerators have
# experiments/device_check.py. The variable also reaches the tests' subprocesses.
jax.config.update("jax_platforms", os.environ.setdefault("JAX_PLATFORMS", "cpu"))

COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"


@pytest.fixture
def compilations():
    """`with compilations() as seen:` lists the programs that the block compiles."""

    @contextlib.contextmanager
    def counting():
        seen = []

        def listen(event, seconds, **details):
            if event == COMPILE_EVENT:
                seen.append(details.get("fun_name"))

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield seen
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    return counting
