"""Search spaces: any pytree of `Real`, `Integer`, `Choice` and `Permutation`.

Every other leaf is a constant.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxheur.checks import check_count, is_traced
from jaxheur.values import frozen, static

Shape = tuple[int, ...]

_MAX_INTEGER_COUNT = 2**30  # A gene plus a step must fit in int32.


@dataclass(frozen=True, init=False)
class Real:
    """Real genes from `low` to `high`, which may be arrays, and may be infinite.

    With `log=True`, the search works on their logarithms. The loss gets them in `dtype`, which by
    default is the search's own float type.
    """

    low: Any
    high: Any
    shape: Shape
    log: bool
    dtype: Any

    def __init__(
        self, low: Any, high: Any, shape: int | Shape = (), *, log: bool = False, dtype: Any = None
    ) -> None:
        shape = _check_bounds(low, high, shape)
        if log and not is_traced(low) and np.less_equal(low, 0).any():
            raise ValueError(f"log=True needs a positive low, not {low}")
        if dtype is not None and not jnp.issubdtype(dtype, jnp.floating):
            raise ValueError(f"a Real's dtype must be a float type, not {np.dtype(dtype)}")
        vars(self).update(low=low, high=high, shape=shape, log=bool(log), dtype=dtype)


@dataclass(frozen=True, init=False)
class Integer:
    """Ordered integer genes from `low` to `high`, both included. The bounds may be arrays."""

    low: Any
    high: Any
    shape: Shape

    def __init__(self, low: Any, high: Any, shape: int | Shape = ()) -> None:
        if is_traced(low, high):
            raise ValueError("an Integer's bounds cannot be traced values")
        for name, bound in (("low", low), ("high", high)):
            values = np.asarray(bound)
            if values.dtype.kind not in "iu" or (values != values.astype(np.int32)).any():
                raise ValueError(f"an Integer's {name} must be a 32-bit integer, not {bound!r}")
        shape = _check_bounds(low, high, shape)
        if (np.asarray(high, np.int64) - np.asarray(low, np.int64) >= _MAX_INTEGER_COUNT).any():
            raise ValueError(f"Integer({low}, {high}) holds more than 2**30 values")
        vars(self).update(low=np.asarray(low, "i4"), high=np.asarray(high, "i4"), shape=shape)


@dataclass(frozen=True, init=False)
class Choice:
    """Discrete genes, each an integer from 0 to `n - 1`. Their order means nothing."""

    n: int
    shape: Shape

    def __init__(self, n: int, shape: int | Shape = ()) -> None:
        check_count("a Choice's n", n)
        vars(self).update(n=int(n), shape=_as_shape(shape))


@dataclass(frozen=True, init=False)
class Permutation:
    """An array that holds each integer from 0 to `n - 1` once, such as a tour or an assignment."""

    n: int

    def __init__(self, n: int) -> None:
        check_count("a Permutation's n", n)
        vars(self).update(n=int(n))

    @property
    def shape(self) -> Shape:
        return (self.n,)


def _check_bounds(low: Any, high: Any, shape: int | Shape) -> Shape:
    """The shape of the genes, which by default is that of the bounds."""
    bounds, shape = (np.shape(low), np.shape(high)), _as_shape(shape)
    try:
        shape = shape or np.broadcast_shapes(*bounds)
        fits = np.broadcast_shapes(shape, *bounds) == shape
    except ValueError:
        fits = False
    if not fits:
        raise ValueError(f"bounds of shapes {bounds[0]} and {bounds[1]} do not fit {shape}")
    if not is_traced(low, high):
        if np.isnan(low).any() or np.isnan(high).any():
            raise ValueError("a bound is NaN")
        if np.greater(low, high).any():
            raise ValueError(f"reversed bounds: low {low} is above high {high}")
    return shape


def _as_shape(shape: int | Shape) -> Shape:
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    for size in sizes:
        check_count("a size in shape", size, least=0)
    return tuple(map(int, sizes))


class Point(NamedTuple):
    """A space's genes as two flat vectors, in leaf order. A population adds a leading axis."""

    reals: Array  # The gene of a `Real(log=True)` is the logarithm of its value.
    choices: Array  # all discrete genes, each from 0; an `Integer`'s is its value minus `low`


