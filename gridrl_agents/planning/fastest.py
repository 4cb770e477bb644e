"""The default method: value iteration, arranged so that few sweeps are needed.

- Values start too low, and states are swept in place, outwards from the best ending. On a map with no
  chance and equal steps, that is exact after one sweep.
- A state's stale neighbours are assumed to be about to change as much as it does, which takes most of
  the error out of a slippery map at once.
- If sweeps stop helping, states are sorted by value. If that fails, the greedy policy is evaluated exactly.
- A model with no ending may mix fast. Its values then soon differ from the truth by a constant, which
  can be added in one go.

None of this is trusted: the answer is judged by the residual of a plain backup.
"""

import copy
from collections import deque
from typing import Any

import numpy as np

from gridrl_agents.planning.chain import Evaluation
from gridrl_agents.planning.improvement import improvements, loops_cost
from gridrl_agents.planning.problem import Problem, distance
from gridrl_agents.planning.table import ROUNDING, Floats, Integers
from gridrl_agents.planning.tiered import Tiered

NEARLY_ONE = 1 - 1e-8
LONG_EPISODE = 1e9  # steps; it sets the low start at gamma 1
BOLD = 3.0  # how many times over a change may be made, in the hope that stale neighbours follow
PATIENCE = 5  # sweeps in which the residual must halve
SORTINGS = 2  # orders to try before an exact evaluation


class Budget:
    """Counts passes over the model, of whatever kind, up to a limit."""

    def __init__(self, limit: int) -> None:
        self.limit, self.spent, self.exceeded = limit, 0, False

    def spend(self) -> bool:
        """Count one more sweep, if one is left."""
        self.exceeded = self.spent == self.limit
        self.spent += not self.exceeded
        return not self.exceeded


def approach(problem: Problem, tol: float, budget: Budget) -> tuple[Floats, tuple[Floats, Floats, Integers]]:
    """Values within `tol` of optimal, and their backup. At gamma 1 they are only a good start."""
    steps = 1 / (1 - problem.gamma) if problem.gamma < 1 else LONG_EPISODE
    low, high = min(problem.least_reward, 0.0) * steps, max(problem.most_reward, 0.0) * steps
    if not problem.epsilon and not problem.table.ending.any():
        v, backup = _extrapolate(problem, tol, budget)
        if budget.exceeded or problem.settled(v, distance(v, backup[1]), tol):
            return v, backup

    v, order = np.full(problem.n_states, low), _outwards(problem)
    evaluated, sortings, boldness = np.full(problem.n_states, -np.inf), 0, BOLD
    while True:
        calm = _sweep_while_it_helps(problem, v, order, (low, high), boldness, tol, budget)
        _, new_v, greedy = backup = problem.back_up(v)
        if budget.exceeded or (calm and problem.gamma == 1):
            return v, backup
        if problem.gamma < 1 and problem.settled(v, distance(v, new_v), tol):
            return v, backup
        sortings += 1
        if sortings > SORTINGS and budget.spend():
            # From a policy's value, plain sweeps can only rise. So each evaluation beats the last.
            v, boldness = np.maximum(problem.evaluate(greedy, v).v, low), 1.0
            if not (v > evaluated + ROUNDING * np.abs(v)).any():
                return v, problem.back_up(v)
            evaluated = np.maximum(v, evaluated)
        order = order[np.argsort(-v[order], kind="stable")]


def approach_undiscounted(problem: Problem, budget: Budget) -> tuple[Floats, Integers]:
    """Values and a policy at gamma 1 that are optimal or nearly so."""
    if not (loops_cost(problem) and problem.table.ending.any()):
        problem = copy.copy(problem)  # sweeps might not settle, or settle on the wrong values
        problem.gamma = NEARLY_ONE
    v, (_, _, greedy) = approach(problem, 0.0, budget)
    return v, greedy


def finish(problem: Problem, v: Floats, policy: Integers, budget: Budget) -> tuple[Evaluation, Integers]:
    """The optimal values and an optimal policy, by policy iteration from nearly optimal ones."""
    value, steps = Evaluation(np.zeros_like(v), v), improvements(problem, policy, v)
    while budget.spend():
        tried, value, policy = next(steps, (policy, value, policy))  # type: ignore[assignment]
        if np.array_equal(tried, policy):
            break
    return value, policy


