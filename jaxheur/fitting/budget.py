"""How much work a fit gets, and how many rows and neurons that pays for."""

from dataclasses import dataclass

from jaxheur.fitting.projection import MAX_LINKS
from jaxheur.fitting.split import Split

MAX_NEURONS = 128
MAX_WEIGHTS = 2048  # in the hidden layer; a step's time grows with their cube


def estimate_step_work(rows: int, inputs: int, neurons: int, outputs: int) -> float:
    """The work of one training step, from a fit to measured times."""
    genes = neurons * (inputs + 1 + MAX_LINKS)
    per_row = 3e-9 * (genes + 3 * neurons) + 6e-11 * (genes + neurons) ** 2
    return 7e-5 + outputs * rows * per_row + 3e-11 * genes**3


@dataclass(frozen=True)
class Budget:
    work: float
    neurons: int  # the most that a network may have
    rows: int  # that the search sees
    final_rows: int  # that the chosen model is trained on

    @staticmethod
    def create(split: Split, neurons: int | None, effort: float) -> Budget:
        settings, (min_rows, max_rows) = split.settings, split.settings.search_row_range
        count, inputs, outputs = len(split.x), sum(split.varying), len(split.outputs)

        def is_affordable(rows: int, neurons: int) -> bool:
            max_work = settings.base_work * settings.max_work_growth * max(effort, 1)
            return (
                estimate_step_work(rows, inputs, neurons, outputs) * settings.min_steps < max_work
            )

        rows = min(count, max_rows)
        if neurons is None:
            # Each weight needs a few rows, and each size a fair number of steps.
            supported = (
                count * outputs / (settings.values_per_weight * (inputs + outputs + 1 + MAX_LINKS))
            )
            sizes = [n for n in settings.neuron_limits if n <= supported and is_affordable(rows, n)]
            neurons = max(sizes, default=settings.neuron_limits[0])
        weights = neurons * (inputs + 1)
        if weights > MAX_WEIGHTS:
            raise ValueError(
                f"{neurons} neurons with {inputs} inputs have {weights:,} weights, "
                f"and the limit is {MAX_WEIGHTS:,}"
            )
        while rows > max(min_rows, 10 * weights) and not is_affordable(rows, neurons):
            rows //= 2
        step = estimate_step_work(rows, inputs, neurons, outputs)
        # Expensive steps get more work, to afford enough of them. Small tables need less.
        growth = max(step / settings.small_step_work, 1) ** settings.work_exponent
        growth = min(growth, settings.max_work_growth) * min(count / settings.small_table_rows, 1)
        cells = settings.final_cells // (max(weights + MAX_LINKS * neurons, 64) * outputs)
        return Budget(
            settings.base_work * effort * growth, int(neurons), rows, max(rows, min(count, cells))
        )
