"""Solving a model whose values do not spread out from a goal, such as a queue, a shop or a random MDP.

This is truncated policy iteration, with two short cuts to where the sweeps are heading:

- The error that all states share would shrink only by gamma in a sweep, so it is estimated and removed.
- The last few sweeps are mixed so that their changes nearly cancel (reduced rank extrapolation).
"""

import numpy as np

from gridrl_agents.core.policies import best_values
from gridrl_agents.planning._numerics.budget import Budget
from gridrl_agents.planning._numerics.dynamics import Dynamics
from gridrl_agents.planning._numerics.kernels import Backup, Floats, Integers, Tiered
from gridrl_agents.planning.problem import Problem

FULL_SWEEPS = 3  # sweeps of all the actions at the start, while the best ones are still changing much
MARGIN = 0.7  # an action seldom catches up if it is behind by this share of the range of a backup's changes
MOST_NEAR = 1.5  # actions within that margin are swept together if a state has at most so many on average
MOST_GAMMA = 0.9999  # nearer 1, sweeps seldom finish the job on a large map or a model with endings
CYCLE = 6  # sweeps that are mixed
PATIENCE = 6  # backups in which the error must halve
MOST_SWEEPS, MOST_SMALL_SWEEPS = 2000, 150  # then exact evaluation takes over; on a small model it is cheap


def may_mix(problem: Problem) -> bool:
    """Whether to try `extrapolate` first. Where values spread out from a goal, window.py is far quicker."""
    if problem.epsilon or not problem.has_chance:
        return False
    if not (problem.can_end or problem.is_large_map):
        return True
    if not problem.is_large or problem.gamma > MOST_GAMMA:
        return False
    sample = problem.reward[np.linspace(0, problem.n_states - 1, 100, dtype=np.intp)].max(axis=1)
    (low, high), ending = np.sort(sample)[[5, -6]], problem.dynamics.ending
    has_few_kinds_of_cell = len(set(sample.tolist())) < 50
    has_a_prize = problem.best_step > high + 2 * (high - low)  # one place pays far better than the rest
    has_few_exits = problem.can_end and np.count_nonzero((ending > 0) & (ending < 1)) <= 50
    return not (has_few_kinds_of_cell or has_a_prize or has_few_exits)


def extrapolate(
    problem: Problem, tol: float, budget: Budget, start: Floats | None = None
) -> tuple[Floats, Backup]:
    """Values and their backup. They are within `tol` of optimal, unless this way proves slow.

    It begins at the values `start`, if some are known to be near.
    """
    pairs, actions = np.arange(problem.reward.size, dtype=np.uint32), problem.n_actions
    sweeper, rounds, policy = Sweeper(problem, budget), [], np.array(-1)
    last_sweep = budget.spent + (MOST_SWEEPS if problem.is_large else MOST_SMALL_SWEEPS)
    if (v := start) is None:
        v = np.array(best_values(problem.reward))  # the backup of zeros
        sweeper.sweep(pairs, v, float(v.mean()), FULL_SWEEPS)
    while True:
        q, new_v, greedy = backup = problem.back_up(v)
        change = new_v - v
        lowest, highest = float(change.min()), float(change.max())
        rounds.append(highest - lowest)
        is_over = not budget.spend() or budget.spent > last_sweep or _has_stalled(rounds)
        if is_over or problem.settled(v, max(highest, -lowest), tol):
            return v, backup
        # If few actions are near the best at the first backup, sweeping just those may finish the job.
        is_near = q >= (new_v - MARGIN * rounds[-1])[:, None] if len(rounds) == 1 else None
        enough = problem.residual_for(tol) / 2
        if is_near is not None and np.count_nonzero(is_near) <= MOST_NEAR * len(v):
            swept = pairs[np.flatnonzero(is_near)]
        else:  # follow the greedy policy, and only roughly while it is still changing much
            changing = np.count_nonzero(greedy != policy) / len(v)
            swept = pairs[::actions] + greedy.astype(np.uint32)
            roughness = min(3 * changing, 0.5) * min(4 / actions, 1) ** 2  # many actions make backups dear
            enough = max(roughness * rounds[-1] * (changing > 1e-3), enough)
        v, policy = new_v, greedy
        sweeper.sweep(swept, v, float(change.mean()), last_sweep - budget.spent, enough)


