"""Dyna: learning from real steps, and planning on a learned model (Sutton & Barto, chapter 8)."""

import math

from gridrl_agents.rules import (
    ACTIONS,
    ROWS,
    STATES,
    setting,
    table,
    variable,
)
from gridrl_agents.rules.declare import Scheduled
from gridrl_agents.rules.memory import LearnedModel


class DynaQ(LearnedModel):
    """Dyna-Q (section 8.2): Q-learning, then the same update on `planning_steps` remembered pairs."""

    n_seen = variable(0)
    seen = table(ROWS, dtype=int)  # the states acted in so far
    n_tried = table(STATES, dtype="int32")
    tried = table(STATES, ACTIONS, dtype="int32")  # the actions taken in each

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        future = 0.0 if terminated else self.max_q(next_s)
        self.update(s, a, reward + self.gamma * future)
        if self.n_tries[s, a] == 0:
            self.note_first_try(s, a)
        self.remember(s, a, reward, next_s, terminated)
        for _ in range(self.planning_steps):
            self.plan(self.seen[self.randint(self.n_seen)])

    def plan(self, s: int) -> None:
        a = int(self.tried[s, self.randint(self.n_tried[s])])
        self.update(s, a, self.modelled_target(s, a))

    def note_first_try(self, s: int, a: int) -> None:
        if self.n_tried[s] == 0:
            self.seen[self.n_seen] = s
            self.n_seen += 1
        self.tried[s, self.n_tried[s]] = a
        self.n_tried[s] += 1


class DynaQPlus(DynaQ):
    """Dyna-Q+ (section 8.3): planning adds kappa sqrt(tau) to the reward of a pair untried for tau steps.

    As in the book, planning also takes actions that were never tried, supposing that they stay and pay 0.
    """

    kappa: Scheduled = setting(0.001, "weight of the bonus for pairs not tried lately", low=0)

    tried_at = table(STATES, ACTIONS, dtype=int)

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        self.tried_at[s, a] = self.steps
        DynaQ.learn(self, s, a, reward, next_s, terminated)

    def plan(self, s: int) -> None:
        a = self.random_action(s)
        target = self.modelled_target(s, a) if self.n_tries[s, a] else self.gamma * self.max_q(s)
        tau = self.steps - self.tried_at[s, a]
        self.update(s, a, target + self.kappa * math.sqrt(tau))
