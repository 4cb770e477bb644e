"""The queue of prioritized sweeping."""

from gridrl_agents.rules.base import Algorithm
from gridrl_agents.rules.declare import ACTIONS, ROWS, STATES, table, variable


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
