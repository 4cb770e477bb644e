"""The order in which to sweep the states: outwards from the best ending, or from a loop that pays."""

import numpy as np

from gridrl_agents.planning._numerics.chain import Chain
from gridrl_agents.planning._numerics.dynamics import WINDOW, Dynamics
from gridrl_agents.planning._numerics.kernels import Flags, Floats, Integers
from gridrl_agents.planning._numerics.window import ranks
from gridrl_agents.planning.problem import Problem

LOOP_EVALUATIONS, LOOP_SWEEPS = 8, 30  # around a loop that pays: the most evaluations, and the sweeps to each


def first_order(problem: Problem, v: Floats, low: float) -> Integers:
    """The states, nearest first. `v` holds the value `low`, and is raised around a loop that pays."""
    around_a_loop = _around_a_paying_loop(problem, v, low)
    return _outwards(problem) if around_a_loop is None else around_a_loop


def from_best_reward(problem: Problem) -> Integers:
    """All the states, by distance from the best reward that they can get."""
    return _by_reward(problem, np.arange(problem.n_states), problem.legal)


def _outwards(problem: Problem) -> Integers:
    """The states by distance from the best ending; those with none, by distance from the best reward."""
    goals = problem.ending_pairs
    endings = np.flatnonzero(problem.model.terminated)
    prizes = problem.model.reward[endings[np.searchsorted(endings, problem.model.offsets[goals])]]
    order, action = problem.routes.search(problem.legal, goals, prizes)
    if len(order) == problem.n_states:
        return order
    others = _by_reward(problem, np.flatnonzero(action < 0), problem.legal & (action < 0)[:, None])
    return np.concatenate([others, order])


def _by_reward(problem: Problem, states: Integers, allowed: Flags) -> Integers:
    """These states, by distance from the best reward that they can get by `allowed` actions."""
    goals = states * problem.n_actions + problem.reward[states].argmax(axis=1)
    return problem.routes.search(allowed, goals, problem.dynamics.reward[goals])[0]


def _around_a_paying_loop(problem: Problem, v: Floats, low: float) -> Integers | None:
    """The states by distance from the best reward, if earning it again and again beats every ending.

    The nearest of them then get their values in `v`.
    """
    if problem.epsilon or problem.gamma == 1 or not problem.is_large_map or _only_goes_on(problem):
        return None
    for_ever = problem.best_step / (1 - problem.gamma)
    # A tenth of that is more than a reward which is paid only once, such as a coin, would bring.
    to_beat = max(problem.dynamics.reward[problem.ending_pairs].max(initial=-np.inf), for_ever / 10)
    if for_ever <= to_beat and problem.can_finish:
        return None
    order = from_best_reward(problem)
    nearest = _solve_apart(problem, order, WINDOW**2, low)
    if nearest.max() <= to_beat and problem.can_finish:
        return None
    v[order[: len(nearest)]] = nearest
    return order


def _only_goes_on(problem: Problem) -> bool:
    """Whether nearly all moves go one way through the states, as when time is a part of the state."""
    jumps = problem.dynamics.sample(problem.n_states)[1]
    return bool(max((jumps > 0).mean(), (jumps < 0).mean()) > 0.95)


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
