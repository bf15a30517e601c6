"""What an optimizer sees: flat bounds, a loss on points and a budget."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxheur.checks import check_count, is_traced
from jaxheur.fusion.transform import fuse_function
from jaxheur.fusion.workload import Workload, estimate_workload
from jaxheur.lanes import matmul
from jaxheur.search.integer_loss import encode_loss, needs_encoding
from jaxheur.search.keys import loss_key
from jaxheur.search.meshes import to_auto_sharding
from jaxheur.search.status import SearchStatus
from jaxheur.search.traced import Traced, trace
from jaxheur.space import Layout, Point
from jaxheur.values import frozen, static


@dataclasses.dataclass(frozen=True)
class LeastSquares:
    """A loss that is the mean square of `residuals(params, *args)`, and shows them.

    Every optimizer can minimize it, and Levenberg-Marquardt needs it. Where the structure of the
    problem offers something faster than `jacfwd`, `normal_equations(params, *args)` returns
    `(J.T @ J, J.T @ residuals)` over the space's real genes, flattened in leaf order.
    """

    residuals: Callable[..., Any]
    normal_equations: Callable[..., tuple[Array, Array]] | None = None

    def flat_residuals(self, *arguments: Any) -> Array:
        leaves = jax.tree.leaves(self.residuals(*arguments))
        return jnp.concatenate([jnp.ravel(leaf) for leaf in leaves])

    def __call__(self, *arguments: Any) -> Array:
        return jnp.mean(jnp.square(self.flat_residuals(*arguments)))


@frozen
class Problem:
    """A loss, a space and a budget, in the flat form that optimizers work on."""

    layout: Layout
    functions: dict[str, Traced]
    args: tuple[Any, ...]
    start: Point | None
    budget: int = static()
    sharding: Any = static(default=None)
    noisy: bool = static(default=False)
    # The search loop sets these two.
    status: SearchStatus | None = None
    loss_offset: Array | None = None  # of an integer loss; see `integer_loss.py`
    # An optimizer whose permutations are always valid may turn off the sort before each loss.
    repairs_permutations: bool = static(default=True)

    @staticmethod
    def of(
        loss: Callable[..., Any],
        space: Any,
        *,
        evaluations: int,
        args: tuple[Any, ...] = (),
        start: Any = None,
        noisy: bool = False,
        sharding: Any = None,
    ) -> "Problem":
        """Check and flatten a problem. The arguments are those of `minimize`."""
        check_count("evaluations", evaluations)
        if not isinstance(args, tuple):
            raise ValueError(f"args must be a tuple, not {type(args).__name__}: write args=(x,)")
        layout = Layout.of(space)
        example = jax.eval_shape(
            lambda: (loss_key(jax.random.key(0)), Point(layout.low, layout.options))
        )

        def on_points(function: Callable[..., Any]) -> Traced:
            def call(key: Array, point: Point, layout: Layout, args: tuple[Any, ...]) -> Any:
                params = layout.decode(point, repair=False)
                return function(params, *([key] if noisy else []), *args)

            return trace(call, *example, layout, args)

        if isinstance(loss, LeastSquares):
            functions = {"residuals": on_points(loss.flat_residuals)}
            if loss.normal_equations:
                functions["normal_equations"] = on_points(loss.normal_equations)
        else:
            functions = {"loss": on_points(loss)}
            _check_scalar(functions["loss"].results)
        point = None if start is None else _encode_start(start, layout)
        sharding = to_auto_sharding(sharding)
        return Problem(layout, functions, args, point, int(evaluations), sharding, bool(noisy))

    @property
    def low(self) -> Array:
        """The lower bounds. One whose square overflows counts as infinite, except in `clip`."""
        return jnp.asarray(self.layout.ranges.low)

    @property
    def high(self) -> Array:
        return jnp.asarray(self.layout.ranges.high)

    @property
    def options(self) -> Array:
        """How many values each discrete gene has."""
        return jnp.asarray(self.layout.options)

    @property
    def is_integer(self) -> np.ndarray:
        """Which discrete genes belong to an `Integer`, and so are ordered."""
        return _mask_genes(self.layout.find_genes("integer"), self.choices)

    @property
    def permutations(self) -> list[slice]:
        """The discrete genes of each `Permutation`."""
        return self.layout.find_genes("permutation")

    @property
    def is_permuted(self) -> np.ndarray:
        """Which discrete genes belong to a `Permutation`."""
        return _mask_genes(self.permutations, self.choices)

    def refuse_permutations(self, optimizer_name: str) -> None:
        """Raise a ValueError if the space has a `Permutation`."""
        if self.permutations:
            raise ValueError(
                f"{optimizer_name} cannot search a Permutation: "
                "use annealing, parallel_tempering, tabu or genetic"
            )

    @property
    def is_bounded(self) -> Array:
        return jnp.isfinite(self.low) & jnp.isfinite(self.high)

    @property
    def span(self) -> Array:
        """`high - low`. Where that is infinite, 2, or 1/1024 of the one bound if that is more."""
        return jnp.asarray(self.layout.ranges.span)

    def get_scale(self, reals: Array) -> Array:
        """The largest useful step from `reals`: the span, or an unbounded gene's own magnitude."""
        span, width = (
            jnp.broadcast_to(x, reals.shape) for x in (self.span, self.layout.ranges.width)
        )
        return jnp.minimum(jnp.maximum(span, abs(reals)), width)

    @property
    def reals(self) -> int:
        return self.layout.low.shape[-1]

    @property
    def choices(self) -> int:
        return self.layout.options.shape[-1]

    @property
    def dtype(self) -> Any:
        return self.layout.low.dtype

    @property
    def has_integer_loss(self) -> bool:
        """Whether the loss is an exact integer that the search's floats could round."""
        if self.noisy or "loss" not in self.functions:
            return False
        return needs_encoding(self.functions["loss"].results.dtype, self.dtype)

    @property
    def workload(self) -> Workload:
        """The work of one evaluation."""
        return max(estimate_workload(x.program.jaxpr) for x in self.functions.values())

    def params(self, point: Point) -> Any:
        """The user's pytree for a point."""
        return self.layout.decode(point)

    def clip(self, reals: Array) -> Array:
        """Real genes, of one point or many, moved inside the bounds. The result is finite."""
        bounds = self.layout.ranges.lowest, self.layout.ranges.highest
        low, high = (jnp.broadcast_to(bound, reals.shape) for bound in bounds)
        # `jnp.clip` takes three times the instructions, and keeps NaN.
        return jnp.where(reals > high, high, jnp.where(reals >= low, reals, low))

    def clip_point(self, point: Point) -> Point:
        """A point or a population, moved inside the space, with valid permutations."""
        return self.repair_permutations(self._clip_genes(point))

    def repair_permutations(self, point: Point) -> Point:
        """A point or a population, with each permutation's genes replaced by their ranks."""
        return point._replace(choices=self.layout.repair_permutations(point.choices))

    def _clip_genes(self, point: Point) -> Point:
        last = jnp.broadcast_to(self.options - 1, point.choices.shape)
        return Point(self.clip(point.reals), jnp.clip(point.choices, 0, last))

    def contains(self, point: Point) -> Array:
        """Whether each gene of one point lies inside its bounds."""
        reals, choices = jax.tree.map(jnp.equal, point, self._clip_genes(point))
        return reals.all() & choices.all()

    def sample(self, key: Array, count: int) -> Point:
        """Uniform random points. Unbounded genes fall within `span` of their bound, or 1 of 0."""
        low = jnp.where(jnp.isfinite(self.high), self.high - self.span, -1)
        low = jnp.where(jnp.isfinite(self.low), self.low, low)
        fractions = jax.random.uniform(key, (count, self.reals + self.choices), self.dtype)
        reals = low[None] + fractions[:, : self.reals] * self.span[None]
        if count > 1:
            reals = self._sample_huge_bounds(reals, fractions[:, : self.reals])
        choices = index_below(self.options[None], fractions[:, self.reals :])
        for genes in self.permutations:
            order = jnp.argsort(fractions[:, self.reals :][:, genes], axis=1)
            choices = choices.at[:, genes].set(order.astype(jnp.int32))
        return Point(self.clip(reals), choices)

    def _sample_huge_bounds(self, reals: Array, fractions: Array) -> Array:
        """Huge bounds may stand for infinity or be real, so every second point spans them."""
        ranges, is_odd = self.layout.ranges, np.arange(len(reals)) % 2 == 1
        uniform = ranges.lowest[None] * (1 - fractions) + ranges.highest[None] * fractions
        return jnp.where(is_odd[:, None] & ranges.is_huge[None], uniform, reals)

    def first_points(self, key: Array, count: int) -> Point:
        """Random points to begin with. The first is the user's `start`, if there is one."""
        points = self.sample(key, count)
        if self.start is None:
            return points
        start = self.repair_permutations(self.start)
        return jax.tree.map(lambda many, one: many.at[0].set(one), points, start)

    @fuse_function
    def loss(self, key: Array, point: Point) -> Array:
        """The loss of one point. NaN and both infinities become +inf, which never wins."""
        if "residuals" in self.functions:
            value = jnp.mean(jnp.square(self.residuals(key, point)))
        else:
            value = self.compute_exact_loss(key, point)
        if self.loss_offset is not None:
            return encode_loss(value, self.loss_offset)
        value = jnp.asarray(value).astype(self.dtype)
        return jnp.where(jnp.isfinite(value), value, jnp.inf)

    def compute_exact_loss(self, key: Array, point: Point) -> Array:
        """A scalar loss as the user's function returns it."""
        return jnp.asarray(self._call("loss", key, point))

    def losses(self, key: Array, points: Point) -> Array:
        """The loss of each point of a population, under one `vmap`."""
        keys = jax.random.split(key, len(points.reals))
        return jax.vmap(self.loss)(keys, self.spread(points))

    def spread(self, population: Any) -> Any:
        """Share a population's leading axis among the devices, if the user asked for that."""
        if self.sharding is None:
            return population
        return jax.lax.with_sharding_constraint(population, self.sharding)

    def residuals(self, key: Array, point: Point) -> Array:
        """The flat residuals of a least-squares loss."""
        return self._call("residuals", key, point).astype(self.dtype)

    def normal_equations(self, key: Array, point: Point) -> tuple[Array, Array]:
        """`(J.T @ J, J.T @ residuals)` of a least-squares loss."""
        if "normal_equations" in self.functions:
            hessian, gradient = self._call("normal_equations", key, point)
            if not (logarithms := self.layout.find_genes("log")):
                return hessian, gradient
            # The user's derivatives are with respect to the values, and not their logarithms.
            scale = jnp.where(_mask_genes(logarithms, self.reals), jnp.exp(point.reals), 1)
            return scale[:, None] * hessian * scale[None], scale * gradient

        @fuse_function
        def compute_residuals(reals: Array) -> tuple[Array, Array]:
            residuals = self.residuals(key, Point(reals, point.choices))
            return residuals, residuals

        jacobian, residuals = jax.jacfwd(compute_residuals, has_aux=True)(point.reals)
        return matmul(jacobian.T, jacobian), matmul(residuals, jacobian)

    def affordable_steps(self, to_start: int, each: int) -> int:
        """How many steps of `each` evaluations fit in the budget, after those to start."""
        if self.budget < to_start:
            raise ValueError(
                f"a budget of {self.budget:,} evaluations is too small to start: "
                f"this optimizer needs at least {to_start:,}"
            )
        return (self.budget - to_start) // each

    def _call(self, name: str, key: Array, point: Point) -> Any:
        if self.repairs_permutations:
            point = self.repair_permutations(point)
        return self.functions[name](loss_key(key), point, self.layout, self.args)