class Ranges(NamedTuple):
    """The real genes' bounds as a search uses them, computed once instead of in its loop."""

    lowest: Array  # the extreme finite values of the dtype that lie inside the bounds
    highest: Array
    low: Array  # the same, but infinite where the square would overflow
    high: Array
    span: Array  # `high - low`; where that is infinite, 2 or 1/1024 of the one bound
    width: Array  # `highest - lowest`
    is_huge: Array  # Both bounds are finite, but one counts as infinite.


class _Bounds(NamedTuple):
    """One leaf's bounds, rounded to nearest and rounded inwards."""

    low: Any
    high: Any
    lowest: Any
    highest: Any


class _Slot(NamedTuple):
    """Where one leaf comes from: a slice of a point's vector, an array or a plain value."""

    source: str
    key: Any
    shape: Shape = ()
    encoding: str = ""  # "log", "cast", "integer" or "permutation", if genes differ from values
    dtype: str = ""  # of the values of "log" and "cast"

    @property
    def genes(self) -> slice:
        return slice(self.key, self.key + math.prod(self.shape))


@frozen
class Layout:
    """A space, flattened: its bounds, and the map between points and the user's pytree."""

    low: Array  # `low` and `high` round to nearest, as a `start` on a bound does
    high: Array
    ranges: Ranges
    options: Array  # for each discrete gene, how many values it has
    arrays: tuple[Any, ...]
    value_bounds: tuple[_Bounds | None, ...]  # for each slot, where they differ from its genes'
    slots: tuple[_Slot, ...] = static()
    structure: Any = static()

    @staticmethod
    def of(space: Any) -> "Layout":
        leaves, structure = jax.tree.flatten(space)
        dtype = jnp.result_type(float)
        real_count = choice_count = 0
        slots, value_bounds, arrays, gene_bounds, options = [], [], [], [], []
        for leaf in leaves:
            bounds = None
            if isinstance(leaf, Real):
                slot, own_gene_bounds, bounds = _lay_out_real(leaf, real_count, dtype)
                gene_bounds.append((own_gene_bounds, leaf.shape))
                real_count = slot.genes.stop
            elif isinstance(leaf, Choice | Integer | Permutation):
                slot, value_counts, bounds = _lay_out_discrete(leaf, choice_count)
                options.append((value_counts, leaf.shape))
                choice_count = slot.genes.stop
            elif isinstance(leaf, Array | np.ndarray):
                slot = _Slot("arrays", len(arrays))
                arrays.append(leaf)
            else:
                # With its type, since 1, 1.0 and True are equal as keys of jit's cache.
                slot = _Slot("value", (leaf, type(leaf)))
            slots.append(slot)
            value_bounds.append(bounds)
        if not real_count + choice_count:
            raise ValueError(
                "the space has nothing to search: it needs a Real, Integer, Choice or Permutation"
            )
        low, high, lowest, highest = (
            _join([(bounds[index], shape) for bounds, shape in gene_bounds], dtype)
            for index in range(4)
        )
        return Layout(
            low,
            high,
            _compute_ranges(low, high, lowest, highest),
            _join(options, np.int32),
            tuple(arrays),
            tuple(value_bounds),
            tuple(slots),
            structure,
        )

    def find_genes(self, encoding: str) -> list[slice]:
        """The genes of each leaf that has an encoding: "log", "integer" or "permutation"."""
        # A part of a problem may have lost all its real genes, or all its discrete ones.
        counts = {"reals": self.low.shape[-1], "choices": self.options.shape[-1]}
        return [x.genes for x in self.slots if x.encoding == encoding and counts[x.source]]

    def describe_encodings(self) -> list[Any]:
        """What distinguishes this space from one of plain `Real` and `Choice` genes."""
        pairs = zip(self.slots, self.value_bounds, strict=True)
        return [(repr(tuple(slot)), bounds) for slot, bounds in pairs if slot.encoding]

    def repair_permutations(self, choices: Array) -> Array:
        """Replace each permutation's genes by their ranks. A valid one stays as it is."""
        xp: Any = jnp if isinstance(choices, Array) else np
        for genes in self.find_genes("permutation"):
            order = xp.argsort(choices[..., genes], axis=-1, stable=True)
            ranks = _invert_permutation(order).astype(choices.dtype)
            parts = choices[..., : genes.start], ranks, choices[..., genes.stop :]
            choices = xp.concatenate(parts, axis=-1)
        return choices

    def decode(self, point: Point, *, repair: bool = True) -> Any:
        """The space's pytree, filled with a point's values. Leading axes are kept.

        With `repair=False`, the caller guarantees that the point's permutations are valid.
        """
        if repair:
            point = point._replace(choices=self.repair_permutations(point.choices))

        def fill(slot: _Slot, bounds: _Bounds | None) -> Any:
            if slot.source == "value":
                return slot.key[0]
            if slot.source == "arrays":
                return self.arrays[slot.key]
            vector = getattr(point, slot.source)
            genes = vector[..., slot.genes].reshape((*vector.shape[:-1], *slot.shape))
            return genes if bounds is None else _decode_genes(genes, slot, bounds)

        return jax.tree.unflatten(self.structure, map(fill, self.slots, self.value_bounds))

    def encode(self, params: Any) -> Point:
        """The point that decodes to `params`."""
        genes: dict[str, list[tuple[Any, Shape]]] = {"reals": [], "choices": []}
        for _, leaf, slot, bounds in self._match_leaves(params):
            own_genes = leaf if bounds is None else _encode_values(leaf, slot, bounds)
            genes[slot.source].append((own_genes, slot.shape))
        return Point(_join(genes["reals"], self.low.dtype), _join(genes["choices"], np.int32))

    def check_params(self, name: str, params: Any) -> None:
        """Refuse values that the space does not hold. Traced ones pass."""
        for path, leaf, slot, bounds in self._match_leaves(params):
            if bounds is None:
                is_real = slot.source == "reals"
                limits = (self.low, self.high) if is_real else (self.options * 0, self.options - 1)
                low, high = (limit[slot.genes].reshape(slot.shape) for limit in limits)
            else:
                low, high = bounds.low, bounds.high
            if not is_traced(leaf, low, high):
                _check_values(name + path, np.asarray(leaf), slot, low, high)

    def _match_leaves(self, params: Any) -> list[tuple[str, Any, _Slot, _Bounds | None]]:
        """The path, value, slot and value bounds of each leaf that has genes."""
        leaves, structure = jax.tree.flatten_with_path(params)
        if structure != self.structure:
            raise ValueError(f"the parameters are a {structure}, but the space a {self.structure}")
        triples = zip(leaves, self.slots, self.value_bounds, strict=True)
        matches = [
            (jax.tree_util.keystr(path), leaf, slot, bounds)
            for (path, leaf), slot, bounds in triples
            if slot.source in Point._fields
        ]
        for path, leaf, slot, _ in matches:
            if np.shape(leaf) != slot.shape:
                raise ValueError(
                    f"params{path} has shape {np.shape(leaf)}, but the space has {slot.shape}"
                )
        return matches


