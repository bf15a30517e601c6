"""Loops in the forms that XLA compiles well for a CPU."""

import functools

from jax import lax

from jaxheur.fusion.single_kernel import call_as_single_kernel
from jaxheur.lanes import Function, with_derivative_of


def one_kernel(function: Function) -> Function:
    """Have XLA compile a loop into one CPU kernel, instead of dispatching each operation.

    XLA does this by itself only for the smallest loops; the attributes are the ones that its own
    pass sets. Pass every array as an argument, and keep sorts, scatters, callbacks and
    `jnp.linalg` out of the function: the emitter has no code for them.
    """

    tagged = functools.partial(call_as_single_kernel, function)
    return with_derivative_of(
        function, functools.partial(lax.platform_dependent, cpu=tagged, default=function)
    )
