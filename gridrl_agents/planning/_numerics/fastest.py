"""The default method: value iteration, arranged so that few sweeps are needed.

- Values start too low, and states are swept in place, outwards from the best ending.
- On a model with no chance, Dijkstra's method gives the order, and as a rule the values too.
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

import numpy as np

from gridrl_agents.core.policies import best_values, greedy_actions
from gridrl_agents.planning._numerics.budget import Budget
from gridrl_agents.planning._numerics.chain import Chain, GainAndBias
from gridrl_agents.planning._numerics.costs import (
    QUICK,
    QUICKEST,
    is_quick_to_evaluate,
    may_cost_less,
    sweep_work,
)
from gridrl_agents.planning._numerics.dynamics import WINDOW, Dynamics
from gridrl_agents.planning._numerics.kernels import (
    LONG_ROW,
    Backup,
    Flags,
    Floats,
    Integers,
    highest_first,
)
from gridrl_agents.planning._numerics.mixing import MOST_GAMMA, extrapolate, may_mix
from gridrl_agents.planning._numerics.passes import best_first, is_done, low_start, settle
from gridrl_agents.planning._numerics.quick_rounds import quick_rounds
from gridrl_agents.planning._numerics.window import ranks, sweep_outwards
from gridrl_agents.planning.improvement import improvements, loops_cost
from gridrl_agents.planning.problem import Problem

NEARLY_ONE = 1 - 1e-8
LOOP_EVALUATIONS, LOOP_SWEEPS = 8, 30  # around a loop that pays: the most evaluations, and the sweeps to each


def approach(problem: Problem, tol: float, budget: Budget) -> tuple[Floats, Backup]:
    """Values within `tol` of optimal, and their backup. At gamma 1 they are only a good start."""
    if may_mix(problem):
        return _without_a_goal(problem, tol, budget)

    v = np.full(problem.n_states, low := low_start(problem))
    if problem.has_chance:
        is_quick = _spreads_widely(problem) and is_quick_to_evaluate(problem)
        if is_quick and problem.n_actions == 1:  # there is no policy for sweeps to find
            return _by_evaluations(problem, v, problem.back_up(v), tol, budget)
        around_a_loop = _around_a_paying_loop(problem, v, low)
        order = _outwards(problem) if around_a_loop is None else around_a_loop
        if is_quick or _is_tangled_with_a_goal(problem):
            sweep_outwards(problem, v, order, len(v), low, tol, budget, on_a_map=False, briefly=is_quick)
            if is_quick:
                return _by_evaluations(problem, v, problem.back_up(v), tol, budget)
            if problem.gamma <= MOST_GAMMA:
                mixed, backup = extrapolate(problem, tol, budget, start=v)
                if budget.exceeded or is_done(problem, mixed, backup, tol):
                    return mixed, backup
    else:
        if _has_loops_of_worth(problem):  # sweeps would take long to find that worth
            v = np.maximum(problem.evaluate(greedy_actions(problem.reward)).v, v)
        order, v = best_first(problem, v)
        if budget.spend() and is_done(problem, v, backup := problem.back_up(v), tol):
            return v, backup
    return settle(problem, v, order, tol, budget)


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


def _without_a_goal(problem: Problem, tol: float, budget: Budget) -> tuple[Floats, Backup]:
    """Evaluate exactly if that is quick, and sweep with mixing if it is not."""
    most_work, start = QUICKEST * sweep_work(problem, actions=1), None
    if may_cost_less(problem, most_work):
        rewards = best_values(problem.reward)  # the backup of zeros
        v, backup = quick_rounds(problem, rewards, problem.back_up(rewards), tol, budget, most_work)
        if budget.exceeded or is_done(problem, v, backup, tol):
            return v, backup
        start = None if v is rewards else v
    v, backup = extrapolate(problem, tol, budget, start)
    return _by_evaluations(problem, v, backup, tol, budget)


def _by_evaluations(
    problem: Problem, v: Floats, backup: Backup, tol: float, budget: Budget
) -> tuple[Floats, Backup]:
    """Go on from any values by policy iteration, with sweeps in between unless its rounds are quick."""
    if is_done(problem, v, backup, tol):
        return v, backup
    v, backup = quick_rounds(problem, v, backup, tol, budget, QUICK * sweep_work(problem, problem.n_actions))
    if not is_done(problem, v, backup, tol) and budget.spend():
        v = np.maximum(problem.evaluate(backup[2], v).v, low_start(problem))
        backup = problem.back_up(v)
    if budget.exceeded or is_done(problem, v, backup, tol):
        return v, backup
    return settle(problem, v, highest_first(v), tol, budget)


def _spreads_widely(problem: Problem) -> bool:
    """Whether the states are so few, and an action's outcomes so many, that any policy may reach the goal."""
    is_plain = problem.gamma < 1 and not problem.epsilon
    return is_plain and not problem.is_large and problem.dynamics.row_length > LONG_ROW


