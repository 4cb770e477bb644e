"""The base of prediction algorithms: state values for a given policy."""

from gridrl_agents.rules import linear
from gridrl_agents.rules.base import Algorithm
from gridrl_agents.rules.declare import ACTIONS, FEATURES, STATES, PolicyTable, StartValues, setting, table
from gridrl_agents.rules.scheduling import alpha_at, state_visits

NO_ACTION = -1


class Predictor(Algorithm):
    """Follows `policy` and learns its values, by default in the table `v[s]`. Define `learn`."""

    policy: PolicyTable = setting("uniform", 'the policy to evaluate: "uniform" or a table')
    v0: StartValues = setting(0.0, "initial state values")

    v = table(STATES, fill="v0", when="_is_tabular")
    _weight_table = table(FEATURES, when="_has_features")

    def state_value(self, s: int) -> float:
        """V(s). Scores and pictures read the values here."""
        return self._stored_value(s)

    def update(self, s: int, target: float) -> None:
        """V(s) <- V(s) + alpha [target - V(s)]."""
        self.shift(s, target - self._stored_value(s), self.step_size(s, NO_ACTION))

    def shift(self, s: int, error: float, step: float) -> None:
        """V(s) <- V(s) + step error or, with features, w <- w + step error x(s)."""
        old = self._stored_value(s)
        linear.add(self, self._vector(), s, step * error)
        if self._is_watched:
            self._log_update(s, NO_ACTION, old, error, self._stored_value(s))

    def step_size(self, s: int, a: int) -> float:
        if self._alpha_by_visits:
            return alpha_at(self, state_visits(self, s))
        return self.alpha

    def _given_policy(self) -> PolicyTable:
        return self.policy

    def _vector(self) -> linear.Vector:
        if self._has_features:
            return self._weight_table
        return self.v

    def _stored_value(self, s: int) -> float:
        return linear.value(self, self._vector(), s)

    def _shift_entry(self, i: int, a: int, error: float, trace: float) -> None:
        """Move one entry of the table, or one weight."""
        if self._has_features:
            self._weight_table[i] += self.alpha * trace * error
        else:
            self.shift(i, error, self.step_size(i, a) * trace)


class OffPolicyPredictor(Predictor):
    """Learns the values of `policy` while it acts by `behaviour`. `rho` corrects for the difference."""

    behaviour: PolicyTable | None = setting(None, 'act by this policy ("uniform" or a table)')

    _target_table = table(STATES, ACTIONS, given=True)

    def rho(self, s: int, a: int) -> float:
        """The importance sampling ratio pi(a | s) / b(a | s). Both policies keep to the legal actions."""
        target_total = behaviour_total = 0.0
        for b in range(self.n_actions if self._is_masked else 0):
            target_total += self._target_table[s, b] * self.allowed(s, b)
            behaviour_total += self._given_table[s, b] * self.allowed(s, b)
        ratio = self._target_table[s, a] / self._given_table[s, a]
        return ratio * behaviour_total / target_total if self._is_masked else ratio

    def _given_policy(self) -> PolicyTable:
        return self.policy if self.behaviour is None else self.behaviour
