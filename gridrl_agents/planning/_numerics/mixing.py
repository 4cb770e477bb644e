"""Solving a model whose values do not spread out from a goal, such as a queue, a shop or a random MDP.

This is truncated policy iteration, with two short cuts to where the sweeps are heading:

- The error that all states share would shrink only by gamma in a sweep, so it is estimated and removed.
- The last few sweeps are mixed so that their changes nearly cancel (reduced rank extrapolation).

Unless the end is in sight, it gives up once it has cost as much as three exact evaluations would, or a
quarter of one if it has stalled.
"""

import numpy as np

from gridrl_agents.core.policies import best_values
from gridrl_agents.planning._numerics.budget import Budget
from gridrl_agents.planning._numerics.costs import EACH_SWEEP, evaluation_work, least_work
from gridrl_agents.planning._numerics.kernels import BackedUp, Integers
from gridrl_agents.planning._numerics.sweeper import Sweeper
from gridrl_agents.planning.problem import Problem

FULL_SWEEPS = 3  # sweeps of all the actions at the start, while the best ones are still changing much
MANY_OUTCOMES = 30  # for each state; a large model with more gets only one such sweep
MARGIN = 0.7  # an action seldom catches up if it is behind by this share of the range of a backup's changes
MOST_NEAR = 1.5  # actions within that margin are swept together if a state has at most so many on average
MOST_GAMMA = 0.9999  # nearer 1, sweeps seldom finish the job on a large map or a model with endings
PATIENCE = 6  # backups in which the error must halve
MOST_SWEEPS = 2000  # between two backups
STRANDS = 4  # stretches of states that are swept by turns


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
    problem: Problem,
    start: BackedUp | None,
    tol: float,
    budget: Budget,
    most_work: float = np.inf,
) -> BackedUp:
    """Values and their backup. They are within `tol` of optimal, unless this way proves slow.

    It goes on from values and their backup, if some are known to be near, and stops after `most_work`.
    """
    pairs = np.arange(problem.reward.size, dtype=np.uint32)
    sweeper, errors, policy = Sweeper(problem, budget), [], np.array(-1)
    price = 0.0  # of an exact evaluation; finding it out takes some work too
    v, backup = start or _opening(problem, sweeper, pairs)
    while True:
        q, new_v, greedy = backup
        change = new_v - v
        lowest, highest = float(change.min()), float(change.max())
        errors.append(highest - lowest)
        if not budget.spend() or problem.settled(v, max(highest, -lowest), tol) or sweeper.work > most_work:
            return v, backup
        if len(errors) > 2 and _is_slow(errors, sweeper.work / least_work(problem)):
            price = price or evaluation_work(problem, greedy)
            if _is_slow(errors, sweeper.work / price):
                return v, backup
        # If few actions are near the best at the first backup, sweeping just those may finish the job.
        is_near = q >= (new_v - MARGIN * errors[-1])[:, None] if len(errors) == 1 else None
        enough = problem.residual_for(tol) / 2
        if is_near is not None and np.count_nonzero(is_near) <= MOST_NEAR * len(v):
            swept: Integers = pairs[np.flatnonzero(is_near)]
        else:
            swept = pairs[:: problem.n_actions] + greedy.astype(np.uint32)
            swept = _in_strands(swept) if problem.is_large_map or not problem.is_large else swept
            changing = np.count_nonzero(greedy != policy) / len(v)
            enough = max(_roughness(problem, changing, errors) * errors[-1], enough)
        v, policy = new_v, greedy
        sweeper.sweep(swept, v, float(change.mean()), MOST_SWEEPS, enough)
        backup = problem.back_up(v)


def _opening(problem: Problem, sweeper: Sweeper, pairs: Integers) -> BackedUp:
    """Values to begin with, and their backup."""
    v = np.array(best_values(problem.reward))  # the backup of zeros
    if not problem.has_afterstates:  # with those, a backup is far quicker than this
        is_cheap = len(problem.dynamics.onward) <= MANY_OUTCOMES * len(v) + 5 * EACH_SWEEP
        sweeper.sweep(pairs, v, float(v.mean()), FULL_SWEEPS if is_cheap else 1)
    return v, problem.back_up(v)


def _is_slow(errors: list[float], spent: float) -> bool:
    """Whether to give up, with these errors after each backup, and the work of `spent` exact evaluations."""
    has_stalled = len(errors) > PATIENCE and not errors[-1] < max(errors[-1 - PATIENCE :]) / 2
    is_closing_in = errors[-1] < errors[-3] / 10
    allowed = 0.25 if has_stalled else np.inf if is_closing_in else 3
    return spent > allowed or not errors[-1] <= 1000 * min(errors)


def _roughness(problem: Problem, changing: float, errors: list[float]) -> float:
    """The share of the error to leave, in sweeping a policy that is new in this share of the states."""
    outcomes = len(problem.dynamics.onward)
    # The more a backup costs beside a sweep of one policy, the further the sweeps should go before it.
    cheapness = min(4 / problem.n_actions + 4 * EACH_SWEEP / outcomes, 1)
    roughness = min(3 * changing, 0.5) * cheapness**2 * (changing > 1e-3)
    if changing and len(errors) > 2 and errors[-1] > errors[-3] / 4:  # a few states change, time after time
        return max(roughness, cheapness / 10)
    return roughness


def _in_strands(pairs: Integers) -> Integers:
    """Interleave a few stretches of states, so that one update need not wait for the one before it."""
    even = len(pairs) - len(pairs) % STRANDS
    return np.concatenate([pairs[:even].reshape(STRANDS, -1).T.ravel(), pairs[even:]])