def _is_tangled_with_a_goal(problem: Problem) -> bool:
    """Whether episodes end, but a typical move skips many states, so that sweeping a few at a time fails."""
    return problem.can_end and problem.is_large and not problem.epsilon and not problem.is_large_map


def _around_a_paying_loop(problem: Problem, v: Floats, low: float) -> Integers | None:
    """The states by distance from the best reward, if earning it again and again beats every ending.

    The nearest of them then get their values in `v`.
    """
    if problem.epsilon or problem.gamma == 1 or not problem.is_large_map:
        return None
    for_ever = problem.best_step / (1 - problem.gamma)
    # A tenth of that is more than a reward which is paid only once, such as a coin, would bring.
    to_beat = max(problem.dynamics.reward[problem.routes.ending_pairs].max(initial=-np.inf), for_ever / 10)
    if for_ever <= to_beat and problem.can_finish:
        return None
    order = _by_reward(problem, np.arange(problem.n_states), problem.legal)
    nearest = _solve_apart(problem, order, WINDOW**2, low)
    if nearest.max() <= to_beat and problem.can_finish:
        return None
    v[order[: len(nearest)]] = nearest
    return order


def _solve_apart(problem: Problem, order: Integers, count: int, low: float) -> Floats:
    """The best values of the first `count` states of `order`, if all the others are worth `low`.

    Around a loop, sweeps alone would need many times 1 / (1 - gamma) rounds to raise them that far.
    """
    actions, gamma, states = problem.n_actions, problem.gamma, np.arange(count)
    part = problem.dynamics.select(order[:count] * actions, actions, ranks(order), 1.0)
    next_state, onward = part.next_state[: part.offsets[-1]], part.onward[: part.offsets[-1]]
    outside = next_state >= count
    leaving = np.add.reduceat(onward * outside, part.offsets[:-1].astype(np.intp))
    ending = leaving + problem.dynamics.ending.reshape(problem.shape)[order[:count]].ravel()
    columns = next_state * ~outside, onward * ~outside, part.reward + gamma * low * leaving, ending
    part = Dynamics(part.offsets, *columns).sealed()
    v = np.full(count, low)
    for _ in range(LOOP_EVALUATIONS):
        for _ in range(LOOP_SWEEPS):
            v = part.sweep_in_place(v, gamma, 1.0, np.zeros((count, actions)))
        chain = Chain(part, part.back_up(v, gamma)[2][None], states, gamma)
        v, before = chain.evaluate(chain.reward).bias[chain.node[0]], v
        if np.allclose(v, before, 1e-12, 0):
            break
    return v


def _has_loops_of_worth(problem: Problem) -> bool:
    """Whether the best plan may be to go round for ever, for more than the low start."""
    if problem.can_end and loops_cost(problem):
        return False
    return problem.best_step > min(problem.least_reward, 0.0)


def _outwards(problem: Problem) -> Integers:
    """The states by distance from the best ending; those with none, by distance from the best reward."""
    routes = problem.routes
    goals = routes.ending_pairs
    endings = np.flatnonzero(problem.model.terminated)
    prizes = problem.model.reward[endings[np.searchsorted(endings, problem.model.offsets[goals])]]
    order, action = routes.search(problem.legal, goals, prizes)
    if len(order) == problem.n_states:
        return order
    others = _by_reward(problem, np.flatnonzero(action < 0), problem.legal & (action < 0)[:, None])
    return np.concatenate([others, order])


def _by_reward(problem: Problem, states: Integers, allowed: Flags) -> Integers:
    """These states, by distance from the best reward that they can get by `allowed` actions."""
    goals = states * problem.n_actions + problem.reward[states].argmax(axis=1)
    return problem.routes.search(allowed, goals, problem.dynamics.reward[goals])[0]
