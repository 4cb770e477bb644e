"""Prioritized sweeping: planning backward from the values that have changed."""

from gridrl_agents.rules import ROWS, STATES, setting, table
from gridrl_agents.rules.declare import Scheduled
from gridrl_agents.rules.memory import NONE, LearnedModel, PairQueue


class PrioritizedSweeping(LearnedModel, PairQueue):
    """Prioritized sweeping (Sutton & Barto, section 8.4).

    A pair whose value is off by more than theta joins a queue. The most urgent pairs are updated, and then
    the pairs that lead to them are looked at.
    """

    planning_steps: int = setting(10, "most planning updates after each real step", low=1, high=1_000_000)
    theta: Scheduled = setting(1e-4, "smallest error worth an update", low=0)

    # For each state, a linked list of the outcomes that lead to it, with the pair that each belongs to.
    first_into = table(STATES, dtype="int32")
    next_into = table(ROWS, dtype="int32")
    from_s = table(ROWS, dtype=int)
    from_a = table(ROWS, dtype=int)

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        known = self.n_outcomes
        self.remember(s, a, reward, next_s, terminated)
        if self.n_outcomes > known and not terminated:
            self.note_predecessor(s, a, next_s, self.n_outcomes)
        self.queue_if_off(s, a)
        for _ in range(self.planning_steps):
            if self.n_queued == 0:
                break
            s, a = self.pop()
            self.update(s, a, self.modelled_target(s, a))
            outcome = self.first_into[s]
            while outcome != NONE:
                self.queue_if_off(self.from_s[outcome], self.from_a[outcome])
                outcome = self.next_into[outcome]

    def queue_if_off(self, s: int, a: int) -> None:
        error = abs(self.modelled_target(s, a) - self.q[s, a])
        if error > self.theta:
            self.push(s, a, error)

    def note_predecessor(self, s: int, a: int, next_s: int, outcome: int) -> None:
        self.from_s[outcome], self.from_a[outcome] = s, a
        self.next_into[outcome], self.first_into[next_s] = self.first_into[next_s], outcome
