"""Monte Carlo methods: learning from whole episodes (Sutton & Barto, chapter 5).

The book's episodes always terminate. One that a time limit cuts short is completed here by the current
estimate of the state that it stopped in.
"""

from gridrl_agents.rules import ACTIONS, ROWS, STATES, Agent, OffPolicyAgent, Predictor, setting, table
from gridrl_agents.rules.choosing import epsilon_greedy
from gridrl_agents.rules.declare import FloatOrNone
from gridrl_agents.rules.memory import WholeEpisode
from gridrl_agents.rules.predictor import NO_ACTION


class MonteCarloPrediction(WholeEpisode, Predictor):
    """Monte Carlo prediction, first-visit or every-visit (section 5.1).

    V(S_t) <- the mean of the returns G_t, or with an alpha, V(S_t) + alpha [G_t - V(S_t)]
    """

    first_visit: bool = setting(True, "use only the first visit of each episode")

    first_time = table(STATES, dtype=int)
    n_returns = table(STATES, dtype=int)

    def end_episode(self, last_s: int, terminated: bool) -> None:
        for t in range(self.t - 1, -1, -1):
            self.first_time[self.S[t]] = t
        G = 0.0 if terminated else self.state_value(last_s)
        for t in range(self.t - 1, -1, -1):
            s, G = self.S[t], self.R[t + 1] + self.gamma * G
            if not self.first_visit or self.first_time[s] == t:
                self.n_returns[s] += 1
                step = 1 / self.n_returns[s] if self.averaging else self.step_size(s, NO_ACTION)
                self.shift(s, G - self.state_value(s), step)


class MonteCarlo(WholeEpisode, Agent):
    """On-policy Monte Carlo control, epsilon-greedy (section 5.4) or with exploring starts (section 5.3).

    Q(S_t, A_t) <- the mean of the returns G_t, or with an alpha, Q(S_t, A_t) + alpha [G_t - Q(S_t, A_t)]

    With exploring starts each episode begins with a random state and action, and epsilon defaults to 0.
    """

    on_policy = True

    epsilon: FloatOrNone = setting(
        None, "chance of a random action; by default 0.1, or 0 with exploring starts", low=0, high=1
    )
    first_visit: bool = setting(True, "use only the first visit of each episode")
    exploring_starts: bool = setting(False, "begin each episode with a random state and action")

    first_time = table(STATES, ACTIONS, dtype=int)
    n_returns = table(STATES, ACTIONS, dtype=int)

    def __post_init__(self) -> None:
        if self.epsilon is None:
            object.__setattr__(self, "epsilon", 0.0 if self.exploring_starts else 0.1)
        super().__post_init__()

    def act(self, s: int) -> int:
        if self.exploring_starts and self.t == 0:
            return self.random_action(s)
        return Agent.act(self, s)

    def end_episode(self, last_s: int, terminated: bool) -> None:
        for t in range(self.t - 1, -1, -1):
            self.first_time[self.S[t], self.A[t]] = t
        G = 0.0 if terminated else self.expected_q(last_s)
        for t in range(self.t - 1, -1, -1):
            s, a, G = self.S[t], self.A[t], self.R[t + 1] + self.gamma * G
            if not self.first_visit or self.first_time[s, a] == t:
                self.n_returns[s, a] += 1
                step = 1 / self.n_returns[s, a] if self.averaging else self.step_size(s, a)
                self.shift(s, a, G - self.action_values(s)[a], step)


class OffPolicyMonteCarlo(WholeEpisode, OffPolicyAgent):
    """Off-policy Monte Carlo control with weighted importance sampling (section 5.7).

    C(S_t, A_t) <- C(S_t, A_t) + W
    Q(S_t, A_t) <- Q(S_t, A_t) + W / C(S_t, A_t) [G_t - Q(S_t, A_t)]
    W <- W pi(A_t | S_t) / b(A_t | S_t), where pi is greedy and shares its probability among ties
    """

    b = table(ROWS)  # the chance that the behaviour gave to A[t]
    C = table(STATES, ACTIONS)

    _takes_features = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha is not None:
            raise ValueError(
                "OffPolicyMonteCarlo takes no alpha: its step size is the importance weight W / C"
            )

    def _refuse_recorded_steps(self) -> None:
        if self.behaviour is None:
            raise ValueError(
                'OffPolicyMonteCarlo must be told the policy that was recorded, as in behaviour="uniform"'
            )

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        WholeEpisode.learn(self, s, a, reward, next_s, terminated)
        self.b[self.t] = self.chance_when_chosen(s, a)
        if self.b[self.t] == 0:
            raise ValueError("an action was taken that the behaviour policy gives no chance")

    def end_episode(self, last_s: int, terminated: bool) -> None:
        G = 0.0 if terminated else self.max_q(last_s)
        W = 1.0
        for t in range(self.t - 1, -1, -1):
            s, a, G = self.S[t], self.A[t], self.R[t + 1] + self.gamma * G
            self.C[s, a] += W
            self.shift(s, a, G - self.q[s, a], W / self.C[s, a])
            # The cap keeps a very long greedy stretch from overflowing.
            W = min(W * epsilon_greedy(self, self.q[s], s, 0.0)[a] / self.b[t], 1e200)
            if W == 0:
                break
