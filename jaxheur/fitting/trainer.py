"""Training candidates and scoring them, through the compiled kernels."""

import math
from collections.abc import Callable

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxheur.fitting import kernels
from jaxheur.fitting.budget import estimate_step_work
from jaxheur.fitting.candidate import StaticCandidate
from jaxheur.fitting.cross_validation import index_folds
from jaxheur.fitting.kernels import GENE_BOUND, NeuronPool
from jaxheur.fitting.projection import MAX_LINKS, Projection, ScaledRows
from jaxheur.fitting.settings import FitSettings
from jaxheur.models.cost import INSTRUCTIONS, estimate_dense_cost
from jaxheur.nets.activation_dispatch import Names

POOL_SIZE = 48  # candidates for each new neuron
EXACT_FVU = 1e-14  # an FVU that float32 cannot tell from zero
_NARROW_WIDTH = 10  # neurons in the smaller of the two compiled sizes


class Trainer:
    """Trains candidates on one set of rows. Work is counted in units of about a CPU second."""

    def __init__(
        self,
        inputs: np.ndarray,
        outputs: np.ndarray,
        folds: np.ndarray | None,
        names: Names,
        neurons: int,
        settings: FitSettings,
        is_stopped: Callable[[], bool] = lambda: False,
    ) -> None:
        """Take scaled rows, and each one's fold. Those outputs that are NaN are not trained on."""
        self.names, self.neurons, self.inputs = names, neurons, inputs
        self.outputs, self.settings = outputs.shape[1], settings
        self.is_stopped = is_stopped
        used = ~np.isnan(outputs.T)
        self.count = int(used.sum())
        # Padding to a few lengths lets tables of similar size share their compiled programs.
        padding = -len(inputs) % max(64, 2 ** (len(inputs).bit_length() - 3))
        arrays = np.vstack([inputs.T, np.ones(len(inputs))]), np.nan_to_num(outputs.T), 1.0 * used
        padded = ScaledRows._make(np.pad(array, [(0, 0), (0, padding)]) for array in arrays)
        self.rows = jax.device_put(padded)
        self.fold_rows = None
        if folds is not None:
            self.fold_rows = jax.device_put(index_folds(folds, used.any(axis=0)))

    def compute_cost(self, candidate: StaticCandidate) -> int:
        activations = [self.names[index] for index in candidate.activation_indices]
        dense = estimate_dense_cost(candidate.bias_column, activations, self.outputs).instructions
        extra = np.count_nonzero(candidate.links) - np.sum(
            candidate.genes[:, : candidate.bias_column] == 0
        )
        return round(dense + INSTRUCTIONS["weight"] * extra)

    def estimate_step_work(self, neurons: int) -> float:
        rows = self.rows.used.shape[1]
        return estimate_step_work(
            rows, self.inputs.shape[1], self._choose_width(neurons), self.outputs
        )

    def estimate_analysis_work(self, neurons: int) -> float:
        return 6e-4 + 5e-7 * len(self.inputs) * self.outputs + 2 * self.estimate_step_work(neurons)

    def train_candidate(
        self, candidate: StaticCandidate, target_score: float = math.inf, steps: int | None = None
    ) -> tuple[StaticCandidate, float]:
        """The trained candidate and the work. Its score is inf if it is far from `target_score`."""
        size, target_loss = len(candidate), self._compute_target_loss(candidate, target_score)
        projection, genes, columns = self._pack_candidate(candidate, size)
        steps = self.settings.child_steps if steps is None else steps
        genes, total, step_count = self._train_genes(projection, genes, target_loss, steps)
        work = 1e-3 + (step_count + 1) * self.estimate_step_work(size)
        if not total / self.count < max(target_score, 1.2 * target_loss):
            return candidate.replace(score=math.inf), work

        def unpack_genes(packed: ArrayLike) -> np.ndarray:
            dense = np.zeros_like(candidate.genes)
            np.add.at(dense, (np.arange(size)[:, None], columns), np.asarray(packed)[:size])
            return dense

        empty = np.full(POOL_SIZE, len(self.names)), np.zeros((POOL_SIZE, 0)), np.zeros(POOL_SIZE)
        analysis = self._analyse_network(projection, genes, 0.0, NeuronPool(*empty))
        error, left_out, leverage, design_effect, rounding = map(float, analysis.statistics)
        # Correlated errors count as fewer and noisier independent ones.
        noise, cost = design_effect * error / max(1 - leverage, 0.1), self.compute_cost(candidate)
        # The last term settles ties in favour of the cheaper network.
        penalty = self.settings.search_penalty * leverage + math.log(cost) / self.count
        score = (left_out + EXACT_FVU) * np.exp(min(design_effect * penalty, 100))
        support = unpack_genes(analysis.support)
        return candidate.replace(
            genes=unpack_genes(genes),
            noise=noise,
            weights=np.hstack([analysis.weights[:, :size], analysis.weights[:, -1:]]),
            saliency=analysis.saliency[:size] + support[:, candidate.bias_column + 1 :].sum(axis=0),
            evidence=support / (noise + EXACT_FVU),
            sample=analysis.sample[:size, : len(self.inputs)],
            loss=total / self.count,
            score=float(score)
            if rounding < self.settings.max_rounding_error and score < math.inf
            else math.inf,
            design_effect=design_effect,
            cost=cost,
        ), work + self.estimate_analysis_work(size)

    def predict_gains(
        self, candidate: StaticCandidate, pool: NeuronPool, damping: float
    ) -> np.ndarray:
        """How much each new neuron of a pool would lower the candidate's error."""
        projection, genes, _ = self._pack_candidate(candidate, len(candidate) + 1)
        return np.nan_to_num(
            self._analyse_network(projection, genes, damping, pool).predicted_gains
        )

    def _train_genes(
        self, projection: Projection, genes: np.ndarray, target_loss: float, max_steps: int
    ) -> tuple[np.ndarray, float, int]:
        """The genes, their sum of squares and the steps. Long trainings poll `is_stopped`."""
        interval = math.ceil(self.settings.poll_work / self.estimate_step_work(len(genes)))
        checkpoint, limit = kernels.create_checkpoint(genes), 0
        while True:
            limit = min(limit + interval, max_steps)
            limits = np.array([target_loss * self.count, min(1e-3, 0.2 / self.count), limit])
            result = kernels.train_genes(projection, genes, limits, checkpoint, self.settings)
            genes, total, checkpoint = jax.device_get(result)
            if checkpoint[0] < limit or limit == max_steps or self.is_stopped():
                return genes, float(total), int(checkpoint[0])

    def _compute_target_loss(self, child: StaticCandidate, target_score: float) -> float:
        """The loss at which a child would reach `target_score`, estimated from its parent."""
        if child.score == math.inf:
            return target_score
        removed_count = max(np.count_nonzero(child.evidence) - np.count_nonzero(child.genes), 0) + 2
        effective_count = self.count / child.design_effect
        allowance = math.exp(
            min((2 + self.settings.search_penalty) * removed_count / effective_count, 1)
        )
        return target_score * child.loss / child.score * allowance

    def _analyse_network(
        self, projection: Projection, genes: np.ndarray, damping: float, pool: NeuronPool
    ) -> kernels.NetworkAnalysis:
        padded_genes = np.zeros((POOL_SIZE, len(self.rows.inputs) + len(genes)))
        padded_genes[:, : pool.genes.shape[1]] = pool.genes
        pool = NeuronPool(
            pool.activation_indices.astype(np.int32), padded_genes, pool.targets.astype(np.int32)
        )
        return jax.device_get(
            kernels.analyse_network(projection, genes, damping, pool, self.fold_rows)
        )

    def _choose_width(self, neurons: int) -> int:
        return _NARROW_WIDTH if neurons <= _NARROW_WIDTH < 0.6 * self.neurons else self.neurons

    def _pack_candidate(
        self, candidate: StaticCandidate, capacity: int
    ) -> tuple[Projection, np.ndarray, np.ndarray]:
        """The kernels' form of a candidate, and the column that each of its genes came from."""
        size, width, first = len(candidate), self._choose_width(capacity), candidate.bias_column + 1
        # Slots that no link takes point at the first input, and hold zero.
        columns = np.zeros((size, first + MAX_LINKS), int)
        columns[:, :first] = np.arange(first)
        readers, read = np.nonzero(candidate.links)
        slots = np.arange(len(readers)) - np.searchsorted(readers, readers)
        columns[readers, first + slots] = first + read
        activation_indices = np.full(width, len(self.names), np.int32)
        sources = np.zeros((width, MAX_LINKS), np.int32)
        activation_indices[:size], sources[readers, slots] = candidate.activation_indices, read
        genes = np.zeros((width, first + MAX_LINKS))
        genes[:size, :first] = candidate.genes[:, :first]
        genes[readers, first + slots] = candidate.links[readers, read]
        free = 1.0 * (genes != 0)
        free[:size, candidate.bias_column] = 1
        penalties = (
            candidate.noise * np.array(candidate.penalty_strengths) + EXACT_FVU / 100 * self.count
        )
        projection = Projection(self.rows, activation_indices, sources, free, penalties, self.names)
        return projection, np.clip(genes, -GENE_BOUND, GENE_BOUND), columns
