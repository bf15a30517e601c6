"""Writing files so that a kill or a full disk leaves the old ones whole."""

import functools
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

PathLike = str | os.PathLike[str]


def write_file(path: PathLike, content: str | bytes) -> None:
    """Replace one file in a single step. Text is written as UTF-8."""
    write_files({Path(path): content})


def write_files(contents: Mapping[Path, str | bytes]) -> None:
    """Replace several files, touching none until all the new ones are safely on disk."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            check_writable(path)
            target = path.resolve()  # A link keeps pointing at the file.
            draft = drafts[target] = target.with_name(f".{uuid.uuid4().hex}.tmp")
            # The new content is never readable by more users than the old content was.
            mode = target.stat().st_mode & 0o777 if target.exists() else 0o666
            with open(draft, "xb", opener=functools.partial(os.open, mode=mode)) as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)  # The umask may have cleared some bits.
        for target, draft in drafts.items():
            draft.replace(target)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def check_writable(path: PathLike) -> None:
    """Refuse a path that cannot be written. Call it before long work, not after."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is a folder or a device, not a file")
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: the folder {Path(path).parent} does not exist")
    if not all(os.access(part, os.W_OK) for part in (target.parent, target) if part.exists()):
        raise ValueError(f"cannot write {path}: permission denied")
