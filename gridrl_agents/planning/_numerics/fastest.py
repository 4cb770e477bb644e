"""The default method: value iteration, arranged so that few sweeps are needed.

- Values start too low, and states are swept in place, outwards from the best ending.
- On a model with no chance, Dijkstra's method gives the order, and as a rule the values too. If it has very
  many actions, and the best plan may never end, policy iteration comes first.
- Only a window of states is swept. It moves on as the nearest settle, so the work for each state does not
  grow with the map. Staying put is solved in closed form, and most sweeps try only the greedy actions.
- If only a few states are left unsettled, they are repaired one by one.
- If that order was poor, states are sorted by value. If sweeps are slow, the greedy policy is evaluated
  exactly between them. Where that is quick, as on most slippery maps, the sweeps are kept brief.
- A model with no goal to start from is solved by policy iteration if its rounds are quick (quick_rounds.py),
  and otherwise goes to mixing.py. So does one whose moves are too long for a window, after a few sweeps.
- If mixing gives up, policy iteration goes on from its policy. Policy iteration also solves a small model
  whose actions have many outcomes, all of them near.
- On a map where the best plan is a loop that pays, the states around that loop are solved exactly first.

None of this is trusted: the answer is judged by the residual of a plain backup.
"""

import copy
from collections.abc import Iterator

import numpy as np

from gridrl_agents.core.policies import greedy_actions
from gridrl_agents.planning._numerics.budget import Budget
from gridrl_agents.planning._numerics.chain import GainAndBias
from gridrl_agents.planning._numerics.costs import (
    QUICK,
    QUICKEST,
    is_quick_to_evaluate,
    least_work,
    may_cost_less,
    sweep_work,
)
from gridrl_agents.planning._numerics.kernels import LONG_ROW, BackedUp, Floats, Integers, highest_first
from gridrl_agents.planning._numerics.mixing import MOST_GAMMA, extrapolate, may_mix
from gridrl_agents.planning._numerics.orders import first_order
from gridrl_agents.planning._numerics.passes import best_first, is_done, low_start, settle
from gridrl_agents.planning._numerics.quick_rounds import quick_rounds
from gridrl_agents.planning._numerics.window import ranks, sweep_outwards
from gridrl_agents.planning.improvement import improvements, loops_cost
from gridrl_agents.planning.problem import Problem

NEARLY_ONE = 1 - 1e-8
LAST_BACKUPS = 5
MANY_ACTIONS = 9  # more than a map has
type Attempts = Iterator[BackedUp]  # each is made only if the one before it was not good enough


def approach(problem: Problem, tol: float, budget: Budget) -> BackedUp:
    """Values within `tol` of optimal, and their backup. At gamma 1 they are only a good start."""
    if problem.has_chance:
        attempts = _without_a_goal if may_mix(problem) else _from_a_goal
    else:
        attempts = _without_chance
    for v, backup in attempts(problem, tol, budget):
        if budget.exceeded or is_done(problem, v, backup, tol):
            return v, backup
    # Only rounding is left. An exact evaluation can round a little more than a few plain backups do.
    for _ in range(LAST_BACKUPS if problem.gamma < 1 else 0):
        if not budget.spend():
            break
        v, backup = backup[1], problem.back_up(backup[1])
        if is_done(problem, v, backup, tol):
            break
    return v, backup


def approach_undiscounted(problem: Problem, budget: Budget) -> tuple[Floats, Integers]:
    """Values and a policy at gamma 1 that are optimal or nearly so."""
    if not (loops_cost(problem) and problem.can_finish):
        problem = copy.copy(problem)  # sweeps might not settle, or settle on the wrong values
        problem.gamma = NEARLY_ONE
    v, (_, _, greedy) = approach(problem, 0.0, budget)
    return v, greedy


