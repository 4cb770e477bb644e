"""Prioritized sweeping: planning backward from the values that have changed."""

from gridrl_agents.algorithms.learned_model import NONE, LearnedModel
from gridrl_agents.rules.base import Algorithm
from gridrl_agents.rules.declare import ACTIONS, ROWS, STATES, setting, table, variable


class PairQueue(Algorithm):
    """A priority queue of state-action pairs: a binary heap, from place 1, in which a pair stands once."""

    n_queued = variable(0)
    queued_s = table(ROWS, dtype=int)
    queued_a = table(ROWS, dtype=int)
    priority = table(ROWS)
    place = table(STATES, ACTIONS, dtype="int32")  # 0 if the pair is not in the queue

    def push(self, s: int, a: int, priority: float) -> None:
        """Add a pair, or raise its priority."""
        i = int(self.place[s, a])
        if i == 0:
            self.n_queued += 1
            i = self.n_queued
        elif priority <= self.priority[i]:
            return
        while i > 1 and self.priority[i // 2] < priority:
            self.move(i // 2, i)
            i //= 2
        self.queued_s[i], self.queued_a[i], self.priority[i], self.place[s, a] = s, a, priority, i

    def pop(self) -> tuple[int, int]:
        """Take out the pair with the highest priority."""
        s, a = self.queued_s[1], self.queued_a[1]
        last, i = self.n_queued, 1
        self.n_queued -= 1
        while 2 * i < last:
            child = 2 * i + int(2 * i + 1 < last and self.priority[2 * i + 1] > self.priority[2 * i])
            if self.priority[child] <= self.priority[last]:
                break
            self.move(child, i)
            i = child
        self.move(last, i)
        self.place[s, a] = 0
        return s, a

    def move(self, source: int, to: int) -> None:
        s, a = self.queued_s[source], self.queued_a[source]
        self.queued_s[to], self.queued_a[to], self.priority[to] = s, a, self.priority[source]
        self.place[s, a] = to


class PrioritizedSweeping(LearnedModel, PairQueue):
    """Prioritized sweeping (Sutton & Barto, section 8.4).

    A pair whose value is off by more than theta joins a queue. The most urgent pairs are updated, and then
    the pairs that lead to them are looked at.
    """

    planning_steps: int = setting(10, "most planning updates after each real step", low=1, high=1_000_000)
    theta: float = setting(1e-4, "smallest error worth an update", low=0)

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

    def steps_within(self, operations: int, t: int) -> int:
        return operations // (10 * self.planning_steps)  # each update also looks at its predecessors
