"""The model that a planning agent builds from its experience."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from gridrl_agents.rules.agent import OffPolicyAgent
from gridrl_agents.rules.declare import ACTIONS, ROWS, STATES, setting, table, variable
from gridrl_envs import checks

NONE = 0  # outcomes are numbered from 1


class LearnedModel(OffPolicyAgent):
    """For each state and action, a linked list of the outcomes seen, with their counts and mean rewards.

    The book's model keeps only the last outcome (`model="last"`), which never settles in a slippery world.
    Counts do settle, but would cling to a world that has since changed. So they are dropped once the same
    outcome has come so many times running that the earlier counts cannot explain it.
    """

    model: str = setting("counts", "what is kept of each pair's outcomes", choices=["counts", "last"])
    planning_steps: int = setting(10, "planning updates after each real step", low=0, high=1_000_000)

    first_outcome = table(STATES, ACTIONS, dtype="int32")
    last_seen = table(STATES, ACTIONS, dtype="int32")
    streak = table(STATES, ACTIONS, dtype=int)  # how many times running `last_seen` has come
    n_tries = table(STATES, ACTIONS, dtype=int)

    _takes_features = False

    n_outcomes = variable(0)
    next_outcome = table(ROWS, dtype="int32")
    leads_to = table(ROWS, dtype="int32")
    ends = table(ROWS, dtype=bool)
    pays = table(ROWS)
    count = table(ROWS, dtype=int)

    def modelled_target(self, s: int, a: int) -> float:
        """The mean of R + gamma max_a Q(S', a) over the outcomes seen: an expected update (section 8.5)."""
        target, outcome = 0.0, self.first_outcome[s, a]
        while outcome != NONE:
            future = 0.0 if self.ends[outcome] else self.max_q(int(self.leads_to[outcome]))
            target += self.count[outcome] / self.n_tries[s, a] * (self.pays[outcome] + self.gamma * future)
            outcome = self.next_outcome[outcome]
        return target

    def remember(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        """Model(S, A) <- R, S'."""
        outcome = self.outcome_of(s, a, next_s, terminated)
        self.streak[s, a] = self.streak[s, a] + 1 if outcome == self.last_seen[s, a] else 1
        self.last_seen[s, a] = outcome
        self.n_tries[s, a] += 1
        self.count[outcome] += 1
        if self.keeps_last:
            self.keep_only(s, a, outcome, 1)
        elif self.world_has_changed(s, a, outcome):
            self.keep_only(s, a, outcome, self.streak[s, a])
        self.pays[outcome] += (reward - self.pays[outcome]) / self.count[outcome]

    def outcome_of(self, s: int, a: int, next_s: int, terminated: bool) -> int:
        """The number of this outcome, which is added to the pair's list if it is new."""
        outcome = self.first_outcome[s, a]
        while outcome != NONE:
            if self.leads_to[outcome] == next_s and self.ends[outcome] == terminated:
                return outcome
            outcome = self.next_outcome[outcome]
        self.n_outcomes += 1
        new = self.n_outcomes
        self.leads_to[new], self.ends[new] = next_s, terminated
        self.next_outcome[new], self.first_outcome[s, a] = self.first_outcome[s, a], new
        return new

    def world_has_changed(self, s: int, a: int, outcome: int) -> bool:
        """Whether the n tries before this streak give it a chance below 1 / (n + 1)^3.

        That bound has a finite sum, so in a world that never changes the false alarms come to an end.
        """
        streak = self.streak[s, a]
        earlier, alike = self.n_tries[s, a] - streak, self.count[outcome] - streak
        if streak < 2 or alike == earlier:
            return False
        return streak * math.log((alike + 0.5) / (earlier + 1.0)) < -3 * math.log(earlier + 1.0)

    def keep_only(self, s: int, a: int, kept: int, count: int) -> None:
        outcome = self.first_outcome[s, a]
        while outcome != NONE:
            self.count[outcome] = 0
            outcome = self.next_outcome[outcome]
        self.count[kept] = self.n_tries[s, a] = count

    def rows_used(self) -> int:
        return self.n_outcomes

    def _steps_within(self, operations: int, t: int) -> int:
        return operations // (1 + 10 * self.planning_steps)  # an update may look at many outcomes

    def _check_saved(self, state: Mapping[str, np.ndarray]) -> None:
        """Each outcome links to an earlier one. Following a ring would never end."""
        count = checks.integer("the number of outcomes", state["n_outcomes"], 0)
        for kind in ("outcome", "into"):
            firsts, links = (state.get(f"{end}_{kind}", np.zeros(1)) for end in ("first", "next"))
            latest = (np.arange(len(links)) - 1).clip(0)
            if not (np.all((firsts >= 0) & (firsts <= count)) and np.all((links >= 0) & (links <= latest))):
                raise ValueError("the learned model's outcomes are out of order")

    @cached_property
    def keeps_last(self) -> bool:
        return self.model == "last"
