"""Limiting BLAS to one thread while any search runs."""

import importlib
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import OpenBLASController, threadpool_limits

# The thread count belongs to the process, so overlapping searches must share one reference count.
_lock = threading.Lock()
_active_limit = ExitStack()
_reference_count = 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """The first caller to enter sets the limit, and the last to exit restores the thread count."""
    global _reference_count
    importlib.import_module("scipy.linalg")  # JAX uses SciPy's BLAS, which must be loaded first.
    with _lock:
        if _reference_count == 0:
            limiter = threadpool_limits(1, user_api="blas")
            _active_limit.callback(limiter.restore_original_limits)
            # threadpoolctl ignores all threads but the one that set a limit, until it is cleared.
            OpenBLASController.clear_controlling_thread()
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if _reference_count == 0:
                _active_limit.close()
                OpenBLASController.clear_controlling_thread()
