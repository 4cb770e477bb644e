"""The episode so far, for Monte Carlo methods."""

from functools import cached_property

from gridrl_agents.rules.base import Algorithm
from gridrl_agents.rules.choosing import chances_in
from gridrl_agents.rules.declare import ROWS, FloatOrNone, setting, table


class WholeEpisode(Algorithm):
    """Keeps the episode so far: S[t], A[t], and R[t + 1] for the reward that followed."""

    alpha: FloatOrNone = setting(None, "step size; by default the sample mean", low=0, high=1)

    S = table(ROWS, dtype=int)
    A = table(ROWS, dtype=int)
    R = table(ROWS)

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        self.S[self.t], self.A[self.t], self.R[self.t + 1] = s, a, reward

    def chance_when_chosen(self, s: int, a: int) -> float:
        """b(a | s). Exploration that goes by visits made its choice before this visit was counted."""
        if self._needs_visits:
            self.visits[s, a] -= 1
        chance = chances_in(self, s)[a]
        if self._needs_visits:
            self.visits[s, a] += 1
        return chance

    def rows_used(self) -> int:
        return self.t

    @cached_property
    def averaging(self) -> bool:
        return self.alpha is None
