"""The base of prediction algorithms: state values for a given policy."""

from gridrl_agents.rules.base import Algorithm
from gridrl_agents.rules.declare import STATES, PolicyTable, StartValues, setting, table
from gridrl_agents.rules.scheduling import alpha_at, state_visits

NO_ACTION = -1


class Predictor(Algorithm):
    """Follows `policy` and learns its values, by default in the table `v[s]`. Define `learn`."""

    policy: PolicyTable = setting("uniform", 'the policy to evaluate: "uniform" or a table')
    v0: StartValues = setting(0.0, "initial state values")

    v = table(STATES, fill="v0")

    def state_value(self, s: int) -> float:
        """V(s). Scores and pictures read the values here."""
        return self.v[s]

    def update(self, s: int, target: float) -> None:
        """V(s) <- V(s) + alpha [target - V(s)]."""
        self.shift(s, target - self.v[s], self.step_size(s, NO_ACTION))

    def shift(self, s: int, error: float, step: float) -> None:
        """V(s) <- V(s) + step * error."""
        old = self.v[s]
        self.v[s] = new = old + step * error
        self._log_update(s, NO_ACTION, old, error, new)

    def step_size(self, s: int, a: int) -> float:
        if self._alpha_by_visits:
            return alpha_at(self, state_visits(self, s))
        return self.alpha

    def _given_policy(self) -> PolicyTable:
        return self.policy
