"""Every optimizer of optax runs as it does in a plain loop, or is refused by name."""

import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from optax import contrib

import jaxheur as jh
from jaxheur.search.optax_adapter import OptaxAdapter

KEY, SPACE, START = jax.random.key(0), jh.Real(-50, 50, 2), np.float32([-1.2, 1])
SGD = optax.sgd(0.1)
ADVERSARY = optax.chain(contrib.normalize(), optax.sgd(0.01))
ARGUMENTS = {
    "learning_rate": 0.05,
    "key": 0,
    "base_optimizer": SGD,
    "optimizer": SGD,
    "inner": SGD,
    "adv_optimizer": ADVERSARY,
}
REFUSED = {"lbfgs", "dpsgd", "differentially_private_aggregate"}
# Parts of optimizers and a helper, which do not descend by themselves.
PARTS = ("scale_by", "normalize", "hutchinson", "reduce_on_plateau", "schedule_free_eval")


def bowl(x):
    return jnp.sum((x - np.float32([3, 0.5])) ** 2)


def evaluate_bowl(x):
    offset = np.asarray(x) - np.float32([3, 0.5])
    return jnp.asarray(offset @ offset), jnp.asarray(2 * offset)


def build_optimizer(factory):
    parameters = inspect.signature(factory).parameters
    required = [name for name in ARGUMENTS if name in parameters]
    return factory(**{name: ARGUMENTS[name] for name in required})


FACTORIES = {
    name: functools.partial(build_optimizer, function)
    for module in (optax, contrib)
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if (module is contrib or function.__module__ == "optax._src.alias")
    and name not in REFUSED
    and not name.startswith(PARTS)
} | {
    "lbfgs": lambda: optax.lbfgs(linesearch=None),
    "MultiSteps": lambda: optax.MultiSteps(optax.adam(0.1), 2),
    "lookahead": lambda: optax.lookahead(SGD, 3, 0.5),
    "chained lookahead": lambda: optax.chain(optax.clip(1), optax.lookahead(SGD, 3, 0.5)),
    "chained sam": lambda: optax.chain(optax.clip(1), contrib.sam(SGD, ADVERSARY)),
    "reduce_on_plateau": lambda: optax.chain(SGD, contrib.reduce_on_plateau()),
    "apply_if_finite": lambda: optax.apply_if_finite(SGD, 3),
}


def run_plain_loop(name, iterations):
    """The iterates, with the extra arguments that optax documents."""
    optimizer, params = FACTORIES[name](), jnp.asarray(START)
    params = optax.LookaheadParams.init_synced(params) if "lookahead" in name else params
    state, iterates = optimizer.init(params), [START]
    for _ in range(iterations):
        loss, gradient = evaluate_bowl(iterates[-1])
        extra_args = {"obj_fn": bowl} if name == "sophia" else {}
        if name in ("polyak_sgd", "momo", "momo_adam", "reduce_on_plateau"):
            extra_args = {"value": loss}
        updates, state = optimizer.update(gradient, state, params, **extra_args)
        params = optax.apply_updates(params, updates)
        iterates.append(getattr(params, "fast", params))
    return np.array(iterates)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", FACTORIES)
def test_adapter_matches_plain_loop(name):
    adapter, reals = OptaxAdapter(jh.gradient(FACTORIES[name]()).optimizer), jnp.asarray(START)
    state = adapter.init(reals)
    state_shapes = jax.tree.map(jnp.shape, state)
    # Operation by operation, since these optimizers share nearly all of their small programs.
    with jax.disable_jit():
        for expected in run_plain_loop(name, 3)[1:]:
            loss, gradient = evaluate_bowl(reals)
            updates, state = adapter.update(gradient, state, reals, loss, bowl)
            reals += updates
            np.testing.assert_allclose(reals, expected, rtol=1e-5)
    assert jax.tree.map(jnp.shape, state) == state_shapes


@pytest.mark.parametrize("name", ["MultiSteps", "lookahead", "sam", "sophia"])
def test_wrapper_runs_in_minimize(name):
    optimizer = jh.gradient(FACTORIES[name]())
    result = jh.minimize(KEY, bowl, SPACE, optimizer, evaluations=7, start=START)
    with jax.disable_jit():
        expected = min(evaluate_bowl(iterate)[0] for iterate in run_plain_loop(name, 6))
    assert result.loss == pytest.approx(float(expected), rel=1e-4)


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        (contrib.dpsgd(0.1, 1.0, 1.0, key=0), "dpsgd"),
        (contrib.differentially_private_aggregate(1.0, 1.0, key=0), "private_aggregate"),
        (contrib.sam(SGD, ADVERSARY, opaque_mode=True), "sam with opaque_mode=True"),
        (optax.chain(SGD, optax.scale_by_backtracking_linesearch(5)), "line search"),
    ],
)
def test_unsupported_optimizer_is_refused_by_name(optimizer, message):
    with pytest.raises(ValueError, match=message):
        jh.minimize(KEY, bowl, SPACE, jh.gradient(optimizer), evaluations=9)
