"""Eligibility traces, in their tabular form (Sutton & Barto, chapter 12)."""

from gridrl_agents.rules import Agent, OffPolicyAgent, Predictor
from gridrl_agents.rules.memory import Traces
from gridrl_agents.rules.predictor import NO_ACTION


class TDLambda(Traces, Predictor):
    """TD(lambda) prediction (section 12.2).

    delta = R + gamma V(S') - V(S);  V(s) <- V(s) + alpha delta z(s), for every s
    """

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.state_value(next_s)
        delta = reward + self.gamma * future - self.state_value(s)
        self.mark(s, NO_ACTION)
        for i in range(self.n_traces - 1, -1, -1):
            s = self.traced_s[i]
            self.shift(s, delta, self.step_size(s, NO_ACTION) * self.z[i])


class ActionTraces(Traces, Agent):
    """Traces over state-action pairs."""

    def spread(self, delta: float) -> None:
        """Q(s, a) <- Q(s, a) + alpha delta z(s, a), for every s and a."""
        for i in range(self.n_traces - 1, -1, -1):
            s, a = self.traced_s[i], self.traced_a[i]
            self.shift(s, a, delta, self.step_size(s, a) * self.z[i])


class SarsaLambda(ActionTraces):
    """Sarsa(lambda) (section 12.7).

    delta = R + gamma Q(S', A') - Q(S, A);  Q <- Q + alpha delta z
    """

    on_policy = True

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.action_values(next_s)[self.choose_next(next_s)]
        delta = reward + self.gamma * future - self.action_values(s)[a]
        self.mark(s, a)
        self.spread(delta)


class QLambda(ActionTraces, OffPolicyAgent):
    """Watkins's Q(lambda): an action that is not greedy cuts the traces (section 12.10).

    delta = R + gamma max_a Q(S', a) - Q(S, A);  Q <- Q + alpha delta z
    """

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        if self.q[s, a] < self.max_q(s):
            self.n_traces = 0
        future = 0.0 if terminated else self.max_q(next_s)
        delta = reward + self.gamma * future - self.q[s, a]
        self.mark(s, a)
        self.spread(delta)
