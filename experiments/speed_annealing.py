"""The contestants of the annealing benchmark: the same network, data and number of evaluations.

Each `*_search` returns a function of no arguments that runs all chains, and gives their losses.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jaxheur as jh

Contestant = Callable[[], Any]
Options = dict[str, Any] | None  # for the compiler

WIDE = {"xla_cpu_prefer_vector_width": 512}
START_TEMPERATURE = 3e-3  # the peers use the first paper's schedule
BLOCK = 50  # the plain form draws this many moves' random numbers at once


class Job(NamedTuple):
    """A loss of a flat vector of genes, each from `low` to 1, and how long to search."""

    loss: Callable[[Array], Array]
    low: np.ndarray
    chains: int
    evaluations: int  # for each chain: a multiple of BLOCK


class Work(NamedTuple):
    hidden: int
    samples: int
    chains: int
    evaluations: int  # for each chain: a multiple of BLOCK
    backend: Any = "auto"

    @property
    def data(self) -> tuple[Array, Array]:
        return jh.benchmarks.pendulum(jax.random.key(0), self.samples)

    @property
    def job(self) -> Job:
        return Job(plain_loss(self), self.low, self.chains, self.evaluations)

    @property
    def low(self) -> np.ndarray:
        """The lower bounds of the flat weights: the forward ones, then the feedback."""
        return np.repeat(np.float32([-1, 0]), [self.hidden * (self.hidden + 2), self.hidden])


def jaxheur_problem(work: Work | Job) -> tuple[Callable[[Any], Array], Any]:
    """A job's own loss, or the built-in network."""
    if isinstance(work, Job):
        return work.loss, jh.Real(work.low, 1)
    u, y = work.data
    net = jh.Elman(inputs=1, hidden=work.hidden, outputs=1, activation="tanh", bias=False)
    apply = jh.fuse_function(net.apply, backend=work.backend)
    return lambda params: jh.rms(apply(params, u), y), net.space()


def vmap_search(work: Work | Job, options: Options = None, optimizer: Any = None) -> Contestant:
    problem = *jaxheur_problem(work), optimizer or jh.annealing()

    def chain(key: Array) -> Array:
        return jh.minimize(key, *problem, evaluations=work.evaluations).loss

    return over_chains(chain, work, options)


def trials_search(work: Work | Job) -> Contestant:
    problem = jax.random.key(1), *jaxheur_problem(work), jh.annealing()
    return lambda: jh.trials(*problem, evaluations=work.evaluations, n=work.chains).loss


def over_chains(
    chain: Callable[[Array], Array], work: Work | Job, options: Options = None
) -> Contestant:
    run = jax.jit(jax.vmap(chain), compiler_options=options)
    keys = jax.random.split(jax.random.key(1), work.chains)
    return lambda: run(keys)


def unroll_scans(job: Job, unroll: int) -> Job:
    """The job as it would be with `unroll=` on its loss's outermost scans."""
    jaxpr = jax.make_jaxpr(job.loss)(job.low)
    equations = [
        x.replace(params=x.params | {"unroll": unroll}) if x.primitive.name == "scan" else x
        for x in jaxpr.eqns
    ]
    jaxpr = jaxpr.replace(eqns=equations)
    return job._replace(loss=lambda genes: jax.core.eval_jaxpr(jaxpr, jaxpr.consts, genes)[0])


def unpack(weights: Any, hidden: int) -> tuple[Any, Any, Any]:
    """The context matrix with its feedback folded in, the input weights and the output weights."""
    rows = weights.reshape(hidden + 3, hidden)
    return rows[:hidden] * rows[-1], rows[hidden], rows[hidden + 1]


def plain_loss(work: Work) -> Callable[[Array], Array]:
    u, y = (column[:, 0] for column in work.data)

    def loss(weights: Array) -> Array:
        context, into, out = unpack(weights, work.hidden)

        def one_sample(x: Array, u: Array) -> tuple[Array, Array]:
            x = jnp.tanh(context @ x + into * u)
            return x, out @ x

        return jnp.sqrt(jnp.mean((lax.scan(one_sample, jnp.zeros(work.hidden), u)[1] - y) ** 2))

    return loss