def _extrapolate(
    problem: Problem, tol: float, budget: Budget
) -> tuple[Floats, tuple[Floats, Floats, Integers]]:
    """Truncated policy iteration that adds the constant error at once (MacQueen's bounds), while that helps."""
    gamma, states = problem.gamma, np.arange(problem.n_states, dtype=np.uint32)
    v, last_spread, policy = np.zeros(problem.n_states), np.inf, np.full(problem.n_states, -1)
    while True:
        _, new_v, greedy = backup = problem.back_up(v)
        spread = np.ptp(new_v - v)
        if not budget.spend() or problem.settled(v, distance(v, new_v), tol) or spread > 0.9 * last_spread:
            return v, backup
        # Evaluate roughly while the policy is still changing much.
        changed = np.mean(greedy != policy)
        enough = max(spread * changed / 10, problem.residual_for(tol))
        following = problem.table.select(states * problem.n_actions + greedy, 1, states)
        last_spread, policy, spreads = spread, greedy, [spread]
        while spreads[-1] > enough and _halving(spreads) and budget.spend():
            v, new_v = new_v, following.back_up(new_v, gamma)[1]
            spreads.append(np.ptp(new_v - v))
        change = new_v - v
        v = new_v + gamma / (1 - gamma) * (change.min() + change.max()) / 2


def _halving(residuals: Any) -> bool:
    return len(residuals) <= PATIENCE or residuals[-1] < residuals[-1 - PATIENCE] / 2


def _outwards(problem: Problem) -> Integers:
    """The states by distance from the best ending; those with none, by distance from the best reward."""
    routes, reward = problem.routes, problem.table.reward
    goals = routes.ending_pairs
    endings = np.flatnonzero(problem.model.terminated)
    prizes = problem.model.reward[endings[np.searchsorted(endings, problem.model.offsets[goals])]]
    order, action = routes.search(problem.legal, goals, prizes)
    if len(order) == problem.n_states:
        return order
    rest = np.flatnonzero(action < 0)
    goals = rest * problem.n_actions + problem.reward[rest].argmax(axis=1)
    others, _ = routes.search(problem.legal & (action < 0)[:, None], goals, reward[goals])
    return np.concatenate([others, order])


def _sweep_while_it_helps(
    problem: Problem,
    v: Floats,
    order: Integers,
    limits: tuple[float, float],
    boldness: float,
    tol: float,
    budget: Budget,
) -> bool:
    """Improve `v` in place. True if it has stopped changing."""
    rank = np.empty(problem.n_states, np.uint32)
    rank[order] = np.arange(problem.n_states, dtype=np.uint32)
    table = problem.table.select(order * problem.n_actions, problem.n_actions, rank)
    ordered, residuals, calm = v[order], deque[float](maxlen=PATIENCE + 1), False
    while not calm and _halving(residuals) and budget.spend():
        arguments = (*table[:4], problem.gamma, problem.epsilon, boldness, *limits, ordered)
        largest, total = _sweep(len(table.onward), *arguments)
        residuals.append(total)
        calm = largest <= problem.residual_for(tol)
    v[order] = ordered
    return calm


@Tiered
def _sweep(
    offsets: Any,
    next_state: Any,
    onward: Any,
    reward: Any,
    gamma: float,
    epsilon: float,
    boldness: float,
    low: float,
    high: float,
    v: Any,
) -> tuple[float, float]:
    """One sweep in place. Returns the largest change and the sum of the changes, rounding aside."""
    actions = len(reward) // len(v)
    largest = total = 0.0
    for s in range(len(v)):
        best, chosen, summed, legal = -np.inf, np.uint32(s * actions), 0.0, 0
        for a in range(actions):
            pair = np.uint32(s * actions + a)
            future = 0.0
            for outcome in range(offsets[pair], offsets[pair + 1]):
                future += onward[outcome] * v[next_state[outcome]]
            q = reward[pair] + gamma * future
            chosen = pair if q > best else chosen
            best = max(best, q)
            if epsilon and q > -np.inf:
                summed, legal = summed + q, legal + 1
        if epsilon:
            best = (1 - epsilon) * best + epsilon * summed / legal
        change = best - v[s]
        if abs(change) <= ROUNDING / 2 * (abs(best) + abs(reward[chosen])):
            v[s] = min(max(best, low), high)
            continue

        # Staying put is solved exactly; moves to states not yet swept are treated likewise, within reason.
        stays = stale = 0.0
        for outcome in range(offsets[chosen], offsets[chosen + 1]):
            stays += onward[outcome] * (next_state[outcome] == s)
            stale += onward[outcome] * (next_state[outcome] > s)
        leaves = 1 - gamma * (1 - epsilon) * stays
        fresh = leaves - gamma * (1 - epsilon) * stale
        share = fresh if fresh * boldness >= leaves else leaves
        new = min(max(best + change * (1 / max(share, 1e-15) - 1), low), high)
        moved = min(abs(change), abs(new - v[s]))
        largest, total = max(largest, moved), total + moved
        v[s] = new
    return largest, total
