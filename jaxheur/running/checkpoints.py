"""Checkpoints of `trials`: plain arrays in an .npz file, so loading one runs no code."""

import dataclasses
import io
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import jax
import numpy as np

from jaxheur.files import PathLike, check_writable, write_file
from jaxheur.running import checkpoint_format_1 as format_1
from jaxheur.running.checkpoint_identity import Identity, describe_search, find_difference
from jaxheur.running.checkpoint_schema import iterate_fields
from jaxheur.running.devices import Tile, join_tiles
from jaxheur.running.loss_probes import Probes, matches_probes, measure_probes
from jaxheur.running.signatures import compute_digest, to_plain_array
from jaxheur.search.keys import is_typed_key
from jaxheur.search.loop import Run, Search

VERSION = 2

type Fields = dict[str, np.ndarray]  # by stored path, with a leading axis of trials


@dataclasses.dataclass
class Checkpoint:
    """One file, tied to one search."""

    path: Path
    search: Search
    keys: np.ndarray
    identity: Identity
    _probes: Probes | None = None
    _probed_at: int = 0  # the steps done when the probes were measured
    _seconds: float = 0.0  # spent on the search, in this run and earlier ones
    _timed_at: tuple[int, float] = (-1, 0.0)  # the steps done and the clock at that total

    @staticmethod
    def of(path: PathLike, search: Search, keys: np.ndarray, rows: Any = None) -> "Checkpoint":
        """`rows` are the values that differ between the trials."""
        path = _get_process_path(path)
        check_writable(path)
        identity = describe_search(search, keys) | {"options": _describe_options(search, rows)}
        return Checkpoint(path, search, keys, identity, _timed_at=(-1, time.monotonic()))

    def save(self, done: int, runs: list[Run], count: int) -> None:
        """Write the first `count` trials of the tiles' runs, after `done` steps."""
        if done > self._timed_at[0]:
            self._seconds += time.monotonic() - self._timed_at[1]
        fields = join_tiles([_to_fields(run) for run in runs], count)
        # The loss may be expensive, so the probes follow the search at doubling intervals.
        if self._probes is None or done > 2 * self._probed_at:
            paths = "progress/point/reals", "progress/point/choices", "progress/loss"
            self._probes = measure_probes(self.search.problem, Probes(*(fields[p] for p in paths)))
            self._probed_at = done
        members: dict[str, Any] = {f"run/{path}": array for path, array in fields.items()}
        members |= {f"probes/{name}": array for name, array in self._probes._asdict().items()}
        header = {"identity": self.identity, "seconds": self._seconds, "members": list(members)}
        content = io.BytesIO()
        np.savez(content, version=VERSION, steps=done, header=json.dumps(header), **members)
        write_file(self.path, content.getvalue())
        self._timed_at = done, time.monotonic()

    def load(self, tiles: list[Tile], initialize: Callable[[], list[Run]]) -> tuple[int, list[Run]]:
        """The steps done and each tile's run. `initialize` returns the runs before any step."""
        stored, header = _read_archive(self.path)
        old, new = header["identity"].get("options", {}) if header else {}, self.identity["options"]
        if changed := sorted(name for name in old | new if old.get(name) != new.get(name)):
            difference = changed[0]
        elif header is None:
            difference = format_1.find_difference(stored, self.search, self.keys)
        else:
            difference = find_difference(header["identity"], self.identity)
            probes = Probes(*(stored[f"probes/{name}"] for name in Probes._fields))
            if not difference and not matches_probes(self.search.problem, probes):
                difference = "loss"
            self._seconds = header["seconds"]
        if difference:
            self._refuse(difference)
        initial_runs, done = initialize(), int(stored["steps"])
        initial = join_tiles([_to_fields(run) for run in initial_runs], len(self.keys))
        if header is None:
            fields = self._migrate_format_1(stored, initial_runs[0], initial)
        else:
            fields = {name[4:]: array for name, array in stored.items() if name.startswith("run/")}
        fields = self._complete_fields(fields, initial)
        self._timed_at = done, time.monotonic()
        return done, [_to_run(fields, initial_runs[0], tile) for tile in tiles]

    def _migrate_format_1(self, stored: Fields, template: Run, initial: Fields) -> Fields:
        fields = format_1.name_fields(stored, template)
        if fields is None:
            self._refuse("optimizer")
        if not format_1.matches_best_points(self.search.problem, fields):
            self._refuse("loss")
        return format_1.convert_loss_fields(fields, initial)

    def _complete_fields(self, fields: Fields, initial: Fields) -> Fields:
        """A field that is newer than the file starts from its initial value."""
        for path, array in fields.items():
            expected = initial.get(path)
            if expected is None or (array.shape, array.dtype) != (expected.shape, expected.dtype):
                self._refuse(f"optimizer's state {path!r}")
        return initial | fields

    def _refuse(self, difference: str) -> NoReturn:
        raise ValueError(
            f"{self.path} is a checkpoint of another problem: its {difference} differs"
        )


def _describe_options(search: Search, rows: Any) -> dict[str, Any]:
    """The options in use, by their names in an error message. An older file has none."""
    options = {
        "use of constraints": search.outputs.constraints is not None,
        "has_aux": search.outputs.aux is not None,
        "common_random_numbers": search.shares_keys,
        "diagnostics": search.records_diagnostics,
        "keep_state": search.keeps_state,
        "resume": search.previous and search.previous.budget,
        "PerTrial data": rows and compute_digest(rows),
    }
    return {name: value for name, value in options.items() if value}


def read_seconds(path: PathLike) -> float:
    """The wall time that a checkpoint's search has taken, over all its runs."""
    header = _read_archive(_get_process_path(path))[1]
    return 0.0 if header is None else header["seconds"]


def _get_process_path(path: PathLike) -> Path:
    path = Path(path)
    if jax.process_count() == 1:
        return path
    return path.with_name(f"{path.name}.{jax.process_index()}")


def _read_archive(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any] | None]:
    """The arrays by name, and the header, which format 1 does not have."""
    content, header = path.read_bytes(), None
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content)) as archive:
            stored = dict(archive)
        version, required = int(stored["version"]), format_1.REQUIRED_NAMES
        if version == VERSION:
            header = json.loads(str(stored["header"]))
            required = header["members"]
        # A damaged directory can hide members without any error.
        is_intact = all(isinstance(stored.get(name), np.ndarray) for name in ("steps", *required))
    except Exception:  # zipfile and NumPy raise many types, which depend on the damaged byte.
        version, stored, is_intact = 0, {}, False
    if version > VERSION:
        raise ValueError(f"{path} is a checkpoint of a newer jaxheur: upgrade to resume")
    if not is_intact:
        raise ValueError(f"{path} is damaged, or is not a checkpoint")
    return stored, header


def _to_fields(run: Run) -> dict[str, Any]:
    return {path: to_plain_array(leaf) for path, leaf in iterate_fields(run)}


def _to_run(fields: Fields, template: Run, tile: Tile) -> Run:
    def restore_leaf(array: np.ndarray, like: Any) -> Any:
        if is_typed_key(like):
            return jax.random.wrap_key_data(jax.device_put(array), dtype=like.dtype)
        return array

    leaves = [restore_leaf(fields[path][tile.trials], x) for path, x in iterate_fields(template)]
    return jax.device_put(jax.tree.structure(template).unflatten(leaves), tile.device)
