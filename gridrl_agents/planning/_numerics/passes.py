"""Passes of the window over the model, with exact evaluations between them, until the values settle."""

import math

import numpy as np

from gridrl_agents.planning._numerics.budget import Budget
from gridrl_agents.planning._numerics.drift import drifting_value
from gridrl_agents.planning._numerics.kernels import ROUNDING, Backup, Floats, Integers, highest_first
from gridrl_agents.planning._numerics.repair import repaired
from gridrl_agents.planning._numerics.window import WINDOW, is_large_map, sweep_outwards
from gridrl_agents.planning.problem import Problem, distance

LONG_EPISODE = 1e9  # steps; it sets the low start at gamma 1
ORDERS = 8  # to try before evaluating exactly, unless sweeps prove slow
QUICK_EVALUATION = 40  # sweeps, which cost about as much as one call of `drifting_value`
ROUGH = 4e-4  # the share of the error that sweeps between two quick evaluations aim for


def low_start(problem: Problem) -> float:
    """A value that no state is below."""
    return min(problem.least_reward, 0.0) * (1 / (1 - problem.gamma) if problem.gamma < 1 else LONG_EPISODE)


def is_done(problem: Problem, v: Floats, backup: Backup, tol: float) -> bool:
    """Whether its backup shows `v` to be near enough to optimal."""
    new_v = np.maximum(backup[1], low_start(problem))
    if problem.gamma < 1:
        return problem.settled(v, distance(v, new_v), tol)
    return bool((np.abs(v - new_v) <= 1e-13 * (problem.largest_reward + np.abs(new_v))).all())


def best_first(problem: Problem, v: Floats) -> tuple[Integers, Floats]:
    """Dijkstra's order, and `v` raised to the values that it finds."""
    order, found = problem.routes.best_first(problem.back_up(v)[1], problem.gamma)
    return order, np.maximum(v, found)


def settle(problem: Problem, v: Floats, order: Integers, tol: float, budget: Budget) -> tuple[Floats, Backup]:
    """Raise `v` until it is within `tol` of optimal, beginning in this order. Gives its backup too."""
    if _may_drift(problem):
        v, backup = _settle(problem, v, order, tol, budget, may_drift=True)
        if budget.exceeded or is_done(problem, v, backup, tol):
            return v, backup
        order = highest_first(v)  # quick evaluations round more, which can stop them just short
    return _settle(problem, v, order, tol, budget, may_drift=False)


def _settle(
    problem: Problem, v: Floats, order: Integers, tol: float, budget: Budget, *, may_drift: bool
) -> tuple[Floats, Backup]:
    low, evaluated, residual, passes = low_start(problem), np.full_like(v, -np.inf), math.inf, 0
    tried: set[int] = set()
    on_a_map, ring = problem.n_states <= WINDOW**2, math.isqrt(problem.n_states)
    aim, briefly = tol, False
    while True:
        on_time, on_a_map = sweep_outwards(problem, v, order, ring, low, aim, budget, on_a_map, briefly)
        passes += 1
        # If an early pass is quick but leaves work undone, the window moved on too soon. Widen it.
        ring = problem.n_states if on_time and evaluated.max() == -np.inf else math.isqrt(problem.n_states)
        v, backup = repaired(problem, v, tol, budget)
        if is_done(problem, v, backup, tol) or budget.exceeded:
            return v, backup
        last_residual, residual = residual, distance(v, np.maximum(backup[1], low))
        is_slow = residual >= last_residual / 100 or (may_drift and budget.spent > QUICK_EVALUATION)
        if (briefly or passes >= ORDERS or (is_slow and not on_time)) and budget.spend():
            greedy = problem.routes.finishing(backup[2], problem.legal) if problem.gamma == 1 else backup[2]
            # Values only ever rise, so a policy that comes again or does no better is optimal. The test is
            # not on `v`, which rounding can push up a little in every pass.
            if (fingerprint := hash(greedy.tobytes())) in tried:
                return evaluated, problem.back_up(evaluated)
            tried.add(fingerprint)
            exact, may_drift = _value_of(problem, greedy, v, may_drift)
            has_risen = (exact > evaluated + ROUNDING * np.abs(v)).any()
            evaluated = np.maximum(np.maximum(exact, evaluated), low)
            if is_done(problem, evaluated, backup := problem.back_up(evaluated), tol) or not has_risen:
                return evaluated, backup
            # While evaluating is quick, sweeps have only to find a better policy.
            v, aim, briefly = np.maximum(evaluated, v), tol, may_drift
            if briefly:
                aim = max(tol, ROUGH * distance(evaluated, backup[1]) / (1 - problem.gamma))
        order, v = (order[highest_first(v[order])], v) if problem.has_chance else best_first(problem, v)


def _may_drift(problem: Problem) -> bool:
    """Whether `drifting_value` is worth trying. It gains nothing on fewer states, or with gamma nearer 1."""
    is_suited = problem.n_states > 10_000 and problem.gamma <= 0.9999
    return is_suited and problem.has_chance and not problem.epsilon and is_large_map(problem)


def _value_of(problem: Problem, policy: Integers, guess: Floats, may_drift: bool) -> tuple[Floats, bool]:
    """The exact value of a policy, and whether it was found the quick way."""
    if may_drift and (v := drifting_value(problem, policy, guess)) is not None:
        return v, True
    return problem.evaluate(policy, guess).v, False
