"""The base of recurrent networks: one step, run over time by a fused scan."""

import functools
from abc import abstractmethod
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxheur.fusion.transform import fuse_function
from jaxheur.nets.network import Network, as_samples

type Arrays = dict[str, Array]


class RecurrentNetwork(Network):
    """A base for a recurrent cell. It adds `init`, `step` and `apply`, which is fused.

    A subclass is a frozen dataclass with a field `inputs`, the number of inputs. It defines
    `space`, `initial_state` and `compute_step`.
    """

    inputs: int

    @abstractmethod
    def initial_state(self, params: Any) -> Any:
        """The state at rest: any pytree of arrays."""

    @abstractmethod
    def compute_step(self, weights: Any, state: Any, u: Array) -> tuple[Any, Array]:
        """The next state and the outputs, for one sample `u` of shape (inputs,)."""

    def prepare_weights(self, params: Any) -> Any:
        """What `compute_step` gets. Override it for work that every sample would repeat."""
        return params

    def step(self, params: Any, state: Any, u: ArrayLike) -> tuple[Any, Array]:
        """Take one sample of the inputs, and return the next state and the outputs."""
        self.check_params(params)
        params, state, (sample,) = self._prepare_call(params, state, jnp.reshape(u, (1, -1)))
        return self.compute_step(self.prepare_weights(params), state, sample)

    def apply(
        self, params: Any, inputs: ArrayLike, state: Any = None, *, through_time: bool = True
    ) -> Array:
        """Run freely over inputs of shape (samples, inputs), and return (samples, outputs).

        With `through_time=False`, derivatives treat the state as an outside input. That is the
        truncated backpropagation of the first paper's baseline.
        """
        self.check_params(params)
        return self._simulate(params, state, as_samples(inputs, self.inputs), through_time, False)

    def trajectory(self, params: Any, inputs: ArrayLike, state: Any = None) -> tuple[Any, Array]:
        """The state before each sample of a free run, and the outputs."""
        self.check_params(params)
        return self._simulate(params, state, as_samples(inputs, self.inputs), True, True)

    def _prepare_call(self, params: Any, state: Any, inputs: ArrayLike) -> tuple[Any, Any, Array]:
        """Check the state, and give the inputs the precision of the parameters."""
        params = self._convert_params(params)
        dtype = jnp.result_type(*(x for x in jax.tree.leaves(params) if _is_float(x)), float)
        rest = self.initial_state(params)
        state = rest if state is None else state
        expected, given = (jax.tree.map(jnp.shape, tree) for tree in (rest, state))
        if given != expected:
            raise ValueError(f"the state has shapes {given}, but this network needs {expected}")
        return params, state, as_samples(inputs, self.inputs).astype(dtype)

    @functools.partial(jax.jit, static_argnums=(0, 4, 5))  # Spares each new loss the tracing.
    @fuse_function
    def _simulate(
        self, params: Any, state: Any, inputs: Array, through_time: bool, keep_states: bool
    ) -> Any:
        params, state, inputs = self._prepare_call(params, state, inputs)
        weights = self.prepare_weights(params)

        def advance(state: Any, u: Array) -> tuple[Any, Any]:
            context = state if through_time else lax.stop_gradient(state)
            next_state, outputs = self.compute_step(weights, context, u)
            return next_state, (state, outputs) if keep_states else outputs

        types = jax.eval_shape(advance, state, inputs[:1].sum(0))[0]
        state = jax.tree.map(lambda x, like: x.astype(like.dtype), state, types)
        return lax.scan(advance, state, inputs)[1]


def _is_float(leaf: Any) -> bool:
    return isinstance(leaf, Array) and jnp.issubdtype(leaf.dtype, jnp.floating)