def plain_search(work: Job, options: Options = None) -> Contestant:
    """`jit(vmap(scan))` as a careful user would write it."""
    loss, low = work.loss, work.low

    def move(state: tuple[Array, ...], draw: tuple[Array, ...]) -> tuple[tuple[Array, ...], None]:
        (weights, current, best_weights, best), (index, change, allowance) = state, draw
        proposal = jnp.clip(weights + change * (jnp.arange(len(low)) == index), low, 1)
        value = loss(proposal)
        accept = value <= current + allowance
        best_weights, best = jnp.where(value < best, proposal, best_weights), jnp.fmin(value, best)
        weights, current = jnp.where(accept, proposal, weights), jnp.where(accept, value, current)
        return (weights, current, best_weights, best), None

    def block(state: tuple[Array, ...], row: tuple[Array, Array]) -> tuple[tuple[Array, ...], None]:
        key, temperature = row
        pick, change, chance = jax.random.uniform(key, (3, BLOCK))
        draws = (pick * len(low)).astype(int), 2 * change - 1, -temperature * jnp.log(chance)
        return lax.scan(move, state, draws)[0], None

    def chain(key: Array) -> Array:
        blocks = work.evaluations // BLOCK
        keys = jax.random.split(key, blocks + 1)
        weights = jax.random.uniform(keys[0], low.shape, minval=low)
        temperatures = START_TEMPERATURE * 0.9 ** (15 * jnp.arange(blocks) // blocks)
        state = (weights, jnp.float32(jnp.inf)) * 2
        return lax.scan(block, state, (keys[1:], temperatures))[0][3]

    return over_chains(chain, work, options)


def evosax_search(work: Job) -> Contestant:
    """evosax's annealing on the plain loss. It moves every weight at once, and has no bounds."""
    import optax
    from evosax.algorithms import SimulatedAnnealing

    loss, low = work.loss, work.low
    steps = optax.exponential_decay(0.3 / len(low) ** 0.5, work.evaluations, 0.1)
    annealer = SimulatedAnnealing(1, jnp.zeros(len(low)), std_schedule=steps)
    settings = annealer.default_params.replace(
        temperature_init=START_TEMPERATURE,
        temperature_limit=0.0,
        temperature_decay=0.9 ** (15 / work.evaluations),
        boltzmann_constant=1.0,
    )

    def move(state: Any, keys: Array) -> tuple[Any, None]:
        points, state = annealer.ask(keys[0], state, settings)
        return annealer.tell(keys[1], points, loss(points[0])[None], state, settings)[0], None

    def chain(key: Array) -> Array:
        keys = jax.random.split(key, (work.evaluations + 1, 2))
        weights = jax.random.uniform(keys[0, 0], low.shape, minval=low)
        return lax.scan(move, annealer.init(keys[0, 1], weights, settings), keys[1:])[
            0
        ].best_fitness

    return over_chains(chain, work)


def plain_evolution(work: Job, population: int) -> Contestant:
    """Differential evolution, rand/1/bin, as a careful user would write it."""
    evaluate, shape = jax.vmap(work.loss), (population, len(work.low))

    def generation(state: tuple[Array, Array], keys: Array) -> tuple[tuple[Array, Array], None]:
        members, losses = state
        base, first, second = members[jax.random.randint(keys[0], (3, population), 0, population)]
        mutants = jnp.clip(base + 0.6 * (first - second), work.low, 1)
        children = jnp.where(jax.random.bernoulli(keys[1], 0.8, shape), mutants, members)
        child_losses = evaluate(children)
        members = jnp.where((child_losses < losses)[:, None], children, members)
        return (members, jnp.fmin(child_losses, losses)), None

    def chain(key: Array) -> Array:
        keys = jax.random.split(key, (work.evaluations // population, 2))
        state = jax.random.uniform(key, shape, minval=work.low), jnp.full(population, jnp.inf)
        return lax.scan(generation, state, keys)[0][1].min()

    return over_chains(chain, work)


def numpy_search(work: Work) -> Contestant:
    """A Python loop over NumPy, one chain after another."""
    (u, y), low = (np.asarray(column)[:, 0] for column in work.data), work.low

    def loss(weights: np.ndarray) -> float:
        context, into, out = unpack(weights, work.hidden)
        x, total = np.zeros(work.hidden), 0.0
        for sample, target in zip(u, y, strict=True):
            x = np.tanh(context @ x + into * sample)
            total += (out @ x - target) ** 2
        return (total / len(u)) ** 0.5

    def chain(random: np.random.Generator) -> float:
        weights, current, best = random.uniform(low, 1), np.inf, np.inf
        for move in range(work.evaluations):
            proposal, index = weights.copy(), random.integers(len(low))
            proposal[index] = np.clip(proposal[index] + random.uniform(-1, 1), low[index], 1)
            temperature = START_TEMPERATURE * 0.9 ** (15 * move // work.evaluations)
            if (value := loss(proposal)) <= current + random.exponential(temperature):
                weights, current, best = proposal, value, min(best, value)
        return best

    return lambda: np.array([chain(np.random.default_rng(seed)) for seed in range(work.chains)])
