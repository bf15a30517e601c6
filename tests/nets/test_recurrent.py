import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal
from jax.flatten_util import ravel_pytree

import jaxheur as jh

FUNCTIONS = {
    "tanh": np.tanh,
    "logistic": lambda v: 1 / (1 + np.exp(-v)),
    "linear": lambda v: v,
    "sine": np.sin,
}
GENES = tuple(FUNCTIONS)
NETS = [
    jh.Elman(1, 6, 1, bias=False),
    jh.Elman(2, 3, 2, GENES, feedback="fixed"),
    jh.Elman(2, 24, 1, "logistic"),
    jh.Elman(1, 45, 2, "logistic"),
    jh.ModifiedElman(1, 3, 2, GENES),
    jh.Jordan(2, 3, 2, GENES, feedback="fixed"),
    jh.DiagonalRecurrent(2, 4, 1, GENES),
]


def random_params(net, *batch):
    random = np.random.default_rng(0)

    def draw(leaf):
        if isinstance(leaf, jh.Choice):
            return random.integers(leaf.n, size=(*batch, *leaf.shape))
        return random.uniform(leaf.low, leaf.high, (*batch, *leaf.shape)) / 2

    return jax.tree.map(draw, net.space())


def random_inputs(net, *shape):
    return np.random.default_rng(1).uniform(-1, 1, (*shape, net.inputs))


def numpy_loop(net, params, inputs):
    names = (
        [GENES[g] for g in params["genes"]] if "genes" in params else [net.activation] * net.hidden
    )
    kind = type(net)
    feedback = params.get("feedback", 1.0 if kind in (jh.Elman, jh.DiagonalRecurrent) else 0.5)
    x, context, outputs = 0.5 * (np.array(names) == "logistic"), 0.0, []
    y = params["output"] @ x + params.get("output_bias", 0)
    for u in inputs:
        if kind in (jh.Elman, jh.DiagonalRecurrent):
            context = feedback * x
        else:
            context = feedback * context + (y if kind is jh.Jordan else x)
        matrix = np.diag(params["context"]) if kind is jh.DiagonalRecurrent else params["context"]
        drive = matrix @ context + params["input"] @ u + params.get("hidden_bias", 0)
        x = np.array([FUNCTIONS[name](v) for name, v in zip(names, drive, strict=True)])
        y = params["output"] @ x + params.get("output_bias", 0)
        outputs.append(y)
    return np.array(outputs)


@pytest.mark.parametrize("net", NETS, ids=repr)
def test_alone_stepped_and_batched_all_match_a_numpy_loop(net):
    params, u = random_params(net, 85), random_inputs(net, 9)  # 85 lanes need tiles and padding

    @jax.jit
    def three_ways(params):
        first = jh.take(params, 0)
        stepped = jax.lax.scan(lambda s, u: net.step(first, s, u), net.initial_state(first), u)[1]
        return net.apply(first, u), stepped, jax.vmap(net.apply, (0, None))(params, u)

    expected = [numpy_loop(net, jh.take(params, lane), u) for lane in range(85)]
    for found, wanted in zip(three_ways(params), [expected[0], expected[0], expected], strict=True):
        np.testing.assert_allclose(found, wanted, atol=2e-5)


@pytest.mark.parametrize("net", NETS[1:3], ids=repr)
def test_nested_batches_of_weights_and_records(net):
    params, records = random_params(net, 3), random_inputs(net, 2, 8)
    over_records = jax.vmap(net.apply, (None, 0))
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        both, one = jax.jit(
            lambda p: (
                jax.vmap(over_records, (0, None))(p, records),
                over_records(jh.take(p, 0), records),
            )
        )(params)
    expected = [[numpy_loop(net, jh.take(params, i), u) for u in records] for i in range(3)]
    np.testing.assert_allclose(both, expected, atol=2e-5)
    np.testing.assert_allclose(one, expected[0], atol=2e-5)


@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd, jax.jacrev])
def test_derivatives_match_finite_differences_inside_and_outside_vmap(derivative):
    net = jh.Elman(1, 2, 1, ("tanh", "logistic"))
    u, y = random_inputs(net, 2, 7)
    with jax.enable_x64():
        weights = random_params(net)
        genes = {"genes": weights.pop("genes") * 0 + [0, 1]}
        flat, unravel = ravel_pytree(weights)
        batch = np.array([flat, -flat])

        def loss(flat):
            return jh.rms(net.apply(unravel(flat) | genes, u), y)

        def reference(flat):
            return np.sqrt(
                np.mean((numpy_loop(net, jax.device_get(unravel(flat)) | genes, u) - y) ** 2)
            )

        nudges = 1e-6 * np.eye(len(flat))
        expected = [[(reference(w + h) - reference(w - h)) / 2e-6 for h in nudges] for w in batch]
        outside = derivative(lambda batch: jax.vmap(loss)(batch).sum())
        for found in jax.jit(lambda b: (jax.vmap(derivative(loss))(b), outside(b)))(batch):
            np.testing.assert_allclose(found, expected, atol=1e-8)


