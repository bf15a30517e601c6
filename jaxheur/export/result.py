"""The end of every export: check the self-test, write the files, and report."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxheur.errors import InputError, Option
from jaxheur.export.float32 import collect_resolution_warnings
from jaxheur.export.provenance import find_conflict, sign_content
from jaxheur.export.vectors import Vectors
from jaxheur.files import PathLike, write_files
from jaxheur.models.model import Model

SKIPPED = "it was turned off"


@dataclass(frozen=True)
class Export:
    """What an export did. Print it for a report, which leaves out the warnings."""

    files: tuple[Path, ...]
    errors: tuple[float, ...] | None  # each output's worst difference from `predict`, if tested
    report: str
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        return self.report


def finish_export(
    model: Model,
    directory: PathLike,
    contents: Mapping[str, bytes],
    description: str,
    vectors: Vectors,
    errors: np.ndarray | str,
    *,
    model_name: str,
    force: bool,
) -> Export:
    """Write the files unless the test failed. `errors` may be the reason why it did not run."""
    if isinstance(errors, str):
        worst, test = None, [f"Self-test not run: {errors}."]
    else:
        worst, test = tuple(errors.tolist()), _check_errors(model, vectors, errors)
    directory = Path(directory)
    if directory.exists() and not directory.is_dir():
        raise ValueError(f"cannot export to {directory}: it is a file, not a directory")
    directory.mkdir(parents=True, exist_ok=True)
    files = {
        directory / name: sign_content(content, model_name) for name, content in contents.items()
    }
    for path in files:
        if not force and (conflict := find_conflict(path, model_name)):
            raise InputError(
                f"{path} {conflict}, so nothing was written: "
                "export to another directory, or replace it with ",
                Option("force", True),
            )
    write_files(files)
    report = "\n".join([f"Wrote {', '.join(contents)} in {directory}.", description, *test])
    warnings = (*collect_resolution_warnings(model.inputs + model.outputs), *vectors.warnings)
    return Export(tuple(files), worst, report, warnings)


def _check_errors(model: Model, vectors: Vectors, errors: np.ndarray) -> list[str]:
    lines = [f"Self-test passed on {len(vectors.inputs)} samples."]
    for column, error, tolerance in zip(model.outputs, errors, vectors.tolerances, strict=True):
        difference = f"differs from predict by at most {error:.2g} (allowed: {tolerance:.2g})"
        if not error <= tolerance:
            raise InputError(
                f"the self-test failed, so nothing was written: in single precision, "
                f"{column.name!r} differs from predict by {error:.2g} (allowed: {tolerance:.2g}). "
                "The model has weights that cancel, or dynamics that amplify rounding. "
                "Train it again, or export it anyway with ",
                Option("self_test", False),
            )
        lines.append(f"  {column.name!r} {difference}")
    return lines
