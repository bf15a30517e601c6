"""One calling convention for optax's optimizers, whose extra arguments and parameters differ."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import optax
from jax import Array


class OptaxAdapter(NamedTuple):
    """An optax optimizer on one flat vector of real genes."""

    transformation: Any

    def init(self, reals: Array) -> Any:
        if self._is_lookahead(reals):
            return _LookaheadState(self.transformation.init(_pair(reals, reals)), reals)
        state = self.transformation.init(reals)
        if _contains(state, optax.contrib.DifferentiallyPrivateAggregateState):
            raise ValueError(
                "optax.contrib.dpsgd and differentially_private_aggregate need per-example "
                "gradients, but the loss is one scalar"
            )
        return state

    def update(
        self, gradient: Array, state: Any, reals: Array, loss: Array, objective: Callable[..., Any]
    ) -> tuple[Array, Any]:
        """The update and the next state. `loss` and `gradient` are `objective`'s at `reals`."""
        if isinstance(state, _LookaheadState):
            params = _pair(reals, state.slow)
            updates, inner = self._call_update(gradient, state.inner, params, loss, objective)
            return updates.fast, _LookaheadState(inner, state.slow + updates.slow)
        return self._call_update(gradient, state, reals, loss, objective)

    def _call_update(
        self, gradient: Array, state: Any, params: Any, loss: Array, objective: Callable[..., Any]
    ) -> tuple[Any, Any]:
        update = optax.with_extra_args_support(self.transformation).update
        extra_args = {"value": loss, "grad": gradient, "obj_fn": objective}
        try:
            return update(
                gradient,
                state,
                params,
                value_fn=_refuse_line_search,
                grad_fn=_refuse_opaque_sam,
                **extra_args,
            )
        except TypeError as error:
            if "unexpected keyword argument" not in str(error):
                raise
        # `optax.contrib.sam` rejects every other keyword, and a wrapper hides its signature.
        return update(gradient, state, params, grad_fn=_refuse_opaque_sam)

    def _is_lookahead(self, reals: Array) -> bool:
        try:
            state = jax.eval_shape(self.transformation.init, _pair(reals, reals))
        except (TypeError, ValueError, AttributeError):  # It accepts a plain array only.
            return False
        return _contains(state, optax.LookaheadState)


class _LookaheadState(NamedTuple):
    inner: Any
    slow: Array  # the slow weights; the fast ones are the genes


def _pair(fast: Array, slow: Array) -> optax.LookaheadParams:
    return optax.LookaheadParams(fast=fast, slow=slow)


def _contains(state: Any, state_type: type) -> bool:
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, state_type))
    return any(isinstance(node, state_type) for node in nodes)


def has_overflowed(previous_state: Any, state: Any) -> Array:
    """Whether an update made a finite number of the state infinite or NaN."""
    overflowed = jnp.zeros((), bool)
    for old, new in zip(jax.tree.leaves(previous_state), jax.tree.leaves(state), strict=True):
        if jnp.issubdtype(jnp.asarray(new).dtype, jnp.floating):
            overflowed |= jnp.any(jnp.isfinite(old) & ~jnp.isfinite(new))
    return overflowed


def _refuse_line_search(params: Any, grad_fn: Any = None, obj_fn: Any = None) -> NoReturn:
    # A line search first checks that this signature names each extra argument of `update`.
    raise ValueError(
        "an optax line search would evaluate the loss outside the bounds and the budget: "
        "switch it off, as in optax.lbfgs(linesearch=None)"
    )


def _refuse_opaque_sam(*_: Any, **__: Any) -> NoReturn:
    raise ValueError(
        "optax.contrib.sam with opaque_mode=True would evaluate the loss outside the bounds and "
        "the budget: use opaque_mode=False"
    )
