"""MC Basic: policy iteration with action values estimated from episodes. Zhao, section 5.2."""

from collections.abc import Callable, Iterator

import numpy as np

from gridrl_agents.planning._numerics.kernels import Floats, Integers, PolicyTable
from gridrl_agents.planning.problem import Problem, average, distance
from gridrl_agents.planning.solution import near_best
from gridrl_agents.planning.textbook import Sweep

SAMPLED_IMPROVEMENTS = 50  # noise can keep actions that are about as good taking turns for ever
AT_ONCE = 1_000_000  # episodes


def mc_basic(
    problem: Problem, policy: PolicyTable, length: int, episodes: int | None, seed: int
) -> Iterator[Sweep]:
    """Average the returns of episodes from every state and action, and make the policy greedy by them."""
    model, states = problem.model, np.arange(problem.n_states)
    noisy = len(model.prob) > problem.legal.size or model.noise is not None or problem.epsilon > 0
    sampled = 1000 if problem.legal.size <= 200 else 100  # episodes from each state and action
    rng, v, tried = np.random.default_rng(seed), np.zeros(problem.n_states), set[bytes]()
    while policy.tobytes() not in tried and not (noisy and len(tried) == SAMPLED_IMPROVEMENTS):
        tried.add(policy.tobytes())
        pi = problem.probabilities(policy)
        count = episodes or (sampled if noisy or policy.ndim == 2 else 1)
        q = mean_returns(problem, pi, length, count, rng)
        v, old_v = average(q, pi), v
        yield Sweep(problem, "evaluation", v, distance(v, old_v), policy, estimated=q)

        best = near_best(problem, q, q.max(axis=1))
        current = pi.argmax(axis=1)
        policy = np.where(best[states, current], current, best.argmax(axis=1))  # a tie changes nothing
        yield Sweep(problem, "improvement", v, 0.0, policy, estimated=q)


def mean_returns(
    problem: Problem, pi: Floats, length: int, episodes: int, rng: np.random.Generator
) -> Floats:
    """(states, actions): the mean return of episodes that start so and follow `pi`, cut off at `length`."""
    model, firsts, totals = problem.model, np.flatnonzero(problem.legal), np.zeros(pi.size)
    draw_outcome = _drawing(model.prob, model.offsets, rng)
    draw_pair = _drawing(pi.ravel(), np.arange(0, pi.size + 1, problem.n_actions), rng)
    at_once = max(1, AT_ONCE // len(firsts))
    for done in range(0, episodes, at_once):
        pair: Integers = np.tile(firsts, min(at_once, episodes - done))
        began = pair
        for step in range(length):
            outcome = draw_outcome(pair)
            reward = model.reward[outcome]
            if model.noise is not None:
                reward = rng.normal(reward, model.noise[outcome])
            totals += problem.gamma**step * np.bincount(began, reward, pi.size)
            going = ~model.terminated[outcome]
            began, pair = began[going], draw_pair(model.next_state[outcome[going]])
            if not len(pair):
                break
    return np.where(problem.legal, totals.reshape(pi.shape) / episodes, -np.inf)


def _drawing(chances: Floats, offsets: Integers, rng: np.random.Generator) -> Callable[[Integers], Integers]:
    """A function that draws an entry of each given row. Row i is `chances[offsets[i] : offsets[i + 1]]`."""
    possible = np.flatnonzero(chances)
    sums, bounds = np.append(0, np.cumsum(chances[possible])), np.searchsorted(possible, offsets)

    def draw(rows: Integers) -> Integers:
        found = np.searchsorted(sums, sums[bounds[rows]] + rng.random(len(rows)), side="right") - 1
        return possible[np.minimum(found, bounds[rows + 1] - 1)]

    return draw