def _lay_out_real(real: Real, offset: int, dtype: Any) -> tuple[_Slot, _Bounds, _Bounds | None]:
    """A `Real`'s slot, the bounds of its genes, and those of its values if they differ."""
    value_dtype = np.dtype(
        jax.dtypes.canonicalize_dtype(dtype if real.dtype is None else real.dtype)
    )
    bounds = _round_bounds(real, value_dtype)
    if not real.log and value_dtype == dtype:
        return _Slot("reals", offset, real.shape), bounds, None
    xp: Any = jnp if is_traced(bounds) else np
    bounds = _Bounds(*(xp.asarray(bound, dtype) for bound in bounds))
    # An infinite bound stays infinite for the search, even if `value_dtype` is narrow.
    low = xp.where(xp.isfinite(bounds.low), bounds.lowest, bounds.low)
    high = xp.where(xp.isfinite(bounds.high), bounds.highest, bounds.high)
    if real.log:
        low, high = xp.log(low), xp.log(high)
    slot = _Slot("reals", offset, real.shape, "log" if real.log else "cast", value_dtype.name)
    return slot, _round_bounds(Real(low, high), dtype), bounds


def _lay_out_discrete(
    leaf: Choice | Integer | Permutation, offset: int
) -> tuple[_Slot, Any, _Bounds | None]:
    """A discrete leaf's slot, the number of values of each gene, and an `Integer`'s bounds."""
    if isinstance(leaf, Integer):
        bounds = _Bounds(leaf.low, leaf.high, leaf.low, leaf.high)
        return _Slot("choices", offset, leaf.shape, "integer"), leaf.high - leaf.low + 1, bounds
    encoding = "permutation" if isinstance(leaf, Permutation) else ""
    return _Slot("choices", offset, leaf.shape, encoding), leaf.n, None


