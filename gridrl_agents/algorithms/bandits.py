"""Two ways to explore a bandit (Sutton & Barto, chapter 2). On an env with several states, each is its own.

The book's epsilon-greedy method with sample averages is `QLearning(alpha=Visits())`.
"""

import math

from gridrl_agents.core.schedules import Visits
from gridrl_agents.rules import ACTIONS, STATES, Agent, PolicyAgent, setting, table
from gridrl_agents.rules.choosing import Row, epsilon_greedy, kept
from gridrl_agents.rules.declare import Scheduled
from gridrl_agents.rules.scheduling import state_visits


class UCB(Agent):
    """Upper-confidence-bound selection (section 2.7), on sample averages of the reward.

    A_t = argmax_a [Q(a) + c sqrt(ln t / N(a))], and an action that was never tried goes first
    """

    alpha: Scheduled = setting(Visits(), "step size; by default the sample average", low=0, high=1)
    epsilon: Scheduled = 0.0
    c: Scheduled = setting(2.0, "weight of the uncertainty", low=0)

    bounds = table(ACTIONS)

    _needs_visits = True
    _takes_features = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._uses_softmax or self._uses_bonus:
            raise ValueError("UCB does its own exploring, so drop temperature and bonus, and set c")

    def probabilities(self, s: int) -> Row:
        log_t = math.log(state_visits(self, s) + 1.0)
        for a in range(self.n_actions):
            n = self.visits[s, a]
            self.bounds[a] = self.q[s, a] + self.c * math.sqrt(log_t / n) if n else math.inf
        return kept(self, epsilon_greedy(self, self.bounds, s, self.epsilon))

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        self.update(s, a, reward)


class GradientBandit(PolicyAgent):
    """The gradient bandit algorithm (section 2.8).

    H(b) <- H(b) + alpha (R - mean R) (1[b = A] - pi(b)) for every b, where the mean includes this reward
    """

    baseline: bool = setting(True, "subtract a learned baseline from the reward or the return")

    H = table(STATES, ACTIONS)
    mean_reward = table(STATES)

    _needs_visits = True

    def preferences(self, s: int) -> Row:
        return self.H[s]

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        if self.baseline:
            self.mean_reward[s] += (reward - self.mean_reward[s]) / state_visits(self, s)
        pi = self.probabilities(s)
        for b in range(self.n_actions):
            self.H[s, b] += self.alpha * (reward - self.mean_reward[s]) * ((a == b) - pi[b])
