"""One-step temporal-difference learning (Sutton & Barto, chapter 6). The methods differ in the target."""

from gridrl_agents.rules import ACTIONS, STATES, Agent, OffPolicyAgent, Predictor, table


class TD0(Predictor):
    """TD(0) prediction (section 6.1).

    V(S) <- V(S) + alpha [R + gamma V(S') - V(S)]
    """

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.state_value(next_s)
        target = reward + self.gamma * future
        self.update(s, target)


class Sarsa(Agent):
    """Sarsa: on-policy control (section 6.4).

    Q(S, A) <- Q(S, A) + alpha [R + gamma Q(S', A') - Q(S, A)], where A' is the action taken next
    """

    on_policy = True

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.action_values(next_s)[self.choose_next(next_s)]
        target = reward + self.gamma * future
        self.update(s, a, target)


class QLearning(OffPolicyAgent):
    """Q-learning: off-policy control (section 6.5; with a `behaviour`, Zhao's algorithm 7.3).

    Q(S, A) <- Q(S, A) + alpha [R + gamma max_a Q(S', a) - Q(S, A)]
    """

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.max_q(next_s)
        target = reward + self.gamma * future
        self.update(s, a, target)


class ExpectedSarsa(Agent):
    """Expected Sarsa: Sarsa without the noise of sampling the next action (section 6.6).

    Q(S, A) <- Q(S, A) + alpha [R + gamma sum_a pi(a | S') Q(S', a) - Q(S, A)]
    """

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.expected_q(next_s)
        target = reward + self.gamma * future
        self.update(s, a, target)


class DoubleQLearning(OffPolicyAgent):
    """Double Q-learning: one table picks the best action and the other values it (section 6.7).

    Q1(S, A) <- Q1(S, A) + alpha [R + gamma Q2(S', argmax_a Q1(S', a)) - Q1(S, A)], or the reverse

    The book acts on Q1 + Q2. `q` is their mean, which ranks actions alike and estimates the true values.
    """

    twins = table(STATES, 2, ACTIONS, fill="q0")

    _takes_features = False

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        this = self.randint(2)
        other, next_q = 1 - this, self.twins[next_s]
        future = 0.0 if terminated else next_q[other, self.greedy(next_q[this], next_s)]
        target = reward + self.gamma * future
        old = self.twins[s, this, a]
        self.twins[s, this, a] = new = old + self.step_size(s, a) * (target - old)
        self._log_update(s, a, old, target - old, new)
        self.q[s, a] = (self.twins[s, 0, a] + self.twins[s, 1, a]) / 2
