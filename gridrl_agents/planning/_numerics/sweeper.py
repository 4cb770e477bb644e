"""Sweeping a few actions of each state in place, with the two short cuts that mixing.py describes."""

import numpy as np

from gridrl_agents.planning._numerics.budget import Budget
from gridrl_agents.planning._numerics.costs import sweep_work
from gridrl_agents.planning._numerics.kernels import LONG_ROW, Floats, Integers
from gridrl_agents.planning._numerics.rows import Rows
from gridrl_agents.planning.problem import Problem

CYCLE = 6  # sweeps that are mixed
READ_IN_PLACE = 3 * LONG_ROW  # outcomes; a row that is this long need not be copied next to the others


class Sweeper:
    """Sweeps chosen pairs of state and action, and counts the `work` in outcomes."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem, self.budget, self.work = problem, budget, 0.0
        # A sweep in place reads values that it has already changed, so a change that all states share is
        # counted more than once. If half of a state's successors come before it, that is twice.
        self.echoes = 2.0
        self.recent = np.empty((CYCLE + 1, problem.n_states))  # the values after each of the last sweeps

    def sweep(self, pairs: Integers, v: Floats, shared: float, count: int, enough: float = 0.0) -> None:
        """Improve `v` by up to `count` sweeps, and stop once no value changes by more than `enough`.

        `shared` is the mean change in the backup that gave `v`.
        """
        leak, actions = _leak(self.problem, pairs), len(pairs) / len(v)
        v += shared * (1 - leak) / leak
        (rows, leak), work = _laid_out(self.problem, pairs, leak), sweep_work(self.problem, actions)
        is_dear = actions * self.problem.dynamics.row_length > 15
        changes: list[float] = []
        kept, last_mean = 0, 0.0
        while len(changes) < count and self.budget.spend():
            largest, mean = rows.sweep(v)
            changes.append(largest)
            self.work += work
            if largest <= enough or largest > 1000 * changes[0]:
                return
            self._note_any_overshoot(changes, mean, last_mean)
            v += mean * (1 - leak) / leak / self.echoes
            last_mean = mean
            if _is_time_for_a_backup(changes, actions):
                return
            # Mixing pays if the sweeps are slow to settle, or if each of them is much work.
            if len(changes) > 2 and (kept or largest > changes[-3] / 2 or is_dear):
                self.recent[kept], kept = v, kept + 1
            if kept > CYCLE:
                v += _remaining(self.recent, leak)
                kept, last_mean = 0, 0.0

    def _note_any_overshoot(self, changes: list[float], mean: float, last_mean: float) -> None:
        """If a sweep took back most of the last correction of the shared error, correct less from now on."""
        is_reversed = last_mean and mean / last_mean < -0.7
        if is_reversed and (
            abs(mean) > changes[-1] / 10 or changes[-1] > max(changes[-3:-1], default=np.inf)
        ):
            self.echoes *= 1 - mean / last_mean


def _leak(problem: Problem, pairs: Integers) -> float:
    """The share of a value that one step loses, to the discount and to endings."""
    ending = float(problem.dynamics.ending[pairs].mean()) if problem.can_end else 0.0
    return 1 - problem.gamma + problem.gamma * ending


def _laid_out(problem: Problem, pairs: Integers, leak: float) -> tuple[Rows, float]:
    """The rows to sweep and their `leak`, which is greater in a copy if the pairs often stay put."""

    def copy(some: Integers) -> tuple[Rows, float]:
        rows = Rows.copied(problem, some)
        kept = float(rows.moves.onward[: rows.moves.offsets[-1]].sum()) / len(some)
        return rows, max(1 - kept, 1 - problem.gamma)

    if problem.n_states < len(pairs) == problem.reward.size:
        return Rows.of_all(problem), leak
    if problem.dynamics.row_length < READ_IN_PLACE or copy(pairs[:: 1 + len(pairs) // 32])[1] > 1.1 * leak:
        return copy(pairs)
    return Rows.in_place(problem, pairs), leak


def _is_time_for_a_backup(changes: list[float], actions: float) -> bool:
    """Whether the last cycle gained little. Several `actions` must gain more, as a backup would leave one."""
    pace = 8 if actions > 1.02 else 1.15
    return len(changes) % CYCLE == 0 and len(changes) > CYCLE and changes[-1] > changes[-1 - CYCLE] / pace


def _remaining(recent: Floats, leak: float) -> Floats:
    """How far the limit of these successive values lies from the last of them.

    Least squares finds the weights, adding up to 1, under which the steps between them most nearly cancel.
    The values under the same weights are the estimate of the limit.
    """
    steps = recent[1:] - recent[:-1]
    # A step includes the correction of the shared error, which would swamp the rest.
    shared = steps.sum(axis=1) * ((1 - leak) / steps.shape[1])
    steps -= shared[:, None]
    size = np.abs(steps[-1]).max() or 1.0
    steps /= size
    products = np.einsum("is,js->ij", steps, steps)  # `@` would wait for BLAS's threads
    weights = np.linalg.solve(products + 1e-14 * (1 + products.trace()) * np.eye(CYCLE), np.ones(CYCLE))
    undone = weights[:-1].cumsum() / weights.sum()  # the share of each later step that is taken back
    return np.einsum("i,is->s", -size * undone, steps[1:]) - undone @ shared[1:]
