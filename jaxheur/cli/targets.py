"""The files that a command writes: checking them before the work, and writing them after."""

import hashlib
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from jaxheur.cli.console import report_write_errors, write_stdout
from jaxheur.files import check_writable, write_files

CsvKind = Literal["prediction", "example"]
OutputKind = Literal["model", "report"] | CsvKind

_REPORT_HEAD = re.compile(
    rb"\s*<!DOCTYPE html>.*content=\"default-src 'none';.*<title>Model of ", re.DOTALL
)


def check_paths(reads: Sequence[str | None], writes: Sequence[str | None]) -> None:
    """Reject a target that cannot be written, or that would replace one of the command's files."""
    if reads.count("-") > 1:
        raise ValueError("standard input (-) can be read only once")
    targets = [target for target in writes if target is not None]
    for index, target in enumerate(targets):
        if target == "-":
            raise ValueError("a model or a page needs a file name, not -")
        check_writable(target)
        if any(is_same_file(target, source) for source in reads if source):
            raise ValueError(f"cannot write {target}: it is one of the files that are read")
        if any(is_same_file(target, other) for other in targets[:index]):
            raise ValueError(f"cannot write {target} twice: -o and --report name the same file")


def check_replaceable(target: str | None, kind: OutputKind, *, force: bool) -> None:
    """Reject to replace a file that is not an earlier output of this kind, unless `force`."""
    if target is None or force or not has_content(target) or _is_output(Path(target), kind):
        return
    raise ValueError(
        f"cannot write {target}: it exists, and is not an earlier {kind} from jaxheur; "
        "choose another name, or replace it with --force"
    )


def has_content(path: str) -> bool:
    return Path(path).is_file() and Path(path).stat().st_size > 0


def find_interrupted_path(target: str) -> str:
    """An unused path beside `target`: plant.interrupted.json, plant.interrupted-2.json, ..."""
    path = Path(target)
    infixes = ("" if number == 1 else f"-{number}" for number in itertools.count(1))
    candidates = (path.with_stem(f"{path.stem}.interrupted{infix}") for infix in infixes)
    return str(next(candidate for candidate in candidates if not os.path.lexists(candidate)))


def is_same_file(target: str | Path, other: str) -> bool:
    """Whether two names lead to one file, through links or a redirection of standard input."""
    try:
        source = os.fstat(0) if other == "-" else Path(other).stat()
        return os.path.samestat(Path(target).stat(), source)
    except OSError:
        return Path(target).resolve() == Path(other).resolve()


def resolve_csv_target(target: str | None) -> str | None:
    """The file for CSV, or None for standard output."""
    return None if target == "-" else target


def write_csv(target: str | None, text: str, kind: CsvKind, *, force: bool) -> None:
    """Write `text` to standard output, or to `target` with a checksum file beside it."""
    if target is None:
        write_stdout(text)
        return
    path, content = Path(target), text.encode()
    is_unchanged = (
        path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
    )
    check_replaceable(target, kind, force=force or is_unchanged)
    checksum = _format_checksum(kind, hashlib.sha256(content).hexdigest())
    with report_write_errors(target):
        write_files({path: content, _get_checksum_path(path): checksum})


def _is_output(path: Path, kind: OutputKind) -> bool:
    if kind == "model":
        from jaxheur.models.storage import is_model_file  # It imports JAX.

        return is_model_file(path)
    with path.open("rb") as file:
        if kind == "report":
            return bool(_REPORT_HEAD.match(file.read(2_000)))
        checksum = _format_checksum(kind, hashlib.file_digest(file, "sha256").hexdigest())
    checksum_path = _get_checksum_path(path)
    return checksum_path.is_file() and checksum_path.read_bytes() == checksum


def _get_checksum_path(path: Path) -> Path:
    """CSV has no metadata, and its content does not tell a prediction from a measurement."""
    resolved = path.resolve()
    return resolved.with_name(f".{resolved.name}.jaxheur")


def _format_checksum(kind: CsvKind, digest: str) -> bytes:
    return f"{kind} sha256 {digest}\n".encode()
