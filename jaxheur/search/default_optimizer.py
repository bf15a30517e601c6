"""The optimizer that a search gets when it names none."""

from typing import Any

from jaxheur.checks import check_count
from jaxheur.search.annealing import annealing
from jaxheur.search.cma_es import cma_es
from jaxheur.search.differential_evolution import differential_evolution
from jaxheur.search.optimizer import Optimizer
from jaxheur.search.portfolio import Portfolio
from jaxheur.space import Layout

# Both thresholds were measured on instances 1 to 3 of BBOB.
_MIN_CMA_ES_EVALUATIONS = 100  # for each gene; with fewer, moves of single genes gain more
_COVARIANCE_EVALUATIONS = 100  # times the square of the gene count, for one run to converge


def select_optimizer(space: Any, evaluations: int) -> Optimizer:
    """A derivative-free optimizer that suits the space's genes and the budget.

    The rules may improve between releases. Name an optimizer to keep its results.
    """
    check_count("evaluations", evaluations)
    layout = Layout.of(space)
    gene_count = len(layout.low) + len(layout.options)
    if _count_genes(layout, "permutation") or has_mostly_unordered_genes(layout):
        return annealing()
    if evaluations < _MIN_CMA_ES_EVALUATIONS * gene_count:
        return annealing()
    if evaluations < 2 * _COVARIANCE_EVALUATIONS * gene_count * max(gene_count, 5):
        return cma_es()
    return Portfolio(cma_es(), differential_evolution())


def has_mostly_unordered_genes(layout: Layout) -> bool:
    """Whether real and integer genes are a minority."""
    integer_count = _count_genes(layout, "integer")
    return len(layout.low) + integer_count < len(layout.options) - integer_count


def _count_genes(layout: Layout, encoding: str) -> int:
    return sum(genes.stop - genes.start for genes in layout.find_genes(encoding))
