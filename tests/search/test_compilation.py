import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxheur as jh
from jaxheur.search import compilation
from jaxheur.search.loop import Search

KEY, BOX = jax.random.key(0), jh.Real(-4, 4, (2,))
START = np.float32([1, 1])
SETTINGS = {}


def compute_distance(x, centre):
    return jnp.sum((x - centre) ** 2)


def evaluate_start(loss, **options):
    """The loss that `minimize` reports for START, from the smallest search that there is."""
    optimizer = jh.annealing(1.0)
    return jh.minimize(KEY, loss, BOX, optimizer, evaluations=1, start=START, **options).loss


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["plain", "jit"])
def test_minimize_reads_a_mutated_numpy_array(wrap, dtype):
    centre = np.zeros(2, dtype)

    def loss(x):
        return jax.nn.relu(wrap(lambda x: compute_distance(x, centre))(x))

    assert evaluate_start(loss) == 2
    centre[:] = -2
    assert evaluate_start(loss) == 18


def test_minimize_calls_the_current_callback():
    def loss(x):
        offset = SETTINGS["offset"]
        return jax.pure_callback(lambda x: x[0] + offset, x[0], x, vmap_method="sequential")

    for SETTINGS["offset"] in (1, 2):
        assert evaluate_start(loss) == 1 + SETTINGS["offset"]


@pytest.mark.parametrize("batched", [False, True])
def test_minimize_uses_the_current_derivative_rule(batched):
    slope = np.ones(2)

    @jax.custom_jvp
    def loss(x):
        return jnp.sum(x)

    loss.defjvp(lambda primals, tangents: (loss(*primals), jnp.sum(slope * tangents[0])))

    def solve(key):
        optimizer = jh.gradient(optax.sgd(0.5))
        return jh.minimize(key, loss, BOX, optimizer, evaluations=2, start=START).params

    def take_step():
        return (jax.vmap(solve)(KEY[None])[0] if batched else solve(KEY)).tolist()

    assert take_step() == [0.5, 0.5]
    slope[:] = 3
    assert take_step() == [-0.5, -0.5]


@pytest.mark.parametrize("entry", ["minimize", "trials"])
def test_custom_optimizer_code_reads_the_current_global(entry, compilations):
    optimizer = jh.gradient(optax.sgd(lambda count: SETTINGS["rate"][0]))

    def take_step(rate):
        SETTINGS["rate"] = jnp.asarray(np.float32([rate]))
        options = {"evaluations": 2, "start": START} | ({"n": 1} if entry == "trials" else {})
        return np.ravel(getattr(jh, entry)(KEY, jnp.sum, BOX, optimizer, **options).params)

    assert take_step(0.5).tolist() == [0.5, 0.5]
    with compilations() as compiled:
        assert take_step(2.0).tolist() == [-1, -1]
    assert not compiled


def test_library_code_needs_no_second_trace_of_the_search():
    network = jh.Elman(1, 2, 1)

    def compute_key(inputs, through_time=True, rate=0.1):
        def loss(params):
            outputs = network.apply(params, inputs, through_time=through_time)
            return jh.rms(jax.vmap(jax.nn.relu)(outputs), inputs)

        optimizer = jh.chain(jh.genetic(), jh.gradient(optax.adam(rate)))
        search = Search.of(loss, network.space(), optimizer, evaluations=999)
        return compilation._compute_structure_key(search)

    key = compute_key(np.ones(9))
    assert key is not None and key == compute_key(np.zeros(9))
    assert key != compute_key(np.ones(9), rate=0.2)
    assert key != compute_key(np.ones(9), through_time=False)  # Only the derivative differs.


def test_cache_frees_evicted_programs_and_keeps_no_data(monkeypatch):
    def count_executables():
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    def solve(offset):
        centre = np.zeros(2)
        assert float(evaluate_start(lambda x: compute_distance(x, centre) + offset)) == 2 + offset
        return weakref.ref(centre)

    monkeypatch.setattr(compilation, "CAPACITY", 1)
    monkeypatch.setattr(compilation, "_programs", type(compilation._programs)())
    solve(0.25)
    executable_count = count_executables()
    references = [solve(offset) for offset in (0.5, 0.75)]
    assert count_executables() <= executable_count
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd])
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["plain", "jit"])
def test_minimize_refuses_differentiation(derivative, wrap):
    def solve(centre):
        return evaluate_start(lambda x: compute_distance(x, centre))

    with pytest.raises(ValueError, match="minimize has no derivative"):
        derivative(wrap(solve))(0.0)
    assert derivative(wrap(lambda c: c * solve(jax.lax.stop_gradient(c))))(0.0) == 2
