"""Solving a model that has no ending and mixes fast.

Its values soon differ from the truth by a constant, which a plain sweep would shrink only by gamma. So sweeps
take a *drift* off every reward, which holds the mean value still, and the drift's worth is added at the end.
"""

import numpy as np

from gridrl_agents.core.policies import best_values
from gridrl_agents.planning._numerics.budget import Budget
from gridrl_agents.planning._numerics.dynamics import Dynamics
from gridrl_agents.planning._numerics.kernels import Backup, Floats, Integers, Tiered
from gridrl_agents.planning.problem import Problem

PATIENCE = 6  # steps in which an error must at least halve, or the model does not mix fast
FULL_SWEEPS = 3  # of all the actions, at the start, while the best ones are still changing much
MARGIN = 0.7  # of the range of a backup's changes; an action that is further behind seldom catches up
MOST_CONTENDERS = 1.5  # for each state, on average


def extrapolate(problem: Problem, tol: float, budget: Budget) -> tuple[Floats, Backup]:
    """Values and their backup. They are within `tol` of optimal, unless the model proves to mix slowly.

    Between two backups of all the actions, it sweeps only those that may turn out to be best.
    """
    gamma, pairs = problem.gamma, np.arange(problem.reward.size, dtype=np.uint32)
    v, rounds, policy = np.array(best_values(problem.reward)), [], np.array(-1)  # the backup of zeros
    _sweep(problem, pairs, v, gamma * float(v.mean()), budget, most=FULL_SWEEPS)
    while True:
        q, new_v, greedy = backup = problem.back_up(v)
        change = new_v - v
        lowest, highest = float(change.min()), float(change.max())
        rounds.append(highest - lowest)
        if not budget.spend() or problem.settled(v, max(highest, -lowest), tol) or not _shrinking(rounds, 2):
            return v, backup
        contenders = pairs[np.flatnonzero(q >= (new_v - MARGIN * rounds[-1])[:, None])]
        enough = problem.residual_for(tol) / 2
        if len(contenders) > MOST_CONTENDERS * len(v):
            # Follow the greedy policy alone, and only roughly while it is still changing much.
            changing = np.count_nonzero(greedy != policy) / len(v)
            contenders = pairs[:: problem.n_actions] + greedy.astype(np.uint32)
            enough = max(min(3 * changing, 0.5) * rounds[-1] * (changing > 1e-3), enough)
        v, policy = new_v, greedy
        _sweep(problem, contenders, v, gamma * float(change.mean()), budget, enough=enough)


def _sweep(
    problem: Problem,
    pairs: Integers,
    v: Floats,
    drift: float,
    budget: Budget,
    *,
    enough: float = 0.0,
    most: float = np.inf,
) -> None:
    """Sweep these pairs in place, at `most` so many times, until no value changes by more than `enough`."""
    gamma, rows, changes = problem.gamma, problem.dynamics, [np.inf]
    if len(pairs) < problem.reward.size:
        rows = rows.select(pairs, 1, pairs[:0], 1.0)
    states = pairs // np.uint32(problem.n_actions)
    pace = 8 if len(pairs) > 1.02 * len(v) else 2  # a backup now would spare slow sweeps their extra rows
    gain = 0.5  # since sweeping in place about doubles a common change
    while changes[-1] > enough and len(changes) <= most and _shrinking(changes, pace) and budget.spend():
        largest, mean = _relax(len(rows.onward), rows, states, gamma, drift, changes[-1] / 4, v)
        gain /= 2 if largest > changes[-1] else 1  # on a cycle, correcting the drift can feed a swing
        drift += gain * mean
        changes.append(largest)
    v += drift / (1 - gamma)


def _shrinking(errors: list[float], pace: float) -> bool:
    return len(errors) <= PATIENCE or errors[-1] < errors[-1 - PATIENCE] / pace


@Tiered
def _relax(
    rows: Dynamics, states: Integers, gamma: float, drift: float, large: float, v: Floats
) -> tuple[float, float]:
    """Give each state in turn the value of its best row, less `drift`. Gives the largest and mean change.

    A state that often leads back to itself would be the last to settle, so a `large` change is repeated.
    """
    offsets, next_state, onward, reward, _ = rows
    largest = total = 0.0
    best, chosen = -np.inf, 0
    for row in range(len(states)):
        future = 0.0
        for outcome in range(offsets[row], offsets[row + 1]):
            future += onward[outcome] * v[next_state[outcome]]
        value, s = reward[row] - drift + gamma * future, states[row]
        chosen = row if value > best else chosen
        best = max(best, value)
        if row + 1 == len(states) or states[row + 1] != s:
            change = best - v[s]
            largest, total = max(largest, abs(change)), total + change
            if abs(change) > large:
                stay = 0.0
                for outcome in range(offsets[chosen], offsets[chosen + 1]):
                    stay += gamma * onward[outcome] * (next_state[outcome] == s)
                best += change * (stay + stay * stay)  # what two more backups of it would add
            v[s], best = best, -np.inf
    return largest, total / len(v)
