"""From arguments that hold `PerTrial` values to one search, and the rows that its trials differ by.

The search is that of the first trial. A row replaces some of its leaves, inside a tile's `vmap`.
"""

import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxheur.checks import is_traced
from jaxheur.search.arguments import PerTrial, has_per_trial, is_array
from jaxheur.search.keys import is_typed_key
from jaxheur.search.loop import Search
from jaxheur.search.result import Result
from jaxheur.space import Layout

type Rows = dict[int, Any]  # by the index of a search's leaf

_SUPPORTED_NAMES = ("args", "start", "target", "patience", "optimizer", "resume")


def build_search(
    loss: Callable[..., Any], space: Any, optimizer: Any, n: int, **options: Any
) -> tuple[Search, Rows]:
    """The arguments are those of `trials`."""
    if isinstance(resume := options.get("resume"), Result) and np.ndim(resume.loss):
        options["resume"] = PerTrial(resume)
    arguments = {"loss": loss, "space": space, "optimizer": optimizer, **options}
    varying = {name: value for name, value in arguments.items() if has_per_trial(value)}
    if not varying:
        return Search.of(**arguments), {}
    if is_traced(varying, jax.tree.map(_unwrap, varying)):
        raise ValueError("trials runs on the host: under jit or vmap, use minimize")
    arrays = [array for name, value in varying.items() for array in _list_arrays(name, value, n)]
    if "start" in varying:
        _check_starts(varying["start"], space, n)
    searches = []

    # `vmap` shows which of the search's leaves depend on the rows, whatever computes them.
    def find_rows(row: list[Any]) -> Rows:
        remaining = iter(row)
        selected = {name: _select(x, lambda _: next(remaining)) for name, x in varying.items()}
        searches.append(Search.of(**arguments | selected))
        return {i: leaf for i, leaf in enumerate(jax.tree.leaves(searches[0])) if is_traced(leaf)}

    rows = jax.tree.map(_to_host, jax.vmap(find_rows)(arrays))
    return insert_row(searches[0], take_rows(rows, 0)), rows


def insert_row(search: Search, row: Rows) -> Search:
    leaves, structure = jax.tree.flatten(search)
    return structure.unflatten(row.get(index, leaf) for index, leaf in enumerate(leaves))


def take_rows(rows: Rows, index: Any) -> Rows:
    return jax.tree.map(lambda array: array[index], rows)


def _has_rows(leaf: Any) -> bool:
    return is_array(leaf) and not isinstance(leaf, np.generic)


def _unwrap(leaf: Any) -> Any:
    return leaf.value if isinstance(leaf, PerTrial) else leaf


def _to_host(array: Any) -> Any:
    return array if is_typed_key(array) else np.asarray(array)


def _select(tree: Any, select_row: Callable[[Any], Any]) -> Any:
    """`tree` with each `PerTrial` replaced by `select_row` of its arrays."""

    def select_leaf(leaf: Any) -> Any:
        if not isinstance(leaf, PerTrial):
            return leaf
        return jax.tree.map(lambda x: select_row(x) if _has_rows(x) else x, leaf.value)

    return jax.tree.map(select_leaf, tree)


def _list_arrays(name: str, tree: Any, n: int) -> list[Any]:
    """The arrays inside each `PerTrial` of the argument `name`, which must have `n` rows."""
    if name not in _SUPPORTED_NAMES:
        raise ValueError(
            f"{name} cannot hold a PerTrial: only args, start, target, patience "
            "and an optimizer's numbers can"
        )
    arrays = []
    for value in (leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, PerTrial)):
        own = [leaf for leaf in jax.tree.leaves(value.value) if _has_rows(leaf)]
        shapes = [leaf.shape for leaf in own if leaf.shape[:1] != (n,)]
        if shapes or not own:
            found = f"an array of shape {shapes[0]}" if shapes else "no array"
            raise ValueError(f"{name} needs a row for each of n={n} trials, but has {found}")
        arrays += own
    return arrays


def _check_starts(start: Any, space: Any, n: int) -> None:
    """Under `vmap`, a start outside the space would be moved inside instead of refused."""
    layout, host_start = Layout.of(space), jax.tree.map(_copy_to_host, start)
    for index in range(n):
        row = _select(host_start, operator.itemgetter(index))
        layout.check_params(f"trial {index}'s start", row)


def _copy_to_host(leaf: Any) -> Any:
    return PerTrial(jax.device_get(leaf.value)) if isinstance(leaf, PerTrial) else leaf