def index_below(count: Any, fraction: Array) -> Array:
    """The integer from 0 to `count - 1` that a fraction from 0 to 1 picks."""
    index = (fraction * jnp.asarray(count, fraction.dtype)).astype(jnp.int32)
    return jnp.clip(index, 0, count - 1)


def _check_scalar(result: Any) -> None:
    if getattr(result, "shape", None) != ():
        found = f"shape {result.shape}" if hasattr(result, "shape") else type(result).__name__
        raise ValueError(f"the loss must return a scalar, not {found}")
    if jnp.issubdtype(result.dtype, jnp.complexfloating):
        raise ValueError("the loss must return a real number, not a complex one")


def _mask_genes(slices: list[slice], gene_count: int) -> np.ndarray:
    mask = np.zeros(gene_count, bool)
    for genes in slices:
        mask[genes] = True
    return mask


def _encode_start(params: Any, layout: Layout) -> Point:
    """Refuse a start outside the space. A traced one cannot be refused, so it is moved inside."""
    layout.check_params("start", params)
    start = layout.encode(params)
    low = Point(layout.ranges.lowest, layout.options * 0)
    high = Point(layout.ranges.highest, layout.options - 1)
    # A start on a bound rounds to nearest, which may be one float outside.
    return jax.tree.map(jnp.clip if is_traced(start, low, high) else np.clip, start, low, high)
