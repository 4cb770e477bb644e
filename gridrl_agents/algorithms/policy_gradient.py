"""Policy gradient methods (Sutton & Barto, chapter 13; Zhao, chapters 9 and 10)."""

from functools import cached_property

from gridrl_agents.rules import setting, variable
from gridrl_agents.rules.actor import ActorTraces, LinearActor
from gridrl_agents.rules.declare import FloatOrNone
from gridrl_agents.rules.memory import WholeEpisode


class Reinforce(WholeEpisode, LinearActor):
    """REINFORCE, with a learned baseline (section 13.4) or without one (section 13.3).

    delta = G_t - V(S_t), or G_t alone;  theta <- theta + alpha gamma^t delta grad ln pi(A_t | S_t)

    An episode that a time limit cuts short is completed by the baseline, or by nothing if there is none.
    """

    alpha: FloatOrNone = setting(None, "the policy's step size; by default 0.001 / x.x", low=0, high=1)
    baseline: bool = setting(True, "subtract a learned state value from the return")

    def end_episode(self, last_s: int, terminated: bool) -> None:
        G = 0.0 if terminated or not self.baseline else self.state_value(last_s)
        for t in range(self.t, 0, -1):
            G = self.R[t] = self.R[t] + self.gamma * G  # R[t + 1] now holds G_t
        discount = 1.0
        for t in range(self.t):
            s, delta = self.S[t], self.R[t + 1]
            if self.baseline:
                delta -= self.state_value(s)
                self.shift(s, delta)
            self.reinforce(s, self.A[t], discount * delta)
            discount *= self.gamma

    @cached_property
    def _usual_alpha(self) -> float:
        return 0.001

    @cached_property
    def _has_critic(self) -> bool:
        return self.baseline


class ActorCritic(ActorTraces):
    """Actor-critic, one-step or with eligibility traces (section 13.5).

    delta = R + gamma V(S') - V(S)
    w <- w + critic_alpha delta grad V(S);  theta <- theta + alpha I delta grad ln pi(A | S);  I <- gamma I
    """

    alpha: FloatOrNone = setting(None, "the policy's step size; by default 0.1 / x.x", low=0, high=1)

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
