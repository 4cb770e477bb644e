"""Settling the last few states one by one, where another pass over the whole model would be wasted."""

import numpy as np

from gridrl_agents.planning._numerics.budget import Budget
from gridrl_agents.planning._numerics.dynamics import Dynamics
from gridrl_agents.planning._numerics.kernels import (
    ROUNDING,
    BackedUp,
    Flags,
    Floats,
    Integers,
    Tiered,
    weighted_sum,
)
from gridrl_agents.planning.problem import Problem

FEW = 1 / 50  # of the states


def repaired(problem: Problem, v: Floats, tol: float, budget: Budget) -> BackedUp:
    """`v` and its backup, after raising any few values that are too low, and those that depend on them."""
    backup, enough = problem.back_up(v), problem.residual_for(tol) / 2
    if problem.epsilon or not problem.is_large:
        return v, backup
    is_waiting = backup[1] > v + np.maximum(enough, ROUNDING / 2 * np.abs(v))
    if not (0 < is_waiting.sum() <= FEW * len(v) and budget.spend()):
        return v, backup
    raised, dynamics, reverse = np.array(v), problem.dynamics, (problem.routes.offsets, problem.routes.pairs)
    if _raise_waiting(len(dynamics.onward), dynamics, reverse, problem.gamma, enough, is_waiting, raised):
        return raised, problem.back_up(raised)
    return v, backup  # half a repair would lower the residual, and make slow sweeps look quick


@Tiered
def _raise_waiting(
    dynamics: Dynamics,
    reverse: tuple[Integers, Integers],
    gamma: float,
    enough: float,
    is_waiting: Flags,
    v: Floats,
) -> bool:
    """Back up the waiting states, round after round. One that rises makes those that lead to it wait.

    Returns whether all were settled within a sweep's worth of backups.
    """
    (offsets, next_state, onward, reward, _, _), (into, pairs) = dynamics, reverse
    actions, backups_left = np.uint32(len(reward) // len(v)), len(v)
    now, later, count = np.empty(len(v), np.uint32), np.empty(len(v), np.uint32), 0
    for s in range(len(v)):
        later[count] = s
        count += is_waiting[s]
    while count and backups_left > 0:
        now, later, size, count = later, now, count, 0
        backups_left -= size
        for i in range(size):
            state, best = now[i], -np.inf
            is_waiting[state] = False
            for pair in range(np.uint32(state * actions), np.uint32(state * actions + actions)):
                future = weighted_sum(onward, next_state, v, offsets[pair], offsets[pair + 1], False, False)
                best = max(best, reward[pair] + gamma * future)
            if best > v[state] + max(enough, ROUNDING / 2 * abs(best)):
                v[state] = best
                for entry in range(into[state], into[state + 1]):
                    before = pairs[entry] // actions
                    if not is_waiting[before]:
                        is_waiting[before], later[count] = True, before
                        count += 1
    return count == 0