def test_truncated_backpropagation_treats_the_context_as_an_input():
    net = jh.Elman(1, 1, 1, "linear", bias=False, feedback="fixed")
    params = {
        name: jnp.array([[value]])
        for name, value in [("input", 1.0), ("context", 0.5), ("output", 1.0)]
    }

    def slope(through_time):
        last = jax.jit(
            jax.grad(lambda p: net.apply(p, np.ones(3), through_time=through_time)[-1, 0])
        )
        return last(params)["input"].item()

    assert (slope(True), slope(False)) == (1 + 0.5 + 0.25, 1)


@pytest.mark.parametrize("net", NETS, ids=repr)
def test_batches_lower_for_accelerators_without_the_cpu_kernel(net):
    batch = jax.jit(jax.vmap(net.apply, (0, None)))
    arguments = random_params(net, 70), random_inputs(net, 9)
    for platform in ("cpu", "cuda", "tpu"):
        text = jax.export.export(batch, platforms=[platform])(*arguments).mlir_module()
        assert ("xla_cpu_small_call" in text) == (platform == "cpu")


@dataclasses.dataclass(frozen=True)
class LeakyCell(jh.RecurrentNetwork):
    inputs: int

    def space(self, bound=1.0):
        return {"weights": jh.Real(-bound, bound, self.inputs), "leak": 0.5}

    def initial_state(self, params):
        return jnp.zeros(())

    def compute_step(self, weights, state, u):
        state = weights["leak"] * state + weights["weights"] @ u
        return state, state[None]


def test_a_custom_cell_matches_a_linear_filter_and_is_fused():
    cell = LeakyCell(2)
    params = jax.vmap(cell.init)(jax.random.split(jax.random.key(0), 32))
    u, batch = random_inputs(cell, 20), jax.vmap(cell.apply, (0, None))
    expected = scipy.signal.lfilter([1], [1, -0.5], np.asarray(params["weights"]) @ u.T)
    np.testing.assert_allclose(batch(params, u)[..., 0], expected, atol=1e-3)
    (decision,) = jh.explain_fusion(batch, params, u, platform="cpu")
    assert decision.form == "cpu kernel"


@pytest.mark.parametrize("create", [jh.Elman, jh.FeedForward, functools.partial(jh.StateSpace, 1)])
@pytest.mark.parametrize("as_gene", [False, True])
def test_a_custom_activation_matches_the_built_in_one(create, as_gene):
    def evaluate(activation):
        net = create(1, 4, 1, activation=("relu", activation) if as_gene else activation)
        params, u = net.init(jax.random.key(2)), random_inputs(net, 40)
        return jax.jit(jax.value_and_grad(lambda p: net.apply(p, u).sum(), allow_int=True))(params)

    actual, expected = evaluate(jh.Activation("mine", jax.nn.softplus)), evaluate("softplus")
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert a.dtype == jax.dtypes.float0 or np.allclose(a, b, rtol=1e-4, atol=1e-5)


def test_a_search_never_returns_a_gene_out_of_range():
    net, u = jh.Elman(1, 2, 1, ("linear", "tanh")), np.linspace(-1, 1, 9)
    space = net.space() | {"genes": jh.Choice(9, 2)}

    def loss(params):
        return jh.mse(net.apply(params, u), u)

    results = jh.trials(jax.random.key(0), loss, space, jh.annealing(), evaluations=2000, n=8)
    assert results.params["genes"].max() <= 1 and np.isfinite(results.loss).all()


def test_the_papers_network_has_48_or_54_weights_and_init_fits():
    for feedback, count in [("fixed", 48), ("trained", 54)]:
        params = jh.Elman(1, 6, 1, bias=False, feedback=feedback).init(jax.random.key(0))
        assert sum(leaf.size for leaf in params.values()) == count


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jh.Elman(1, 6, 1, activation="tahn"), "unknown activation 'tahn'"),
        (lambda: jh.Elman(1, 0, 1), "hidden must be at least 1"),
        (lambda: jh.Elman(1, 2, 1, feedback=1), "feedback must be"),
        (lambda: NETS[1].apply(random_params(NETS[1]), np.ones(5)), r"shape \(samples, 2\)"),
        (lambda: NETS[0].apply(random_params(NETS[1]), np.ones(5)), "this network needs shape"),
        (lambda: NETS[0].step(random_params(NETS[0]), {}, 1.0), "the state has shapes {}"),
        (
            lambda: NETS[1].apply(
                random_params(NETS[1]) | {"genes": np.full(3, 4)}, np.ones((5, 2))
            ),
            r"params\['genes'\] must be from 0 to 3",
        ),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