def finish(problem: Problem, v: Floats, policy: Integers, budget: Budget) -> tuple[GainAndBias, Integers]:
    """The optimal values and an optimal policy, by policy iteration from nearly optimal ones."""
    value, steps = GainAndBias(np.zeros_like(v), v), improvements(problem, policy, v)
    while budget.spend():
        tried, value, policy = next(steps, (policy, value, policy))
        if np.array_equal(tried, policy):
            break
    return value, policy


def _without_chance(problem: Problem, tol: float, budget: Budget) -> Attempts:
    v = np.full(problem.n_states, low_start(problem))
    if _has_loops_of_worth(problem):  # sweeps would take long to find that worth
        if problem.n_actions > max(MANY_ACTIONS, problem.n_states / 10) and problem.gamma < 1:
            yield quick_rounds(problem, None, tol, budget, np.inf)
        v = np.maximum(problem.evaluate(greedy_actions(problem.reward)).v, v)
    order, v = best_first(problem, v)
    budget.spend()
    yield v, problem.back_up(v)
    yield settle(problem, v, order, tol, budget)


def _from_a_goal(problem: Problem, tol: float, budget: Budget) -> Attempts:
    v = np.full(problem.n_states, low := low_start(problem))
    if _spreads_widely(problem) and is_quick_to_evaluate(problem):
        if problem.n_actions > 1:  # sweeps find a policy to start from
            order = first_order(problem, v, low)
            sweep_outwards(problem, v, order, len(v), low, tol, budget, on_a_map=False, briefly=True)
        yield from _by_evaluations(problem, (v, problem.back_up(v)), tol, budget)
        return
    order = first_order(problem, v, low)
    if _is_tangled_with_a_goal(problem, order):
        sweep_outwards(problem, v, order, len(v), low, tol, budget, on_a_map=False, briefly=False)
        if problem.gamma <= MOST_GAMMA:
            yield extrapolate(problem, (v, problem.back_up(v)), tol, budget)
    yield settle(problem, v, order, tol, budget)


def _without_a_goal(problem: Problem, tol: float, budget: Budget) -> Attempts:
    most_work, latest = QUICKEST * sweep_work(problem, actions=1), None
    if may_cost_less(problem, most_work):
        yield (latest := quick_rounds(problem, None, tol, budget, most_work))
        # A few sweeps give a better policy, which may have fewer states on cycles.
        yield (latest := extrapolate(problem, latest, tol, budget, 2 * least_work(problem)))
        yield (latest := quick_rounds(problem, latest, tol, budget, 2 * most_work))
    yield (latest := extrapolate(problem, latest, tol, budget))
    yield from _by_evaluations(problem, latest, tol, budget)


def _by_evaluations(problem: Problem, start: BackedUp, tol: float, budget: Budget) -> Attempts:
    """Go on from any values by policy iteration, with sweeps in between unless its rounds are quick."""
    v, backup = quick_rounds(problem, start, tol, budget, QUICK * sweep_work(problem, problem.n_actions))
    yield v, backup
    budget.spend()
    v = np.maximum(problem.evaluate(backup[2], v).v, low_start(problem))  # sweeps must begin too low
    yield v, problem.back_up(v)
    yield settle(problem, v, highest_first(v), tol, budget)


def _spreads_widely(problem: Problem) -> bool:
    """Whether the states are so few, and an action's outcomes so many, that any policy may reach the goal."""
    is_plain = problem.gamma < 1 and not problem.epsilon
    return is_plain and not problem.is_large and problem.dynamics.row_length > LONG_ROW


def _is_tangled_with_a_goal(problem: Problem, order: Integers) -> bool:
    """Whether episodes end, but a typical move skips many states, so that sweeping a few at a time fails."""
    if not (problem.can_end and problem.is_large) or problem.epsilon or problem.is_large_map:
        return False
    return problem.dynamics.is_tangled(problem.n_states, ranks(order))  # a map may be numbered in any way


def _has_loops_of_worth(problem: Problem) -> bool:
    """Whether the best plan may be to go round for ever, for more than the low start."""
    if problem.can_end and loops_cost(problem):
        return False
    return problem.best_step > min(problem.least_reward, 0.0)
