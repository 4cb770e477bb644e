"""The Bellman equations of a component too large for banded elimination. Importing this loads scipy."""

import threading
from concurrent.futures import Future
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from gridrl_agents.planning._numerics.chain_kernels import Graph
from gridrl_agents.planning._numerics.kernels import ROUNDING, Floats


def component_system(graph: Graph, component: int, gamma: float, leak: Floats) -> LinearSystem:
    """x = b + gamma P x within one component, where row i of gamma P falls short of 1 by leak[i].

    Moves that lead out of the component are already counted in b and `leak`.
    """
    size, first = len(leak), int(graph.bounds[component])
    own = slice(graph.offsets[first], graph.offsets[first + size])
    rows = np.repeat(np.arange(size), np.diff(graph.offsets[first : first + size + 1]))
    columns, weights = graph.successor[own].astype(np.intp) - first, gamma * graph.prob[own]
    inside = (columns >= 0) & (columns != rows)
    moves = sparse.csr_array((weights[inside], (rows[inside], columns[inside])), shape=(size, size))
    # With no discount, a margin keeps rounding from making the matrix singular, or a cost into a gain.
    diagonal = (leak + moves.sum(axis=1)) * (1 + ROUNDING / 2 * (gamma == 1))
    return LinearSystem((sparse.diags_array(diagonal) - moves).tocsr(), strict=gamma < 1)


class LinearSystem:
    """matrix @ x = b, by factors or by iterating, whichever suits the matrix.

    If `strict`, it tries for a residual small enough to prove that values have converged.
    """

    def __init__(self, matrix: sparse.csr_array, *, strict: bool = False) -> None:
        self.matrix, self.strict = matrix, strict

    def solve(self, b: Floats, guess: Floats | None = None) -> Floats:
        """x, to within rounding."""
        x = np.zeros(len(b)) if guess is None else np.where(np.isfinite(guess), guess, 0.0)
        for attempt in range(6):
            residual = b - self.matrix @ x
            error = np.abs(residual).max()
            allowed = ROUNDING / 2 if self.strict and attempt < 4 else 4 * ROUNDING
            if error <= allowed * np.abs(x).max() and error <= 1e-6 * np.abs(b).max():
                return x
            if not self._tangled:
                break
            with np.errstate(all="ignore"):
                step, status = linalg.bicgstab(self.matrix, residual / error, rtol=1e-8, maxiter=500)
            if status > 0 or not np.isfinite(step).all():
                break
            x += error * step
        return self._factors.solve(b)

    @cached_property
    def _tangled(self) -> bool:
        """Whether a search fans out far faster than on a map. Factors then fill in; iterating is quick."""
        order, parent = csgraph.breadth_first_order(self.matrix, 0, directed=False)
        place = np.empty(len(parent), np.intp)
        place[order] = np.arange(len(order))
        return bool((place[order[1:]] - place[parent[order[1:]]]).max(initial=0) > 5 * np.sqrt(len(order)))

    @cached_property
    def _factors(self) -> linalg.SuperLU:
        """Made in a thread, since only one that waits can answer Ctrl-C."""
        result: Future[linalg.SuperLU] = Future()

        # On a map, minimum degree halves the factors. It is slow if many states lead to one.
        matrix = self.matrix.tocsc()
        crowded = max(np.diff(matrix.indptr).max(), np.diff(self.matrix.indptr).max()) > 30
        on_a_map = {
            "permc_spec": "MMD_AT_PLUS_A",
            "relax": 1,
            "panel_size": 1,
            "options": {"SymmetricMode": True},
        }

        def factorise() -> None:
            try:
                result.set_result(linalg.splu(matrix, diag_pivot_thresh=0.0, **({} if crowded else on_a_map)))
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=factorise, daemon=True).start()
        return result.result()
