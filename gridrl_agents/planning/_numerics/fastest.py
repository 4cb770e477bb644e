"""The default method: value iteration, arranged so that few sweeps are needed.

- Values start too low, and states are swept in place, outwards from the best ending. On a map with no
  chance and equal steps, that is exact after one sweep.
- On a large model with no chance, Dijkstra's method gives the order, and as a rule the values too.
- Only a window of states is swept. It moves on as the nearest settle, so the work for each state does not
  grow with the map. Staying put is solved in closed form, and most sweeps try only the greedy actions.
- If only a few states are left unsettled, they are repaired one by one.
- If that order was poor, states are sorted by value. If sweeps are slow, the greedy policy is evaluated
  exactly between them.
- A model with no ending may mix fast. Its values then soon differ from the truth by a constant, which
  can be added in one go.
- On a map where the best plan is a loop that pays, the states around that loop are solved exactly first.

None of this is trusted: the answer is judged by the residual of a plain backup.
"""

import copy
import math

import numpy as np

from gridrl_agents.core.policies import greedy_actions
from gridrl_agents.planning._numerics.budget import Budget
from gridrl_agents.planning._numerics.chain import Chain, GainAndBias
from gridrl_agents.planning._numerics.dynamics import Dynamics
from gridrl_agents.planning._numerics.kernels import ROUNDING, Backup, Flags, Floats, Integers, Tiered, frozen
from gridrl_agents.planning._numerics.repair import repaired
from gridrl_agents.planning._numerics.window import WINDOW, is_tangled, ranks, sweep_outwards
from gridrl_agents.planning.improvement import improvements, loops_cost
from gridrl_agents.planning.problem import Problem, distance

NEARLY_ONE = 1 - 1e-8
LONG_EPISODE = 1e9  # steps; it sets the low start at gamma 1
ORDERS = 8  # to try before evaluating exactly, unless sweeps prove slow
LOOP_EVALUATIONS, LOOP_SWEEPS = 8, 30  # around a loop that pays: the most evaluations, and the sweeps to each
PATIENCE = 6  # steps in which an error must halve, for extrapolation to go on


def approach(problem: Problem, tol: float, budget: Budget) -> tuple[Floats, Backup]:
    """Values within `tol` of optimal, and their backup. At gamma 1 they are only a good start."""
    low = min(problem.least_reward, 0.0) * (1 / (1 - problem.gamma) if problem.gamma < 1 else LONG_EPISODE)

    def is_done(v: Floats, backup: Backup) -> bool:
        new_v = np.maximum(backup[1], low)
        if problem.gamma < 1:
            return problem.settled(v, distance(v, new_v), tol)
        return np.allclose(v, new_v, 1e-13, 1e-13 * problem.largest_reward)

    if not (problem.epsilon or problem.can_end or _is_large_map(problem)):
        v, backup = _extrapolate(problem, tol, budget)
        if budget.exceeded or is_done(v, backup):
            return v, backup

    v, certain = np.full(problem.n_states, low), problem.n_states > WINDOW**2 and not problem.has_chance
    if certain:
        if _has_loops_of_worth(problem):  # sweeps would take long to find that worth
            v = np.maximum(problem.evaluate(greedy_actions(problem.reward)).v, v)
        order, v = _best_first(problem, v)
        if budget.spend() and is_done(v, backup := problem.back_up(v)):
            return v, backup
    else:
        around_a_loop = _around_a_paying_loop(problem, v, low)
        order = _outwards(problem) if around_a_loop is None else around_a_loop
    evaluated, residual, passes = np.full_like(v, -np.inf), math.inf, 0
    tried: set[int] = set()
    on_a_map, ring = problem.n_states <= WINDOW**2, math.isqrt(problem.n_states)
    while True:
        on_time, on_a_map = sweep_outwards(problem, v, order, ring, low, tol, budget, on_a_map)
        passes += 1
        # If an early pass is quick but leaves work undone, the window moved on too soon. Widen it.
        ring = problem.n_states if on_time and evaluated.max() == -np.inf else math.isqrt(problem.n_states)
        v, backup = repaired(problem, v, tol, budget)
        if is_done(v, backup) or budget.exceeded:
            return v, backup
        last_residual, residual = residual, distance(v, np.maximum(backup[1], low))
        if (passes >= ORDERS or not (on_time or residual < last_residual / 100)) and budget.spend():
            greedy = problem.routes.finishing(backup[2], problem.legal) if problem.gamma == 1 else backup[2]
            # Values only ever rise, so a policy that comes again or does no better is optimal. The test is
            # not on `v`, which rounding can push up a little in every pass.
            if (fingerprint := hash(greedy.tobytes())) in tried:
                return evaluated, problem.back_up(evaluated)
            tried.add(fingerprint)
            exact = problem.evaluate(greedy, v).v
            has_risen = (exact > evaluated + ROUNDING * np.abs(v)).any()
            evaluated = np.maximum(np.maximum(exact, evaluated), low)
            if is_done(evaluated, backup := problem.back_up(evaluated)) or not has_risen:
                return evaluated, backup
            v = np.maximum(evaluated, v)
        order, v = _best_first(problem, v) if certain else (order[_highest_first(v[order])], v)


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


