"""Ask and tell, for a loss that JAX cannot trace.

The optimizer's own pure step is replayed. Its loss looks up what has been told so far, and the
first batch that it does not find is the next one to ask about. So every derivative-free optimizer
works, and gives the result that `minimize` would.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxheur.search.constraints import check_constraint_dtype, decode_run, encode_loss
from jaxheur.search.integer_loss import round_up_integers
from jaxheur.search.keys import loss_key
from jaxheur.search.loop import Run, Search
from jaxheur.search.optimizer import Optimizer
from jaxheur.search.result import Result, Stop
from jaxheur.search.traced import trace
from jaxheur.space import Layout, Point

_NO_DERIVATIVES = "ask and tell gives no derivatives: use an optimizer such as jh.annealing()"


class _Ledger:
    """The losses told in the current step, and the points that wait for theirs."""

    def __init__(self) -> None:
        self.told: dict[bytes, np.ndarray] = {}
        self.waiting: dict[bytes, np.ndarray] = {}

    def look_up(self, records: np.ndarray, blank: np.ndarray) -> np.ndarray:
        rows = np.array(records).reshape(-1, records.shape[-1])
        # After one unknown batch, the rest of the step runs on made-up losses, and means nothing.
        if not self.waiting:
            self.waiting = {row.tobytes(): row for row in rows if row.tobytes() not in self.told}
        losses = [self.told.get(row.tobytes(), np.ravel(blank)) for row in rows]
        return np.reshape(losses, (*records.shape[:-1], -1))


class AskTell:
    """A search whose losses come from outside. The arguments are those of `minimize`.

    while not search.done:
        search.tell([simulate(params) for params in search.ask()])
    """

    def __init__(
        self,
        key: Array,
        space: Any,
        optimizer: Optimizer | None = None,
        *,
        evaluations: int,
        start: Any = None,
        target: Any = None,
        patience: Any = None,
        history: int = 100,
    ) -> None:
        if isinstance(optimizer, Optimizer) and optimizer.needs_residuals:
            raise ValueError(_NO_DERIVATIVES)
        self._key, self._layout, self._ledger = key, Layout.of(space), _Ledger()
        self._dtype = np.dtype(self._layout.low.dtype)
        stopping = {"target": target, "patience": patience, "history": history}
        search = Search.of(
            lambda *_: jnp.zeros(()),
            space,
            optimizer,
            evaluations=evaluations,
            start=start,
            noisy=True,
            keys_only=True,
            **stopping,
        )
        # The loss reads the point itself, since encoding its parameters could round a log gene.
        example = loss_key(jax.random.key(0)), Point(self._layout.low, self._layout.options)
        loss = trace(_looked_up_loss(self._ledger, self._layout), *example, self._layout, ())
        problem = dataclasses.replace(search.problem, functions={"loss": loss})
        self._search = search = dataclasses.replace(search, problem=problem)
        # Compiled for this search alone, so that the programs are freed with it.
        self._begin = jax.jit(lambda key: search.begin(key))
        self._advance = jax.jit(lambda key, run, done: search.advance(key, run, done, done + 1))
        jax.eval_shape(self._advance, key, jax.eval_shape(self._begin, key), 0)  # Fails early.
        self._before: Run | None = None  # the run at the start of the current step
        self._steps, self._count = 0, 0
        # Those of the lowest code so far, if constraints are told.
        self._best_code, self._best_constraints = np.inf, None
        self._replay()

    @property
    def done(self) -> bool:
        return not self._ledger.waiting

    def ask(self) -> list[Any]:
        """The parameters to evaluate next, as NumPy arrays. They stay the same until `tell`."""
        choices = len(self._layout.options)
        genes: list[Any] = [row[2:].copy() for row in self._ledger.waiting.values()]
        points = [Point(g[choices:].view(self._dtype), g[:choices].view(np.int32)) for g in genes]
        return [self._layout.decode(point) for point in points]

    def tell(self, losses: ArrayLike, constraints: ArrayLike | None = None) -> None:
        """Give a loss for each of `ask`'s parameters, in order. NaN marks one that failed.

        `constraints` has a row for each, which is feasible where all its entries are at most 0.
        """
        waiting, losses = (
            self._ledger.waiting,
            np.asarray(round_up_integers(losses, self._dtype, np)),
        )
        if self.done:
            raise ValueError("the search is done, and expects no more losses")
        if losses.size != len(waiting):
            raise ValueError(f"expected {len(waiting)} losses, in order, but got {losses.size}")
        if self._count and (constraints is None) != (self._best_constraints is None):
            raise ValueError("constraints must be given in every call of tell, or in none")
        if constraints is not None:
            losses = self._encode_losses(losses.ravel(), np.asarray(constraints))
        words = losses.reshape(-1, 1).copy().view(np.uint32)
        self._ledger.told.update(zip(waiting, words, strict=True))
        self._count += len(waiting)
        self._replay()

    def result(self) -> Result:
        """The best of all that has been told. Before the end, its reason is "interrupted"."""
        with jax.enable_x64(self._dtype == np.float64):
            run = jax.device_get(self._latest._replace(state=None))
            if not self.done:
                run = run._replace(tally=run.tally._replace(stop=np.int32(Stop.INTERRUPTED)))
            if self._best_constraints is not None:
                run = decode_run(run, self._best_constraints, np)
            result = jax.device_get(self._search.result(run))
        if self.done:
            return result
        told = np.int32(self._count)
        spent = np.minimum(result.history_evaluations, told)
        return dataclasses.replace(result, evaluations=told, history_evaluations=spent)

    def _encode_losses(self, losses: np.ndarray, constraints: np.ndarray) -> np.ndarray:
        check_constraint_dtype(constraints.dtype)
        if constraints.shape[:1] != losses.shape:
            raise ValueError(
                f"constraints must have a row for each of the {len(losses)} losses, "
                f"not shape {constraints.shape}"
            )
        with np.errstate(over="ignore", invalid="ignore"):
            rows = constraints.astype(self._dtype).reshape(len(losses), -1)
            codes = encode_loss(losses, rows, np)
        best = np.argmin(codes)
        if self._best_constraints is None or codes[best] < self._best_code:
            self._best_code, self._best_constraints = codes[best], rows[best]
        return codes

    def _replay(self) -> None:
        """Take steps until one meets a point with no loss yet, or the search ends."""
        while True:
            self._ledger.waiting = {}
            with jax.enable_x64(self._dtype == np.float64):
                if self._before is None:
                    run = self._begin(self._key)
                else:
                    run = self._advance(self._key, self._before, self._steps)
            self._latest = jax.block_until_ready(run)
            if self._ledger.waiting:
                return
            self._ledger.told.clear()
            self._steps += self._before is not None
            self._before = run
            if self._steps == self._search.steps or not run.tally.running:
                return


def _looked_up_loss(ledger: _Ledger, layout: Layout) -> Any:
    """Numbers cross as 32-bit words, which a callback passes unchanged whatever JAX's settings."""
    dtype = layout.low.dtype
    blank = np.array([np.inf], dtype).view(np.uint32)

    @jax.custom_jvp
    def look_up(key_words: Array, point: Point) -> Array:
        # With its key, so that a point which comes up twice is asked about twice.
        parts = [key_words, point.choices, point.reals]
        record = jnp.concatenate([jax.lax.bitcast_convert_type(x, "uint32").ravel() for x in parts])
        shape = jax.ShapeDtypeStruct(blank.shape, blank.dtype)
        words = jax.pure_callback(ledger.look_up, shape, record, blank, vmap_method="expand_dims")
        return jax.lax.bitcast_convert_type(words, dtype).reshape(())

    @look_up.defjvp
    def refuse(primals: Any, tangents: Any) -> Any:
        raise ValueError(_NO_DERIVATIVES)

    return lambda key, point, *_: look_up(jax.random.key_data(key), point)
