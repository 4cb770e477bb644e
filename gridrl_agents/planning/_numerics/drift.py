"""The value of a policy on a large map, where it drifts one way.

Gaussian elimination then makes many tiny weights, for the paths that go against the drift. Leaving those out
gives rough factors in a tenth of the time, and a few iterations with them remove the error.
"""

from typing import NamedTuple

import numpy as np

from gridrl_agents.planning._numerics.dynamics import Dynamics
from gridrl_agents.planning._numerics.kernels import ROUNDING, Floats, Integers, Tiered
from gridrl_agents.planning.problem import Problem

NEGLIGIBLE = 1e-3  # of the weight that leaves a state
MOST_WEIGHTS = 30  # in the factors, on average for each state
MOST_WORK = 600  # and weights looked at to make them, which by then costs about as much as exact factors
MOST_ITERATIONS = 50


class Factors(NamedTuple):
    """Row 2s has the weights from state s to earlier states, and row 2s + 1 those to later ones."""

    offsets: Integers  # (2 * states + 1,)
    state: Integers  # (weights,)
    weight: Floats  # (weights,)
    scale: Floats  # (states,), 1 over each pivot


def drifting_value(problem: Problem, policy: Integers, guess: Floats) -> Floats | None:
    """The discounted value of `policy` to within rounding, or None if this is no quick way to it."""
    n, gamma = problem.n_states, problem.gamma
    pairs = np.arange(n) * problem.n_actions + policy
    following = problem.dynamics.select(pairs, 1, np.empty(0, np.uint32), gamma)
    leak, room = 1 - gamma + gamma * problem.dynamics.ending[pairs], MOST_WEIGHTS * n
    factors = Factors(np.zeros(2 * n + 1, np.uint32), np.empty(room, np.uint32), np.empty(room), np.empty(n))
    if not _factorise(room, following, leak, factors):
        return None

    # Each step lowers the residual as far as it can (the method Orthomin(1)), though that may be too little.
    # SciPy's iterations would do, but they wait for BLAS's threads when the cores are busy.
    unpaid, v = following.paying(np.zeros(n)), guess
    residual = last_step = last_effect = np.zeros(n)
    for _ in range(MOST_ITERATIONS):
        allowed = ROUNDING / 2 * np.abs(v).max()
        if (error := np.abs(residual).max()) <= allowed:  # work it out afresh, free of the steps' rounding
            residual = following.back_up(v, 1.0)[1] - v
            if (error := np.abs(residual).max()) <= allowed:
                return v
        step = _substitute(room, factors, residual / error)
        effect = step - unpaid.back_up(step, 1.0)[1]  # by how much that step would lower the residual
        overlap = _share(effect, last_effect)  # which would undo some of the last step
        last_step, last_effect = step - overlap * last_step, effect - overlap * last_effect
        size = _share(residual, last_effect)
        v, residual = v + size * last_step, residual - size * last_effect
    return None


def _share(whole: Floats, part: Floats) -> float:
    """The multiple of `part` that comes nearest to `whole`."""
    return float(np.einsum("i,i", whole, part)) / (float(np.einsum("i,i", part, part)) or 1.0)


@Tiered
def _factorise(following: Dynamics, leak: Floats, out: Factors) -> bool:
    """Rewrite each state's moves so that they lead only to later states. False if that takes too long.

    A move to an earlier state is replaced by that state's own rewritten moves. A weight that is left out
    counts as staying put, so no probability is lost. `leak`, the weight that leads nowhere, is rewritten too.
    """
    (offsets, next_state, onward, _, _, _), (bounds, state, weight, scale) = following, out
    n, kept, work = len(leak), np.uint32(0), 0
    row, earlier, later = np.zeros(n), np.empty(n, np.uint32), np.empty(n, np.uint32)
    for s in range(n):
        n_earlier = n_later = 0
        leaving, share = leak[s], 1.0
        targets, weights, first, end = next_state, onward, offsets[s], offsets[s + 1]
        while True:
            for entry in range(first, end):
                target, added = targets[entry], share * weights[entry]
                # It joins one list or neither. Sums choose which, since a branch would be mispredicted.
                is_new = (row[target] == 0) & (added > 0)
                earlier[np.uint32(n_earlier)] = later[np.uint32(n_later)] = target
                n_earlier += int(is_new & (target < s))
                n_later += int(is_new & (target > s))
                leaving += added if target > s else 0.0
                row[target] += added
            share = 0.0
            while n_earlier and share < NEGLIGIBLE * leaving:  # take the earliest state that matters
                place = np.uint32(0)
                for i in range(np.uint32(1), np.uint32(n_earlier)):
                    place = np.uint32(i) if earlier[i] < earlier[place] else place
                via, n_earlier, work = earlier[place], n_earlier - 1, work + n_earlier + n_later
                earlier[place], share, row[via] = earlier[np.uint32(n_earlier)], row[via], 0.0
            if share < NEGLIGIBLE * leaving:
                break
            state[kept], weight[kept], kept = via, share, np.uint32(kept + 1)
            leak[s] += share * leak[via]
            leaving += share * leak[via]
            targets, weights, first, end = state, weight, bounds[2 * via + 1], bounds[2 * via + 2]

        bounds[2 * s + 1], pivot, row[s] = kept, leak[s], 0.0
        for i in range(n_later):
            state[kept], weight[kept], row[later[i]] = later[i], row[later[i]], 0.0
            matters = weight[kept] >= NEGLIGIBLE * leaving
            pivot, kept = pivot + weight[kept] * matters, np.uint32(kept + matters)
        bounds[2 * s + 2], scale[s] = kept, 1 / pivot
        leak[s] *= scale[s]
        for entry in range(bounds[2 * s + 1], kept):
            weight[entry] *= scale[s]
        if kept > len(weight) - n or work > MOST_WORK * n:
            return False
    return True


@Tiered
def _substitute(factors: Factors, x: Floats) -> Floats:
    """Turn x from rewards into the values that the factors give them."""
    bounds, state, weight, scale = factors
    for s in range(len(x)):
        total = x[s]
        for entry in range(bounds[2 * s], bounds[2 * s + 1]):
            total += weight[entry] * x[state[entry]]
        x[s] = total * scale[s]
    for s in range(len(x) - 1, -1, -1):
        total = x[s]
        for entry in range(bounds[2 * s + 1], bounds[2 * s + 2]):
            total += weight[entry] * x[state[entry]]
        x[s] = total
    return x
