"""Control for tasks that never end, judged by the reward per step (Sutton & Barto, section 10.3)."""

from gridrl_agents.rules import Agent, OffPolicyAgent, setting, variable
from gridrl_agents.rules.declare import Scheduled


class Differential(Agent):
    """Learns action values relative to the reward per step, with no discount."""

    average_reward = True

    beta: Scheduled = setting(0.01, "the second step size", low=0, high=1)

    reward_rate = variable(0.0)  # the book's R bar

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gamma not in (None, 1):
            raise ValueError(f"{type(self).__name__} does not discount, so it takes no gamma")

    def correct(self, s: int, a: int, reward: float, future: float) -> None:
        """delta = R - R bar + future - Q(S, A);  R bar += beta delta;  Q(S, A) += alpha delta."""
        delta = reward - self.reward_rate + future - self.action_values(s)[a]
        self.reward_rate += self.beta * delta
        self.shift(s, a, delta, self.step_size(s, a))


class DifferentialSarsa(Differential):
    """Differential Sarsa (section 10.3).

    delta = R - R bar + Q(S', A') - Q(S, A)
    """

    on_policy = True

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.action_values(next_s)[self.choose_next(next_s)]
        self.correct(s, a, reward, future)


class DifferentialQLearning(Differential, OffPolicyAgent):
    """Differential Q-learning (exercise 10.4).

    delta = R - R bar + max_a Q(S', a) - Q(S, A)
    """

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.max_q(next_s)
        self.correct(s, a, reward, future)
