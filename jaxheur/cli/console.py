"""Results go to standard output, and remarks to standard error."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Printer = Callable[[str], None]


def print_stdout(text: str = "") -> None:
    with report_write_errors("standard output"):
        print(_sanitize_text(text), flush=True)


def print_stderr(text: str) -> None:
    if sys.stderr:  # Where it is closed, `print` would fall back on standard output.
        print(_sanitize_text(text), file=sys.stderr, flush=True)


def write_stdout(text: str) -> None:
    """Write data to standard output as a file would hold it, whatever the terminal's encoding."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    with report_write_errors("standard output"):
        # An unbuffered stream hides a write that was cut short, but the next one fails.
        print(text.removesuffix("\n"), flush=True)


@contextmanager
def report_write_errors(target: str) -> Iterator[None]:
    """Name the target of a failed write. A full disk's own error names nothing."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ValueError(f"cannot write {target}: {error.strerror}") from None


def _sanitize_text(text: str) -> str:
    """Names come from files, so their control characters must not reach a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)