def _decode_genes(genes: Any, slot: _Slot, bounds: _Bounds) -> Any:
    """The values of an encoded leaf, inside its bounds whatever the genes are."""
    xp: Any = jnp if isinstance(genes, Array) or is_traced(bounds) else np
    low, high = (xp.broadcast_to(bound, genes.shape) for bound in bounds[2:])
    if slot.encoding == "integer":
        return low + xp.clip(genes, 0, high - low)

    def clip(values: Any) -> Any:
        # Unlike `jnp.clip`, this replaces NaN and keeps the whole derivative on a bound.
        return xp.where(values > high, high, xp.where(values >= low, values, low))

    if slot.encoding == "cast":
        return clip(genes).astype(slot.dtype)
    if xp is np:
        # NumPy's `exp` rounds differently, and would give a value that the loss never saw.
        with jax.enable_x64(genes.dtype == np.float64):
            return clip(np.asarray(jnp.exp(genes))).astype(slot.dtype)
    # `exp` may round across a bound, where clipping would zero the derivative. The second factor
    # is exactly 1, and carries it.
    constant = lax.stop_gradient(genes)
    factor = jnp.exp(jnp.where(jnp.isfinite(constant), genes - constant, 0))
    return (clip(jnp.exp(constant)) * factor).astype(slot.dtype)


def _encode_values(values: Any, slot: _Slot, bounds: _Bounds) -> Any:
    xp: Any = jnp if is_traced(values, bounds) else np
    values = xp.asarray(values, bounds.low.dtype)
    if slot.encoding == "integer":
        return values - xp.broadcast_to(bounds.low, values.shape)
    return xp.log(values) if slot.encoding == "log" else values


def _check_values(name: str, values: np.ndarray, slot: _Slot, low: Any, high: Any) -> None:
    if slot.source == "reals":  # A value on a bound rounds to nearest, as the bound did.
        values = values.astype(slot.dtype or low.dtype).astype(low.dtype)
    elif slot.encoding and (values != np.round(values)).any():
        raise ValueError(f"{name} must hold integers, not {values}")
    values, low, high = np.broadcast_arrays(values, low, high)
    for index in map(tuple, np.argwhere(~((low <= values) & (values <= high)))):
        raise ValueError(
            f"{name}{''.join(f'[{i}]' for i in index)}={values[index]!s} is outside "
            f"the space's bounds [{low[index]!s}, {high[index]!s}]"
        )
    if slot.encoding == "permutation":
        for missing in np.setdiff1d(np.arange(len(values)), values):
            raise ValueError(f"{name} is not a permutation: it lacks {missing}")


def _invert_permutation(order: Any) -> Any:
    """The index of each value, along the last axis."""
    if not isinstance(order, Array):
        return np.argsort(order, axis=-1)
    indices = lax.broadcasted_iota(order.dtype, order.shape, order.ndim - 1)
    return jnp.put_along_axis(indices, order, indices, axis=-1, inplace=False)


