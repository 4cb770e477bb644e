"""The base of prediction algorithms: state values for a given policy."""

from __future__ import annotations

from gridrl_agents.core.schedules import planned_value
from gridrl_agents.rules.base import Algorithm, PolicyTable
from gridrl_agents.rules.declare import STATES, setting, table

NO_ACTION = -1


class Predictor(Algorithm):
    """Follows `policy` and learns its state values `v[s]`. Subclass it and define `learn`."""

    policy: PolicyTable = setting("uniform", 'the policy to evaluate: "uniform" or a table')
    v0: float = setting(0.0, "initial state value")

    v = table(STATES, fill="v0")

    def update(self, s: int, target: float) -> None:
        """V(s) <- V(s) + alpha [target - V(s)]."""
        old = self.v[s]
        self.v[s] = self.shift(s, NO_ACTION, old, target - old, self.step_size(s, NO_ACTION))

    def step_size(self, s: int, a: int) -> float:
        if self.alpha_by_visits:
            return planned_value(self.alpha_plan, max(self.state_visits(s) - 1, 0))
        return self.alpha

    def given_policy(self) -> PolicyTable:
        return self.policy
