"""Sweeping in place through a window of states, which moves on as the first of them settle."""

import math

import numpy as np

from gridrl_agents.planning._numerics.budget import Budget
from gridrl_agents.planning._numerics.dynamics import WINDOW, Dynamics
from gridrl_agents.planning._numerics.kernels import ROUNDING, Floats, Integers, Tiered
from gridrl_agents.planning.problem import Problem

WARM_UP = 30  # sweeps before the window must have begun to move
BRIEF = 20  # sweeps between two quick evaluations
FOLLOW_UPS = 3  # sweeps of the greedy actions alone, after each sweep of all actions


def ranks(order: Integers) -> Integers:
    """Each state's place in `order`."""
    rank = np.empty(len(order), np.uint32)
    rank[order] = np.arange(len(order), dtype=np.uint32)
    return rank


def sweep_outwards(
    problem: Problem,
    v: Floats,
    order: Integers,
    ring: int,
    low: float,
    tol: float,
    budget: Budget,
    on_a_map: bool,
    briefly: bool,
) -> tuple[bool, bool]:
    """Improve `v` in place, by sweeping a window that moves along `order`.

    On a map, about `ring` states are equally far away. It sweeps `briefly` if a quick evaluation follows.
    Returns whether that was quick, and whether the model is now known to be like a map.
    """
    states = problem.n_states
    actions, rank = problem.n_actions, ranks(order)
    own_states = None if problem.epsilon else np.arange(states, dtype=np.uint32)
    dynamics = problem.dynamics.select(order * actions, actions, rank, problem.gamma, own_states)
    ordered, greedy = v[order], np.empty(states, np.uint32)
    # The allowance is about what an exact evaluation would cost, which is little if the model is no map.
    on_a_map = on_a_map or not dynamics.is_tangled(states)
    allowance = BRIEF if briefly else math.isqrt(states) / 2 if on_a_map else 0
    warm_up = 3 if briefly else min(WARM_UP, 3 + allowance)
    first, started, on_time, enough = 0, budget.spent, True, problem.residual_for(tol) / 4
    while first < states and budget.spend():
        if budget.spent - started > warm_up + allowance * first / states:
            on_time, enough = False, 10 * max(enough, ROUNDING * problem.largest_reward)
        first = _sweep(
            len(dynamics.onward), dynamics, problem.epsilon, low, enough, ring, first, ordered, greedy
        )
    v[order] = ordered
    return on_time, on_a_map


@Tiered
def _sweep(
    dynamics: Dynamics,
    epsilon: float,
    low: float,
    enough: float,
    ring: int,
    first: int,
    v: Floats,
    greedy: Integers,
) -> int:
    """Do one sweep's worth of backups in the window that begins at `first`. Returns where it begins then.

    `greedy` is room for each state's best pair.
    """
    (offsets, next_state, weight, reward, _, _), states = dynamics, len(v)
    actions, backups = len(reward) // states, 0
    while first < states and backups < states:
        end = min(first + WINDOW * ring, states)
        unsettled = end + ring
        for s in range(np.uint32(first), np.uint32(end)):
            best, chosen, summed, legal = -np.inf, np.uint32(s * actions), 0.0, 0
            for pair in range(np.uint32(s * actions), np.uint32(s * actions + actions)):
                q = reward[pair]
                for outcome in range(offsets[pair], offsets[pair + 1]):
                    q += weight[outcome] * v[next_state[outcome]]
                chosen = np.uint32(pair) if q > best else chosen
                best = max(best, q)
                if epsilon and q > -np.inf:
                    summed, legal = summed + q, legal + 1
            best = max(best + epsilon * (summed / legal - best) if epsilon else best, low)
            if abs(best - v[s]) > max(enough, ROUNDING / 2 * abs(best)):
                unsettled = min(unsettled, s)
            v[s], greedy[s] = best, chosen
        backups += end - first
        # Near the start, where values may have been guessed, changes can spread back into settled states.
        first = max(0 if first < WINDOW**2 else first, unsettled - ring)
        for _ in range(0 if epsilon else FOLLOW_UPS):
            for s in range(np.uint32(first), np.uint32(end)):
                q = reward[greedy[s]]
                for outcome in range(offsets[greedy[s]], offsets[greedy[s] + 1]):
                    q += weight[outcome] * v[next_state[outcome]]
                v[s] = max(q, low)
            backups += max(end - first, 0) // actions
    return first
