"""The last n steps, for n-step methods."""

import math
from functools import cached_property

from gridrl_agents.rules.base import Algorithm
from gridrl_agents.rules.declare import setting, table


class LastSteps(Algorithm):
    """Keeps the last n steps. Step t is at `slot(t)`: its state S, action A, and the reward R it brought."""

    n: int = setting(4, "steps to look ahead", low=1, high=1_000_000)

    S = table("n_slots", dtype=int)
    A = table("n_slots", dtype=int)
    R = table("n_slots")

    def remember(self, s: int, a: int, reward: float) -> None:
        slot = self.slot(self.t)
        self.S[slot], self.A[slot], self.R[slot] = s, a, reward

    def slot(self, t: int) -> int:
        return t & (self.n_slots - 1)  # t mod n_slots

    def n_step_return(self, tau: int, future: float) -> float:
        """The discounted rewards from time `tau` to this step, followed by the value `future`."""
        G = future
        for t in range(self.t, tau - 1, -1):
            G = self.R[self.slot(t)] + self.gamma * G
        return G

    def first_pending(self) -> int:
        """The earliest time step that has had no update when the episode ends."""
        return max(self.t - self.n + 1, 0)

    def sum_pending_rewards(self) -> None:
        """Make each pending R the discounted sum of the rewards from there to the end, in one pass."""
        for t in range(self.t - 2, self.first_pending() - 1, -1):
            self.R[self.slot(t)] += self.gamma * self.R[self.slot(t + 1)]

    def return_to_end(self, tau: int, future: float) -> float:
        """`n_step_return` for a pending step, once the rewards are summed."""
        later = math.pow(self.gamma, float(self.t - tau)) * future if future else 0.0
        return self.R[self.slot(tau)] + later

    def _steps_within(self, operations: int, t: int) -> int:
        return max(self.n - t, 0) + operations // self.n

    @cached_property
    def n_slots(self) -> int:
        return 1 << (self.n - 1).bit_length()  # a power of two, so that `slot` needs no division
