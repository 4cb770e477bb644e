"""n-step bootstrapping (Sutton & Barto, chapter 7). Each update is made as soon as its n steps are known."""

from gridrl_agents.rules import Agent, OffPolicyAgent, Predictor, setting, variable
from gridrl_agents.rules.choosing import epsilon_greedy, epsilon_greedy_value
from gridrl_agents.rules.declare import Scheduled
from gridrl_agents.rules.memory import LastSteps

LONG = 64  # steps of a tree backup, beyond which it pays to look for where its weight runs out
NEGLIGIBLE = 1e-18


class NStepTD(LastSteps, Predictor):
    """n-step TD prediction (section 7.1).

    G = R_{tau+1} + ... + gamma^(n-1) R_{tau+n} + gamma^n V(S_{tau+n})
    V(S_tau) <- V(S_tau) + alpha [G - V(S_tau)]
    """

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        self.remember(s, a, reward)
        tau = self.t - self.n + 1
        if tau >= 0:
            future = 0.0 if terminated else self.state_value(next_s)
            self.update(self.S[self.slot(tau)], self.n_step_return(tau, future))

    def end_episode(self, last_s: int, terminated: bool) -> None:
        self.sum_pending_rewards()
        for tau in range(self.first_pending(), self.t):
            future = 0.0 if terminated else self.state_value(last_s)
            self.update(self.S[self.slot(tau)], self.return_to_end(tau, future))


class NStepSarsa(LastSteps, Agent):
    """n-step Sarsa (section 7.2).

    G = R_{tau+1} + ... + gamma^(n-1) R_{tau+n} + gamma^n Q(S_{tau+n}, A_{tau+n})
    Q(S_tau, A_tau) <- Q(S_tau, A_tau) + alpha [G - Q(S_tau, A_tau)]
    """

    on_policy = True

    next_a = variable(0)

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        self.remember(s, a, reward)
        if not terminated:
            self.next_a = self.choose_next(next_s)
        tau = self.t - self.n + 1
        if tau >= 0:
            future = 0.0 if terminated else self.action_values(next_s)[self.next_a]
            self.update(self.S[self.slot(tau)], self.A[self.slot(tau)], self.n_step_return(tau, future))

    def end_episode(self, last_s: int, terminated: bool) -> None:
        self.sum_pending_rewards()
        for tau in range(self.first_pending(), self.t):
            future = 0.0 if terminated else self.action_values(last_s)[self.next_a]
            self.update(self.S[self.slot(tau)], self.A[self.slot(tau)], self.return_to_end(tau, future))


class TreeBackup(LastSteps, OffPolicyAgent):
    """n-step Tree Backup: off-policy, with no importance sampling (section 7.5).

    G <- R_k + gamma [sum_{a != A_k} pi(a | S_k) Q(S_k, a) + pi(A_k | S_k) G], for k down to tau + 1

    The target policy pi is greedy, or epsilon-greedy with `target_epsilon`.
    """

    target_epsilon: Scheduled = setting(0.0, "epsilon of the policy that is learned about", low=0, high=1)

    _takes_features = False

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        self.remember(s, a, reward)
        tau = self.t - self.n + 1
        if tau >= 0:
            self.back_up(tau, self.t + 1, next_s, terminated)

    def end_episode(self, last_s: int, terminated: bool) -> None:
        for tau in range(self.first_pending(), self.t):
            self.back_up(tau, self.t, last_s, terminated)

    def back_up(self, tau: int, end: int, end_s: int, terminated: bool) -> None:
        reach = self.reach(tau, end) if end - tau > LONG else end
        if reach < end:
            end, end_s, terminated = reach, self.S[self.slot(reach)], False
        future = 0.0 if terminated else epsilon_greedy_value(self, self.q[end_s], end_s, self.target_epsilon)
        G = self.R[self.slot(end - 1)] + self.gamma * future
        for k in range(end - 1, tau, -1):
            s, taken = self.S[self.slot(k)], self.A[self.slot(k)]
            pi, future = epsilon_greedy(self, self.q[s], s, self.target_epsilon), 0.0
            for a in range(self.n_actions):
                future += pi[a] * (G if a == taken else self.q[s, a])
            G = self.R[self.slot(k - 1)] + self.gamma * future
        self.update(self.S[self.slot(tau)], self.A[self.slot(tau)], G)

    def reach(self, tau: int, end: int) -> int:
        """The first step after `tau` whose outcome has too little weight to change the target."""
        weight = 1.0
        for k in range(tau + 1, end):
            s, taken = self.S[self.slot(k)], self.A[self.slot(k)]
            weight *= self.gamma * epsilon_greedy(self, self.q[s], s, self.target_epsilon)[taken]
            if weight < NEGLIGIBLE:
                return k
        return end
