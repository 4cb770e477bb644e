"""Policy improvement that is right at gamma = 1 too.

There the book's greedy step can stall: every action may be worth -inf, and a loop that pays nothing ties
with the costly exit that it should replace. So actions are compared as they would be for gamma just below 1:
by gain, ties by bias, and ties again by the next term of that series (Veinott's method; Puterman,
Markov Decision Processes, chapter 10). With gamma < 1 only the bias is left, and this is the greedy step.
"""

from collections.abc import Iterator

import numpy as np

from gridrl_agents.planning._numerics.chain import GainAndBias
from gridrl_agents.planning._numerics.kernels import Floats, Integers, PolicyTable
from gridrl_agents.planning.problem import Problem

NOISE = 1e-12  # a smaller relative advantage is a tie, so that equal policies do not take turns


def improve(problem: Problem, policy: PolicyTable, value: GainAndBias) -> Integers:
    """A better table of actions than `policy`, whose exact `value` is given, or the same if it is optimal."""
    states, candidates = np.arange(problem.n_states), problem.legal
    for reward, term in _terms(problem, policy, value):
        q = np.where(candidates, problem.lookahead.paying(reward).back_up(term, problem.gamma)[0], -np.inf)
        noise = NOISE * problem.lookahead.paying(np.abs(reward)).back_up(np.abs(term), problem.gamma)[0]
        best = q.argmax(axis=1)
        candidates = candidates & (q + noise >= (q - noise)[states, best, None])
        if policy.ndim == 1 and not (keep := candidates[states, policy.astype(int)]).all():
            return np.where(keep, policy, best)
    return policy.astype(int) if policy.ndim == 1 else candidates.argmax(axis=1)


def _terms(problem: Problem, policy: PolicyTable, value: GainAndBias) -> Iterator[tuple[Floats, Floats]]:
    """The rewards and state values to compare actions by, weightiest first."""
    nothing = np.zeros(problem.shape)
    if value.gain.any():
        yield nothing, value.gain
    yield np.where(problem.legal, problem.reward, 0.0), value.bias
    # The last term matters only if nothing ends, or a loop that costs nothing might spare some state a loss.
    spared = (value.bias[value.gain == 0] < 0).any() and not loops_cost(problem)
    if problem.gamma == 1 and (spared or (value.gain.any() and not problem.episodic)):
        chain = problem.chain(policy)
        yield nothing, chain.evaluate(-value.bias[chain.state]).bias[chain.node[0]]


def loops_cost(problem: Problem) -> bool:
    """Whether every action that cannot end the episode has a cost."""
    return problem.best_step < 0


def improvements(
    problem: Problem, policy: PolicyTable, guess: Floats | None = None
) -> Iterator[tuple[PolicyTable, GainAndBias, Integers]]:
    """Each policy of policy iteration with its exact value and its successor, up to an optimal one."""
    tried = set()
    while (fingerprint := hash(policy.astype(np.float64).tobytes())) not in tried:
        tried.add(fingerprint)
        value = problem.evaluate(policy, guess)
        better = improve(problem, policy, value)
        yield policy, value, better
        policy, guess = better, value.bias


def action_values(problem: Problem, value: GainAndBias) -> Floats:
    """q for an exact value. An action that risks both infinities is worth the one that weighs more."""
    q = problem.lookahead.back_up(value.v, problem.gamma)[0]
    if value.gain.min() < 0 < value.gain.max():
        moves = problem.lookahead.paying(np.zeros(problem.shape))
        gain, size = (moves.back_up(term, 1.0)[0] for term in (value.gain, np.abs(value.gain)))
        gain[(np.abs(gain) <= NOISE * size) | ~problem.legal] = 0.0
        q = GainAndBias(gain, problem.lookahead.back_up(value.bias, 1.0)[0]).v
    return q
