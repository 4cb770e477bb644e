"""Passes of the window over the model, with exact evaluations between them, until the values settle."""

import math

import numpy as np

from gridrl_agents.planning._numerics.budget import Budget
from gridrl_agents.planning._numerics.drift import drifting_value
from gridrl_agents.planning._numerics.kernels import (
    ROUNDING,
    BackedUp,
    Backup,
    Floats,
    Integers,
    highest_first,
)
from gridrl_agents.planning._numerics.repair import repaired
from gridrl_agents.planning._numerics.window import sweep_outwards
from gridrl_agents.planning.problem import Problem, distance

LONG_EPISODE = 1e9  # steps; it sets the low start at gamma 1
ORDERS = 8  # to try before evaluating exactly, unless sweeps prove slow
FEW_SWEEPS = 500  # plain ones, which cost less than the exact evaluations that they spare
QUICK_EVALUATION = 40  # `drifting_value` costs about this many sweeps, so it waits until so many are spent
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
    worth, pairs = np.array(v), problem.ending_pairs
    np.maximum.at(worth, pairs // problem.n_actions, problem.dynamics.reward.take(pairs))
    return problem.routes.best_first(worth, problem.gamma)


def settle(problem: Problem, v: Floats, order: Integers, tol: float, budget: Budget) -> BackedUp:
    """Raise `v` until it is within `tol` of optimal, beginning in this order. Gives its backup too."""
    if _may_drift(problem):
        v, backup = _settle(problem, v, order, tol, budget, may_drift=True)
        if budget.exceeded or is_done(problem, v, backup, tol):
            return v, backup
        order = highest_first(v)  # quick evaluations round more, which can stop them just short
    return _settle(problem, v, order, tol, budget, may_drift=False)


def _settle(
    problem: Problem, v: Floats, order: Integers, tol: float, budget: Budget, *, may_drift: bool
) -> BackedUp:
    """Sweep, and evaluate the greedy policy when sweeps prove slow.

    With `may_drift`, it tries the quick evaluation, and so evaluates sooner, until that is once refused.
    """
    low, evaluated, residual, passes = low_start(problem), np.full_like(v, -np.inf), math.inf, 0
    tried: set[int] = set()
    on_a_map, ring = not problem.is_large, math.isqrt(problem.n_states)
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
        is_slow = not (on_time or residual < last_residual / 100 or _soon_settles(problem, residual, tol))
        is_due = is_slow or passes >= ORDERS
        is_worth_a_try = briefly or (may_drift and not on_time and budget.spent > QUICK_EVALUATION)
        aim, briefly = tol, False
        if (is_due or is_worth_a_try) and budget.spend():
            greedy = problem.routes.finishing(backup[2], problem.legal) if problem.gamma == 1 else backup[2]
            # Values only ever rise, so a policy that comes again or does no better is optimal. The test is
            # not on `v`, which rounding can push up a little in every pass.
            if (fingerprint := hash(greedy.tobytes())) in tried:
                return evaluated, problem.back_up(evaluated)
            exact = drifting_value(problem, greedy, v) if may_drift else None
            may_drift = exact is not None
            if exact is None and is_due:
                exact = problem.evaluate(greedy, v).v
            if exact is not None:
                tried.add(fingerprint)
                has_risen = (exact > evaluated + ROUNDING * np.abs(v)).any()
                evaluated = np.maximum(np.maximum(exact, evaluated), low)
                if is_done(problem, evaluated, backup := problem.back_up(evaluated), tol) or not has_risen:
                    return evaluated, backup
                v = np.maximum(evaluated, v)
            if may_drift:  # evaluating is quick, so sweeps have only to find a better policy
                aim, briefly = max(tol, ROUGH * distance(evaluated, backup[1]) / (1 - problem.gamma)), True
        order, v = (order[highest_first(v[order])], v) if problem.has_chance else best_first(problem, v)


def _soon_settles(problem: Problem, residual: float, tol: float) -> bool:
    """Whether the discount alone would finish the job in less time than factorising a large map takes."""
    return residual * problem.gamma**FEW_SWEEPS < problem.residual_for(tol) and problem.is_large_map


def _may_drift(problem: Problem) -> bool:
    """Whether `drifting_value` is worth trying. It gains nothing on fewer states, or with gamma nearer 1."""
    is_suited = problem.n_states > 10_000 and problem.gamma <= 0.9999
    return is_suited and problem.has_chance and not problem.epsilon and problem.is_large_map