def _round_bounds(real: Real, dtype: Any) -> _Bounds:
    """A `Real`'s bounds rounded to nearest in `dtype`, and then rounded inwards."""
    low, lowest = _round_bound(real.low, dtype, direction=1)
    high, highest = _round_bound(real.high, dtype, direction=-1)
    if is_traced(real.low, real.high):
        return _Bounds(low, high, lowest, highest)
    is_fixed = np.equal(real.low, real.high) & np.isfinite(low)
    if not np.all(is_fixed | (lowest < highest)):
        raise ValueError(
            f"Real({real.low}, {real.high}) holds fewer than two {np.dtype(dtype)} values: "
            "shift or rescale the parameter, or use jax.enable_x64()"
        )
    return _Bounds(low, high, np.where(is_fixed, low, lowest), np.where(is_fixed, high, highest))


def _round_bound(bound: Any, dtype: Any, direction: int) -> tuple[Any, Any]:
    """The nearest value of `dtype`, and the first finite one from `bound` in `direction`."""
    largest = jnp.finfo(dtype).max
    if is_traced(bound):
        nearest = jnp.asarray(bound, dtype)
        return nearest, jnp.clip(nearest, -largest, largest)
    exact = np.asarray(bound, np.float64)
    with np.errstate(over="ignore"):
        nearest = exact.astype(dtype)
        neighbour = np.nextafter(nearest, np.asarray(direction * np.inf, dtype))
    is_outside = nearest < exact if direction > 0 else nearest > exact
    return nearest, np.clip(np.where(is_outside, neighbour, nearest), -largest, largest)


def _compute_ranges(nearest_low: Any, nearest_high: Any, lowest: Any, highest: Any) -> Ranges:
    xp: Any = jnp if is_traced(lowest, highest) else np
    limit = math.sqrt(np.finfo(lowest.dtype).max)
    low, high = (
        xp.where(lowest < -limit, -np.inf, lowest),
        xp.where(highest > limit, np.inf, highest),
    )
    with np.errstate(over="ignore"):
        width = highest - lowest
    is_bounded = xp.isfinite(low) & xp.isfinite(high)
    bound = xp.where(xp.isfinite(low), low, xp.where(xp.isfinite(high), high, 0))
    span = xp.where(is_bounded, width, xp.minimum(xp.maximum(2, abs(bound) / 1024), width))
    is_huge = xp.isfinite(nearest_low) & xp.isfinite(nearest_high) & ~is_bounded
    return Ranges(lowest, highest, low, high, span, width, is_huge)


def _join(parts: list[tuple[Any, Shape]], dtype: Any) -> Any:
    # NumPy where possible: each small JAX operation would be compiled on first use.
    xp: Any = jnp if is_traced([values for values, _ in parts]) else np
    flat = [xp.broadcast_to(xp.asarray(values, dtype), shape).ravel() for values, shape in parts]
    return xp.concatenate([xp.zeros(0, dtype), *flat])


def space_like(
    params: Any, low: Any = -math.inf, high: Any = math.inf, *, filter: Any = True
) -> Any:
    """A space with a `Real` for each float array of a pytree, such as a Flax or Equinox model.

    Each keeps its array's dtype. Every other leaf is a constant.

    Args:
        filter: which arrays to search. It is a bool, a function from an array to a bool, or a
            pytree of those that is a prefix of `params`.
    """

    def convert_leaf(rule: Any, leaf: Any) -> Any:
        is_float = isinstance(leaf, Array | np.ndarray) and jnp.issubdtype(leaf.dtype, jnp.floating)
        if is_float and not (callable(rule) or isinstance(rule, bool | np.bool_)):
            raise ValueError(f"filter must hold bools or functions, not {rule!r}")
        if is_float and (rule(leaf) if callable(rule) else rule):
            return Real(low, high, leaf.shape, dtype=leaf.dtype)
        return leaf

    def convert_subtree(rule: Any, subtree: Any) -> Any:
        return jax.tree.map(lambda leaf: convert_leaf(rule, leaf), subtree)

    return jax.tree.map(convert_subtree, filter, params)
