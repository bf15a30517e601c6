"""How the command line sets up its process. The library itself changes no setting."""

import functools
import gc
import glob
import os
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

_CACHE_BYTES = 500_000_000
_CACHE_READ_ERROR = "Error reading persistent compilation cache entry for '(.*?)': "


def configure_process() -> None:
    """Call it before JAX is imported. The user's own variables win."""
    gc.set_threshold(100_000)  # Imports and tracing make many objects, and little garbage.
    os.environ.setdefault("JAX_PLATFORMS", "cpu")  # JAX would claim most of a GPU's memory.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    # A cache that is full or damaged costs time only: JAX compiles again.
    warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
    warnings.filterwarnings("always", _CACHE_READ_ERROR)
    warnings.showwarning = functools.partial(_handle_warning, warnings.showwarning)
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with suppress(OSError):
            os.environ["JAX_COMPILATION_CACHE_DIR"] = _prepare_cache_directory()


def _handle_warning(
    show: Callable[..., None], message: Warning | str, *args: object, **kwargs: object
) -> None:
    """Delete the cache entries of a program that JAX cannot read, and show any other warning.

    JAX never overwrites an entry. It warns before it compiles, so it then stores a new one.
    """
    if not (match := re.match(_CACHE_READ_ERROR, str(message))):
        show(message, *args, **kwargs)
        return
    cache_directory = Path(os.environ["JAX_COMPILATION_CACHE_DIR"])
    with suppress(OSError):
        for entry in cache_directory.glob(f"{glob.escape(match[1])}-*-cache"):
            entry.unlink(missing_ok=True)


def _prepare_cache_directory() -> str:
    directory = platformdirs.user_cache_path("jaxheur", appauthor=False) / "compiled"
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds code that will be run.
    programs = list(directory.glob("*-cache"))
    if sum(program.stat().st_size for program in programs) > _CACHE_BYTES:
        for program in programs:
            program.unlink()
    return str(directory)
