"""Predicting the values of one policy from the steps of another (Sutton & Barto, sections 5.6, 11.1, 11.7).

rho = pi(A | S) / b(A | S), where pi is `policy` and b is `behaviour`.
"""

from gridrl_agents.rules import STATES, OffPolicyPredictor, linear, setting, table
from gridrl_agents.rules.declare import FEATURES, Scheduled
from gridrl_agents.rules.memory import WholeEpisode
from gridrl_agents.rules.predictor import NO_ACTION


class OffPolicyMonteCarloPrediction(WholeEpisode, OffPolicyPredictor):
    """Monte Carlo prediction with weighted or ordinary importance sampling (section 5.6).

    W = the product of rho from t to the end
    V(s) = sum W G / sum W if weighted, and otherwise sum W G / the number of returns
    """

    weighted: bool = setting(True, "weighted importance sampling, and not ordinary")
    first_visit: bool = setting(True, "use only the first visit of each episode")

    first_time = table(STATES, dtype=int)
    C = table(STATES)  # the denominator

    _takes_features = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha is not None:
            raise ValueError("OffPolicyMonteCarloPrediction takes no alpha: it averages the weighted returns")

    def end_episode(self, last_s: int, terminated: bool) -> None:
        for t in range(self.t - 1, -1, -1):
            self.first_time[self.S[t]] = t
        G, W = 0.0 if terminated else self.v[last_s], 1.0
        for t in range(self.t - 1, -1, -1):
            s, G = self.S[t], self.R[t + 1] + self.gamma * G
            W = min(W * self.rho(s, self.A[t]), 1e200)  # the cap keeps a very long episode from overflowing
            if self.first_visit and self.first_time[s] != t:
                continue
            self.C[s] += W if self.weighted else 1.0
            if not self.weighted:
                self.shift(s, W * G - self.v[s], 1 / self.C[s])
            elif W > 0:
                self.shift(s, G - self.v[s], W / self.C[s])


class OffPolicyTD(OffPolicyPredictor):
    """Semi-gradient off-policy TD(0) (section 11.1). With features it can diverge, as in Baird's example.

    delta = R + gamma V(S') - V(S);  w <- w + alpha rho delta x(S)
    """

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.state_value(next_s)
        delta = reward + self.gamma * future - self.state_value(s)
        self.shift(s, delta, self.step_size(s, NO_ACTION) * self.rho(s, a))


class TDC(OffPolicyPredictor):
    """TD(0) with gradient correction, which is stable off-policy (section 11.7). `u` is the book's v.

    w <- w + alpha rho [delta x(S) - gamma x(S') (u . x(S))]
    u <- u + beta rho [delta - u . x(S)] x(S)
    """

    alpha: Scheduled = 0.005
    beta: Scheduled = setting(0.05, "the second step size", low=0, high=1)

    u = table(FEATURES)

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.state_value(next_s)
        delta = reward + self.gamma * future - self.state_value(s)
        rho, expected_delta = self.rho(s, a), linear.value(self, self.u, s)
        self.shift(s, delta, self.alpha * rho)
        if not terminated:
            self.shift(next_s, -self.gamma * expected_delta, self.alpha * rho)
        linear.add(self, self.u, s, self.beta * rho * (delta - expected_delta))
