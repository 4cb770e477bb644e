"""Picking among a state's legal actions, written for speed.

A processor cannot guess which action is best, so these use selections and sums where branches would be
natural. `tiebreak` is a random whole number below 2**32.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.rules import exponential
from gridrl_agents.rules.scheduling import follow_visits, look_at
from gridrl_envs import sampling

if TYPE_CHECKING:
    from gridrl_agents.rules.agent import Agent
    from gridrl_agents.rules.base import Algorithm

Row = NDArray[np.float64]  # a number for each action
MOST_GUESSED = 512  # states


def toss(agent: Algorithm, chance: float) -> tuple[bool, int]:
    """True with this chance, and a tiebreak, from the high and the low bits of a single draw."""
    agent._stream = sampling.advance(agent._stream)
    bits = sampling.bits(agent._stream)
    if agent._is_users:  # its own code may have set any number
        chance = 1.0 if chance > 1 else chance if chance > 0 else 0.0
    # A whole number is quicker to compare, and the compiler works this one out before the loop.
    limit = math.ceil(chance * 2.0**32)
    return int(bits >> 32) < limit, int(bits & 0xFFFFFFFF)


def best_value(agent: Algorithm, values: Row, s: int) -> float:
    best = values[0] if agent.allowed(s, 0) else -math.inf
    for a in range(1, agent.n_actions):
        value = values[a] if agent.allowed(s, a) else -math.inf
        best = value if value > best else best
    return best


def n_tied(agent: Algorithm, values: Row, s: int, best: float) -> int:
    ties = 0
    for a in range(agent.n_actions):
        ties += (values[a] == best) & agent.allowed(s, a)
    return ties


def n_legal(agent: Algorithm, s: int) -> int:
    count = 0
    for a in range(agent.n_actions):
        count += agent.allowed(s, a)
    return count


def best_action(agent: Algorithm, values: Row, s: int, tiebreak: int) -> int:
    first = last = 0
    best = values[0] if agent.allowed(s, 0) else -math.inf
    for a in range(1, agent.n_actions):
        value = values[a] if agent.allowed(s, a) else -math.inf
        first = a if value > best else first
        last = a if value >= best else last
        best = value if value > best else best
    if first == last:
        return first
    skip = (tiebreak * n_tied(agent, values, s, best)) >> 32
    picked = passed = 0
    for a in range(agent.n_actions - 1):
        passed += (values[a] == best) & agent.allowed(s, a)
        picked += passed <= skip
    return picked


def guesses_pay(runs: int, n_states: int) -> bool:
    """Whether `best_action_again` is quicker for a table. A small one soon settles on its best actions."""
    return runs == 1 and n_states <= MOST_GUESSED


def best_action_again(agent: Agent, values: Row, s: int, tiebreak: int) -> int:
    """`best_action`, by checking the state's last answer. The processor goes on with that one meanwhile."""
    last, rival = int(agent._greedy_guesses[s]), -math.inf
    for ahead in range(1, agent.n_actions):
        a = (last + ahead) % agent.n_actions
        value = values[a] if agent.allowed(s, a) else -math.inf
        rival = value if ahead == 1 or value > rival else rival  # the first needs no comparison
    is_broken = agent._is_users and math.isnan(values[0])  # `best_action` then gives 0
    if values[last] > rival and agent.allowed(s, last) and not is_broken:
        return last
    a = agent._greedy_guesses[s] = best_action(agent, values, s, tiebreak)
    return a


def any_action(agent: Algorithm, s: int, tiebreak: int) -> int:
    skip = (tiebreak * n_legal(agent, s)) >> 32
    if not (agent._is_masked or agent._is_users):  # a user's rule may have its own `allowed`
        return skip
    picked = passed = 0
    for a in range(agent.n_actions - 1):
        passed += agent.allowed(s, a)
        picked += passed <= skip
    return picked


def drawn(chances: Row, u: float) -> int:
    """The action that `u` falls on, when the chances are laid end to end."""
    a = sampling.pick_outcome(chances, 0, len(chances), u)
    while chances[a] == 0 and a > 0:  # rounding can leave their sum just short of `u`
        a -= 1
    return int(a)


# ---- Probabilities. They are written to one row that the run keeps, which the next call overwrites. ----


def epsilon_greedy(agent: Algorithm, values: Row, s: int, epsilon: float) -> Row:
    """Tied actions share the greedy part."""
    best, pi = best_value(agent, values, s), agent._chance_row
    each, extra = epsilon / n_legal(agent, s), (1 - epsilon) / n_tied(agent, values, s, best)
    for a in range(agent.n_actions):
        pi[a] = each + extra * (values[a] == best) if agent.allowed(s, a) else 0.0
    return pi


def epsilon_greedy_value(agent: Algorithm, values: Row, s: int, epsilon: float) -> float:
    """The mean of `values` under an epsilon-greedy policy on them."""
    total = 0.0
    for a in range(agent.n_actions):
        total += values[a] if agent.allowed(s, a) else 0.0
    return (1 - epsilon) * best_value(agent, values, s) + epsilon * (total / n_legal(agent, s))


def softmax(agent: Algorithm, values: Row, s: int, temperature: float) -> Row:
    best, total, pi = best_value(agent, values, s), 0.0, agent._chance_row
    for a in range(agent.n_actions):
        pi[a] = math.exp((values[a] - best) / temperature) if agent.allowed(s, a) else 0.0
        total += pi[a]
    for a in range(agent.n_actions):
        pi[a] /= total
    return pi


def policy_odds(agent: Algorithm, preferences: Row, s: int, odds: Row) -> float:
    """Write a learned policy's softmax to `odds`, not yet divided by its sum. Gives that sum."""
    for a in range(agent.n_actions):
        odds[a] = preferences[a] if agent.allowed(s, a) else -math.inf
    return exponential.odds(odds, agent.n_actions, best_value(agent, odds, s))


def policy_softmax(agent: Algorithm, preferences: Row, s: int) -> Row:
    """The softmax of a learned policy. It may differ from `softmax` in the last bit."""
    pi = agent._chance_row
    total = policy_odds(agent, preferences, s, pi)
    for a in range(agent.n_actions):
        pi[a] /= total
    return pi


def given_chances(agent: Algorithm, s: int) -> Row:
    """The given policy. Where masks are seen only as the run goes, illegal actions give up their share."""
    total, pi = 0.0, agent._chance_row
    for a in range(agent.n_actions):
        pi[a] = agent._given_table[s, a] if agent._is_replaying or agent.allowed(s, a) else 0.0
        total += pi[a]
    if agent._is_masked:
        if total == 0:
            raise ValueError("the given policy has no legal action in a state that was reached")
        for a in range(agent.n_actions):
            pi[a] /= total
    return pi


def kept(agent: Algorithm, row: Row) -> Row:
    """The row, or for a user's rule, which may hold on to it, a copy."""
    if agent._is_users:
        return row.copy()
    return row


def chances_in(agent: Algorithm, s: int) -> Row:
    """The rule's `probabilities`, under the settings of that state."""
    before = look_at(agent, s)
    pi = agent.probabilities(s)
    follow_visits(agent, before)
    return pi


def exploration(agent: Agent, s: int) -> float:
    """Epsilon in this state or, under softmax, the temperature."""
    before = look_at(agent, s)
    value = max(agent.temperature, 1e-300) if agent._uses_softmax else agent.epsilon
    follow_visits(agent, before)
    return value
