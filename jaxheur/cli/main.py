"""The entry point: run one command, and turn whatever stops it into one line."""

import io
import os
import pkgutil
import shlex
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from jaxheur.cli.arguments import build_parser
from jaxheur.cli.console import print_stderr
from jaxheur.cli.errors import format_error


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. With no `argv`, it is this process's own."""
    started = time.monotonic()
    tokens = sys.argv[1:] if argv is None else list(argv)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # A terminal may lack a name's letters.
            stream.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(tokens)
    arguments.started, arguments.line = started, shlex.join(["jaxheur", *tokens])
    try:
        if argv is None:  # A caller's process keeps its own settings.
            from jaxheur.cli.settings import configure_process

            configure_process()
        pkgutil.resolve_name(f"jaxheur.cli.{arguments.run}")(arguments)
    except BrokenPipeError:
        return _exit_with(None, 141)  # The reader has all that it wants, as with `| head`.
    except KeyboardInterrupt:
        return _exit_with("interrupted", 130)
    except ValueError as error:
        return _exit_with(f"error: {format_error(error)}", 1)
    except OSError as error:
        location = f"{error.filename}: " if error.filename else ""
        return _exit_with(f"error: {location}{error.strerror or error}", 1)
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            return _exit_with("error: out of memory; try fewer rows or columns", 1)
        raise
    return 0


def _exit_with(message: str | None, status: int) -> int:
    if message:
        with suppress(OSError):
            print_stderr(f"jaxheur: {message}")
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try again as it exits, and complain at length.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status
