"""Eligibility traces (Sutton & Barto, chapter 12)."""

from gridrl_agents.rules import Agent, OffPolicyAgent, Predictor, variable
from gridrl_agents.rules.memory import TraceList, Traces
from gridrl_agents.rules.predictor import NO_ACTION


class TDLambda(Traces, Predictor):
    """TD(lambda) prediction (section 12.2).

    delta = R + gamma V(S') - V(S);  V(s) <- V(s) + alpha delta z(s), for every s
    """

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.state_value(next_s)
        delta = reward + self.gamma * future - self.state_value(s)
        self.mark(s, NO_ACTION)
        self.spread(delta)


class TrueOnlineTD(TraceList, Predictor):
    """True online TD(lambda) (section 12.5), with dutch traces.

    z <- gamma lambda z + (1 - alpha gamma lambda z . x) x
    w <- w + alpha (delta + V - V_old) z - alpha (V - V_old) x;  V_old <- V'
    """

    old_value = variable(0.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._alpha_by_visits:
            raise ValueError("a dutch trace needs one alpha for all states, so it cannot go by visits")

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        value, future = self.state_value(s), 0.0 if terminated else self.state_value(next_s)
        delta = reward + self.gamma * future - value
        change = value - (self.old_value if self.t else 0.0)
        self.add_trace(s, NO_ACTION, 1 - self.alpha * self.gamma * self.lam * self.trace_along(s), False)
        self.spread(delta + change)
        self.shift(s, -change, self.alpha)
        self.old_value = future


class SarsaLambda(Traces, Agent):
    """Sarsa(lambda) (section 12.7).

    delta = R + gamma Q(S', A') - Q(S, A);  Q <- Q + alpha delta z
    """

    on_policy = True

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.action_values(next_s)[self.choose_next(next_s)]
        delta = reward + self.gamma * future - self.action_values(s)[a]
        self.mark(s, a)
        self.spread(delta)


class QLambda(Traces, OffPolicyAgent):
    """Watkins's Q(lambda): an action that is not greedy cuts the traces (section 12.10).

    delta = R + gamma max_a Q(S', a) - Q(S, A);  Q <- Q + alpha delta z
    """

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        if self.action_values(s)[a] < self.max_q(s):
            self.n_traces = 0
        future = 0.0 if terminated else self.max_q(next_s)
        delta = reward + self.gamma * future - self.action_values(s)[a]
        self.mark(s, a)
        self.spread(delta)
