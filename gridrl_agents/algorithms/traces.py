"""Eligibility traces, in their tabular form (Sutton & Barto, chapter 12)."""

from functools import cached_property

from gridrl_agents.rules.agent import Agent, OffPolicyAgent
from gridrl_agents.rules.base import Algorithm
from gridrl_agents.rules.declare import ROWS, setting, table, variable
from gridrl_agents.rules.predictor import NO_ACTION, Predictor


class Traces(Algorithm):
    """Keeps a list of the traces above `cutoff`, so that a step costs the same in a world of any size."""

    lam: float = setting(0.9, "lambda, the decay of the traces", low=0, high=1)
    trace: str = setting("replacing", "what a repeated visit does", choices=["replacing", "accumulating"])
    cutoff: float = setting(1e-6, "traces below this are dropped", low=0, high=1)

    n_traces = variable(0)
    traced_s = table(ROWS, dtype=int)
    traced_a = table(ROWS, dtype=int)
    z = table(ROWS)

    def mark(self, s: int, a: int) -> None:
        """z <- gamma lambda z; then z(s, a) <- 1 if replacing, or z(s, a) + 1 if accumulating."""
        kept, own = 0, 0.0
        for i in range(self.n_traces):
            z = self.gamma * self.lam * self.z[i]
            if self.traced_s[i] == s and self.traced_a[i] == a:
                own = z
            elif z > self.cutoff:
                self.traced_s[kept], self.traced_a[kept], self.z[kept] = self.traced_s[i], self.traced_a[i], z
                kept += 1
        self.traced_s[kept], self.traced_a[kept] = s, a
        self.z[kept] = 1.0 if self.replacing else own + 1.0
        self.n_traces = kept + 1

    def end_episode(self, last_s: int, terminated: bool) -> None:
        self.n_traces = 0

    def rows_used(self) -> int:
        return self.n_traces

    @cached_property
    def replacing(self) -> bool:
        return self.trace == "replacing"


class TDLambda(Traces, Predictor):
    """TD(lambda) prediction (section 12.2).

    delta = R + gamma V(S') - V(S);  V(s) <- V(s) + alpha delta z(s), for every s
    """

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.v[next_s]
        delta = reward + self.gamma * future - self.v[s]
        self.mark(s, NO_ACTION)
        for i in range(self.n_traces - 1, -1, -1):
            s = self.traced_s[i]
            self.v[s] = self.shift(s, NO_ACTION, self.v[s], delta, self.step_size(s, NO_ACTION) * self.z[i])


class ActionTraces(Traces, Agent):
    """Traces over state-action pairs."""

    def spread(self, delta: float) -> None:
        """Q(s, a) <- Q(s, a) + alpha delta z(s, a), for every s and a."""
        for i in range(self.n_traces - 1, -1, -1):
            s, a = self.traced_s[i], self.traced_a[i]
            self.q[s, a] = self.shift(s, a, self.q[s, a], delta, self.step_size(s, a) * self.z[i])


class SarsaLambda(ActionTraces):
    """Sarsa(lambda) (section 12.7).

    delta = R + gamma Q(S', A') - Q(S, A);  Q <- Q + alpha delta z
    """

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.q[next_s, self.choose_next(next_s)]
        delta = reward + self.gamma * future - self.q[s, a]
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