def _extrapolate(problem: Problem, tol: float, budget: Budget) -> tuple[Floats, Backup]:
    """Truncated policy iteration that finds the error common to all states at once, while that helps."""
    gamma, states = problem.gamma, np.arange(problem.n_states, dtype=np.uint32)
    policy: Integers = greedy_actions(problem.reward)
    v, rounds = problem.dynamics.reward[states * problem.n_actions + policy], []  # the backup of zeros
    while True:
        _, new_v, greedy = backup = problem.back_up(v)
        change = new_v - v
        lowest, highest = float(change.min()), float(change.max())
        rounds.append(highest - lowest)
        if not budget.spend() or problem.settled(v, max(highest, -lowest), tol) or not _halving(rounds):
            return v, backup
        # Evaluate roughly while the policy is still changing much.
        changing = np.count_nonzero(greedy != policy) / len(v)
        enough = max(3 * rounds[-1] * changing * (changing > 1e-3), problem.residual_for(tol) / 2)
        following = problem.dynamics.select(states * problem.n_actions + greedy, 1, states[:0], gamma)
        policy, changes = greedy, rounds[-1:]
        v, drift = new_v, gamma * float(change.mean())
        while changes[-1] > enough and _halving(changes) and budget.spend():
            largest, mean = _relax(len(following.onward), following, drift, v)
            changes.append(largest)
            drift += mean / 2  # sweeping in place about doubles a common change
        v += drift / (1 - gamma)


@Tiered
def _relax(dynamics: Dynamics, drift: float, v: Floats) -> tuple[float, float]:
    """One sweep of a policy in place, with `drift` off each reward. Gives the largest and mean change."""
    offsets, next_state, weight, reward, _ = dynamics
    largest = total = 0.0
    for s in range(len(v)):
        value = reward[s] - drift
        for outcome in range(offsets[s], offsets[s + 1]):
            value += weight[outcome] * v[next_state[outcome]]
        largest, total = max(largest, abs(value - v[s])), total + (value - v[s])
        v[s] = value
    return largest, total / len(v)


def _is_large_map(problem: Problem) -> bool:
    return problem.n_states > WINDOW**2 and not is_tangled(problem.dynamics, problem.n_states)


def _around_a_paying_loop(problem: Problem, v: Floats, low: float) -> Integers | None:
    """The states by distance from the best reward, if earning it again and again beats every ending.

    The nearest of them then get their values in `v`.
    """
    if problem.epsilon or problem.gamma == 1 or not _is_large_map(problem):
        return None
    reward, may_end = problem.dynamics.reward, problem.dynamics.ending > 0
    for_ever = reward.max(where=~may_end, initial=-np.inf) / (1 - problem.gamma)
    # A tenth of that is more than a reward which is paid only once, such as a coin, would bring.
    to_beat = max(reward.max(where=may_end, initial=-np.inf), for_ever / 10)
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
    part = Dynamics._make(map(frozen, (part.offsets, *columns)))
    v = np.full(count, low)
    for _ in range(LOOP_EVALUATIONS):
        for _ in range(LOOP_SWEEPS):
            v = part.sweep_in_place(v, gamma, 1.0, np.zeros((count, actions)))
        chain = Chain(part, part.back_up(v, gamma)[2][None], states, gamma)
        v, before = chain.evaluate(chain.reward).bias[chain.node[0]], v
        if np.allclose(v, before, 1e-12, 0):
            break
    return v


def _highest_first(values: Floats) -> Integers:
    """A stable `argsort` of the values' leading digits. Sorting whole numbers is far quicker."""
    bits, last = (-values).view(np.int64), (1 << len(values).bit_length()) - 1
    rising = bits ^ ((bits >> 63) & (2**63 - 1))  # these are in the same order as the floats
    return np.sort((rising & ~last) | np.arange(len(values))) & last


def _halving(errors: list[float]) -> bool:
    return len(errors) <= PATIENCE or errors[-1] < errors[-1 - PATIENCE] / 2


def _has_loops_of_worth(problem: Problem) -> bool:
    """Whether the best plan may be to go round for ever, for more than the low start."""
    if problem.can_end and loops_cost(problem):
        return False
    _, _, _, reward, ending = problem.dynamics
    return bool(((reward > min(problem.least_reward, 0.0)) & (ending == 0)).any())


def _best_first(problem: Problem, v: Floats) -> tuple[Integers, Floats]:
    """Dijkstra's order, and `v` raised to the values that it finds."""
    order, found = problem.routes.best_first(problem.back_up(v)[1], problem.gamma)
    return order, np.maximum(v, found)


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
