"""Every optimizer against one contract. A new optimizer is one more line in OPTIMIZERS."""

import inspect
import re

import jax
import jax.numpy as jnp
import pytest

import jaxheur as jh
from jaxheur import contract

# By name: the optimizer, and whether it must solve problems with no derivatives.
OPTIMIZERS = {
    "annealing": (jh.annealing, True),
    "ant_colony": (jh.ant_colony, True),
    "cma_es": (jh.cma_es, True),
    "differential_evolution": (jh.differential_evolution, True),
    "evosax": (jh.evosax, True),
    "genetic": (jh.genetic, True),
    "parallel_tempering": (jh.parallel_tempering, True),
    "tabu": (jh.tabu, True),
    "gradient": (jh.gradient, False),
    "levenberg_marquardt": (jh.levenberg_marquardt, False),
    "memetic": (jh.memetic, False),
    "chain": (lambda: jh.chain(jh.paper_annealing(), jh.levenberg_marquardt()), False),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_keeps_the_contract(name):
    make, derivative_free = OPTIMIZERS[name]
    contract.check(make(), derivative_free)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_lowers_for_accelerators_with_no_host_callback(name):
    loss = jh.LeastSquares(lambda params: params[0] - params[1].astype(float))
    space, optimizer = (jh.Real(-1, 1, 2), jh.Choice(3, 2)), OPTIMIZERS[name][0]()

    def trial(key):
        return jh.minimize(key, loss, space, optimizer, evaluations=1000).loss

    keys = jax.random.split(jax.random.key(0), 2)
    exported = jax.export.export(jax.jit(jax.vmap(trial)), platforms=("cuda", "tpu"))(keys)
    assert exported.out_avals[0].shape == (2,)
    assert not re.search(r"custom_call @\w*callback", exported.mlir_module())


def test_the_list_holds_every_optimizer():
    functions = {name: getattr(jh, name) for name in dir(jh)}
    makers = {
        name
        for name, function in functions.items()
        if inspect.isfunction(function)
        and function.__annotations__.get("return") in (jh.Optimizer, jh.PopulationOptimizer)
    }
    # The papers' settings are those of listed optimizers, and memetic search is a `refine`.
    makers.remove("select_optimizer")  # It returns listed optimizers.
    assert makers - set(OPTIMIZERS) == {"paper_annealing", "paper_genetic", "refine"}


@jh.frozen
class Flawed(jh.Optimizer):
    """Random search, with faults to switch on. As leaves, they all share one program."""

    reach: float = 1.0
    flattery: float = 1.0
    billed: int = 1000

    def steps(self, problem):
        return problem.budget // 1000 - 1

    def init(self, key, problem):
        return self.step(key, None, problem)

    def step(self, key, state, problem):
        points = problem.sample(key, 1000)
        points = points._replace(reals=self.reach * points.reals)
        losses = problem.losses(key, points)
        best = jnp.argmin(losses)
        return None, jh.Report(jh.take(points, best), self.flattery * losses[best], self.billed)


@pytest.mark.parametrize(
    ("optimizer", "case", "complaint"),
    [
        (Flawed(reach=1.001), "bowl", "outside the bounds"),
        (Flawed(flattery=0.9), "bowl", "not the loss of the reported parameters"),
        (Flawed(billed=1001), "bowl", "budget was exceeded"),
        (Flawed(), "bowl", "fell only to"),
        (Flawed(), "mixed genes", "of 16 seeds"),
    ],
)
def test_the_contract_catches(optimizer, case, complaint):
    with pytest.raises(AssertionError, match=complaint):
        contract.check_search(optimizer, case)


@jh.frozen
class RealOnly(Flawed):
    def steps(self, problem):
        if problem.choices:
            raise ValueError("RealOnly cannot search a Choice")
        return super().steps(problem)


def test_the_contract_runs_without_discrete_genes(monkeypatch):
    monkeypatch.setattr(contract, "check_budget", lambda _: None)  # Its space is one real anyway.
    monkeypatch.setattr(
        contract, "CASES", {x: contract.CASES[x] for x in ("flat loss", "mixed genes")}
    )
    contract.check(RealOnly(), discrete=False)
    with pytest.raises(ValueError, match="cannot search a Choice"):
        contract.check(RealOnly())


def test_the_contract_counts_evaluations_itself():
    with pytest.raises(AssertionError, match="1000 evaluations were made, of 1"):
        contract.check_budget(Flawed(billed=1))
