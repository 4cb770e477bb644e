"""Policy gradient methods (Sutton & Barto, chapter 13; Zhao, chapters 9 and 10)."""

import math
from functools import cached_property

from gridrl_agents.rules import setting, variable
from gridrl_agents.rules.actor import ActorTraces, LinearActor
from gridrl_agents.rules.declare import FloatOrNone, Scheduled
from gridrl_agents.rules.memory import WholeEpisode


class Reinforce(WholeEpisode, LinearActor):
    """REINFORCE, with a learned baseline (section 13.4) or without one (section 13.3).

    delta = G_t - V(S_t), or G_t alone;  theta <- theta + alpha gamma^t delta grad ln pi(A_t | S_t)

    An episode that a time limit cuts short is completed by the baseline, or by nothing if there is none.
    No one alpha suits returns of every size, so by default it is `pace` over the usual length of an episode's
    vector of deltas. With a number for alpha, this is the book's method exactly.
    """

    alpha: FloatOrNone = setting(
        None, "the policy's step size; by default fitted to the returns", low=0, high=1
    )
    baseline: bool = setting(True, "subtract a learned state value from the return")
    pace: Scheduled = setting(0.3, "with no alpha, about how far an episode moves theta", low=0)

    usual_square = variable(0.0)  # a running mean of the sum of an episode's squared deltas

    def end_episode(self, last_s: int, terminated: bool) -> None:
        G = 0.0 if terminated or not self.baseline else self.state_value(last_s)
        for t in range(self.t, 0, -1):
            G = self.R[t] = self.R[t] + self.gamma * G  # R[t + 1] now holds G_t
        if self._fits_alpha:
            self.fit_alpha()
        discount = 1.0
        for t in range(self.t):
            s, delta = self.S[t], self.R[t + 1]
            if self.baseline:
                delta -= self.state_value(s)
                self.shift(s, delta)
            self.reinforce(s, self.A[t], discount * delta)
            discount *= self.gamma

    def fit_alpha(self) -> None:
        square = 0.0
        for t in range(self.t - 1, -1, -1):
            square = (self.R[t + 1] - self.state_value(self.S[t])) ** 2 + self.gamma**2 * square
        self.usual_square += (square - self.usual_square) * max(0.1, 1 / (self.episodes + 1))
        if self.usual_square > 1e-200:
            self.alpha = self.pace / (math.sqrt(self.usual_square) * self._mean_square)

    @cached_property
    def _fits_alpha(self) -> bool:
        return self.alpha is None

    @cached_property
    def _has_critic(self) -> bool:
        return self.baseline


class ActorCritic(ActorTraces):
    """Actor-critic, one-step or with eligibility traces (section 13.5).

    delta = R + gamma V(S') - V(S)
    w <- w + critic_alpha delta grad V(S);  theta <- theta + alpha I delta grad ln pi(A | S);  I <- gamma I
    """

    alpha: FloatOrNone = setting(
        None, "the policy's step size; by default 0.1, less with traces or features", low=0, high=1
    )

    discount = variable(1.0)  # the book's I

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        self.discount = 1.0 if self.t == 0 else self.gamma * self.discount
        future = 0.0 if terminated else self.state_value(next_s)
        delta = reward + self.gamma * future - self.state_value(s)
        if self._has_traces:
            self.mark(s, a, self.discount)
            self.spread(s, delta)
        else:
            self.shift(s, delta)
            self.reinforce(s, a, self.discount * delta)