def _has_stalled(errors: list[float]) -> bool:
    is_slow = len(errors) > PATIENCE and not errors[-1] < max(errors[-1 - PATIENCE :]) / 2
    return is_slow or errors[-1] > 1000 * min(errors)


class Sweeper:
    """Sweeps chosen pairs of state and action in place, and takes the two short cuts."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem, self.budget = problem, budget
        # A sweep in place reads values that it has already changed, so a change that all states share is
        # counted more than once. If half of a state's successors come before it, that is twice.
        self.echoes = 2.0

    def sweep(self, pairs: Integers, v: Floats, shared: float, count: int, enough: float = 0.0) -> None:
        """Improve `v` by up to `count` sweeps, and stop once no value changes by more than `enough`.

        `shared` is the mean change in the backup that gave `v`.
        """
        problem, states = self.problem, pairs // np.uint32(self.problem.n_actions)
        gamma, rows = problem.gamma, problem.dynamics
        # `leak` is the share of a value that one step loses, to the discount and to endings.
        leak = 1 - gamma + (gamma * float(rows.ending[pairs].mean()) if problem.can_end else 0.0)
        v += shared * (1 - leak) / leak
        if len(pairs) < problem.reward.size:
            gamma, rows = 1.0, rows.select(pairs, 1, pairs[:0], gamma, states)
            leak = max(1 - float(rows.onward[: rows.offsets[-1]].sum()) / len(pairs), 1 - problem.gamma)
        # Each CYCLE sweeps must divide the change by `pace`, or it is time for a backup. With several actions
        # to a state they must do better, since after a backup only one is swept.
        pace = 8 if len(pairs) > 1.02 * len(v) else 1.3
        recent: list[Floats] = []
        changes: list[float] = []
        last_mean = 0.0
        while len(changes) < count and self.budget.spend():
            largest, mean = _relax(len(rows.onward), rows, states, gamma, v)
            changes.append(largest)
            if largest <= enough or largest > 1000 * changes[0]:
                return
            matters = abs(mean) > largest / 10 or largest > max(changes[-3:-1], default=np.inf)
            if matters and last_mean and mean / last_mean < -0.7:  # the last correction overshot
                self.echoes *= 1 - mean / last_mean
            v += mean * (1 - leak) / leak / self.echoes
            last_mean = mean
            if len(changes) % CYCLE == 0 and len(changes) > CYCLE and largest > changes[-1 - CYCLE] / pace:
                return
            # Mixing pays if the sweeps are slow to settle, or if each of them is much work.
            if len(changes) > 2 and (recent or largest > changes[-3] / 2 or rows.offsets[-1] > 15 * len(v)):
                recent.append(v.copy())
            if len(recent) > CYCLE:
                v += _remaining(np.array(recent), leak)
                recent, last_mean = [], 0.0


def _remaining(recent: Floats, leak: float) -> Floats:
    """How far the limit of these successive values lies from the last of them.

    Least squares finds the weights, adding up to 1, under which the steps between them most nearly cancel.
    The values under the same weights are the estimate of the limit.
    """
    steps = np.diff(recent, axis=0)
    # A step includes the correction of the shared error, which would swamp the rest.
    sizes = steps - (1 - leak) * steps.mean(axis=1, keepdims=True)
    sizes /= np.abs(sizes[-1]).max() or 1.0
    products = np.einsum("is,js->ij", sizes, sizes)  # `@` would wait for BLAS's threads
    weights = np.linalg.solve(products + 1e-14 * (1 + products.trace()) * np.eye(CYCLE), np.ones(CYCLE))
    return -np.einsum("i,is->s", np.cumsum(weights[:-1]) / weights.sum(), steps[1:])


@Tiered
def _relax(rows: Dynamics, states: Integers, gamma: float, v: Floats) -> tuple[float, float]:
    """Give each state in turn the value of the best of its rows. Gives the largest and the mean change."""
    offsets, next_state, onward, reward, _ = rows
    best, largest, total = -np.inf, 0.0, 0.0
    for row in range(len(states)):
        future = 0.0
        for outcome in range(offsets[row], offsets[row + 1]):
            future += onward[outcome] * v[next_state[outcome]]
        best, s = max(best, reward[row] + gamma * future), states[row]
        if row + 1 == len(states) or states[row + 1] != s:
            largest, total = max(largest, abs(best - v[s])), total + (best - v[s])
            v[s], best = best, -np.inf
    return largest, total / len(v)
