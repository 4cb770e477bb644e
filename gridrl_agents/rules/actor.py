"""A softmax policy and a critic that are linear in the features, for the policy gradient methods."""

from functools import cached_property

from gridrl_agents.core.schedules import Schedule
from gridrl_agents.rules import choosing, linear
from gridrl_agents.rules.agent import PolicyAgent
from gridrl_agents.rules.choosing import Row
from gridrl_agents.rules.declare import (
    ACTIONS,
    FEATURES,
    ROWS,
    STATES,
    FloatOrNone,
    Scheduled,
    setting,
    table,
    variable,
)
from gridrl_agents.rules.predictor import NO_ACTION

NEGLIGIBLE_TRACE = 1e-6
UNKNOWN = 0.0


class LinearActor(PolicyAgent):
    """h(s, a) = theta[a] . x(s) and V(s) = w . x(s). Without features, both are tables of the states."""

    critic_alpha: FloatOrNone = setting(
        None, "the critic's step size; by default 0.1, less with traces or features", low=0, high=1
    )

    theta = table(ACTIONS, FEATURES)
    w = table(FEATURES)

    _takes_features = True
    _mean_square = 1.0  # of x . x
    _weights_are = "theta"
    _last_moved = variable(0)
    _gradient_row = table(ACTIONS)
    _odds_table = table(STATES, ACTIONS, when="_keeps_odds")
    _odds_total = table(STATES, fill=UNKNOWN, when="_keeps_odds")

    def preferences(self, s: int) -> Row:
        return linear.values(self, self.theta, s, self._value_row)

    def state_value(self, s: int) -> float:
        return linear.value(self, self.w, s)

    def act(self, s: int) -> int:
        odds, total = self._odds(s)
        return choosing.drawn(odds, self.random() * total)

    def _odds(self, s: int) -> tuple[Row, float]:
        """A number for each action, and their sum. Dividing by the sum gives pi(. | s).

        A table of them spares a step from waiting for its exponentials.
        """
        if not self._keeps_odds or self._is_masked:
            return choosing.chances_in(self, s), 1.0
        if self._odds_total[s] == UNKNOWN:
            self._note_odds(s)
        return self._odds_table[s], self._odds_total[s]

    def _note_odds(self, s: int) -> None:
        row = self._odds_table[s]
        self._odds_total[s] = choosing.policy_odds(self, linear.values(self, self.theta, s, row), s, row)

    def log_gradient(self, s: int, a: int) -> Row:
        """The gradient of ln pi(a | s) with respect to each h(s, b): 1[a = b] - pi(b | s)."""
        odds, total = self._odds(s)
        for b in range(self.n_actions):
            self._gradient_row[b] = odds[b] * (-1 / total)  # one division serves all the actions
        self._gradient_row[a] += 1
        return self._gradient_row

    def reinforce(self, s: int, a: int, amount: float) -> None:
        """theta <- theta + alpha amount grad ln pi(a | s)."""
        gradient, step = self.log_gradient(s, a), self.step_size(s, a) * amount
        if self._keeps_odds and not self._is_masked:
            self._note_odds(self._last_moved)  # a step late, so that it need not wait for this delta
            self._odds_total[s], self._last_moved = UNKNOWN, s
        for b in range(self.n_actions):
            linear.add(self, self.theta[b], s, step * gradient[b])

    def shift(self, s: int, error: float) -> None:
        """w <- w + critic_alpha error x(s)."""
        old = self.state_value(s) if self._is_watched else 0.0
        linear.add(self, self.w, s, self.critic_alpha * error)
        if self._is_watched:
            self._log_update(s, NO_ACTION, old, error, self.state_value(s))

    def _fitted_settings(self, mean_square: float) -> dict[str, float]:
        """The book's rule of thumb for a step size with features (section 9.6)."""
        usual = {"alpha": 0.1 * self._share_kept**2, "critic_alpha": 0.1 * self._share_kept}
        fitted = {name: step / mean_square for name, step in usual.items() if getattr(self, name) is None}
        return fitted | {"_mean_square": mean_square}

    @cached_property
    def _keeps_odds(self) -> bool:
        """Only where `reinforce` alone changes the policy, and in one state at a time."""
        return self._given_features is None and not self._is_users and getattr(self, "lam", 0) == 0

    @property
    def _share_kept(self) -> float:
        """A trace adds up about 1 / (1 - lambda) steps, so the step sizes must be that much smaller."""
        lam = getattr(self, "lam", 0.0)
        return max(1 - (lam.extremes[1] if isinstance(lam, Schedule) else lam), 0.05)


class ActorTraces(LinearActor):
    """Keeps the traces of both theta and w, for those features whose traces are not yet negligible."""

    lam: Scheduled = setting(0.0, "lambda, the decay of the traces; 0 is the one-step method", low=0, high=1)

    _n_listed = variable(0)
    _listed_feature = table(ROWS, dtype=int, when="_has_traces")
    _theta_trace = table(ROWS, ACTIONS, when="_has_traces")
    _w_trace = table(ROWS, when="_has_traces")
    _row_of_feature = table(FEATURES, dtype=int, when="_has_traces")

    def mark(self, s: int, a: int, weight: float) -> None:
        """z_w <- gamma lambda z_w + x(s) and z_theta <- gamma lambda z_theta + weight grad ln pi(a | s)."""
        kept, decay = 0, self.gamma * self.lam
        for row in range(self._n_listed):
            self._w_trace[kept] = decay * self._w_trace[row]
            size = abs(self._w_trace[kept])
            for b in range(self.n_actions):
                self._theta_trace[kept, b] = decay * self._theta_trace[row, b]
                size += abs(self._theta_trace[kept, b])
            i = self._listed_feature[kept] = self._listed_feature[row]
            self._row_of_feature[i] = kept
            kept += size > NEGLIGIBLE_TRACE
        self._n_listed, gradient = kept, self.log_gradient(s, a)
        for j in range(self._n_active):
            i, x = linear.feature(self, s, j)
            row = self._row_for(i)
            self._w_trace[row] += x
            for b in range(self.n_actions):
                self._theta_trace[row, b] += weight * gradient[b] * x

    def _row_for(self, i: int) -> int:
        row = self._row_of_feature[i]
        if row >= self._n_listed or self._listed_feature[row] != i:  # it was dropped, or never listed
            row = self._row_of_feature[i] = self._n_listed
            self._listed_feature[row], self._w_trace[row] = i, 0.0
            for b in range(self.n_actions):
                self._theta_trace[row, b] = 0.0
            self._n_listed += 1
        return row

    def spread(self, s: int, delta: float) -> None:
        """w <- w + critic_alpha delta z_w and theta <- theta + alpha delta z_theta."""
        old = self.state_value(s) if self._is_watched else 0.0
        for row in range(self._n_listed):
            i = self._listed_feature[row]
            self.w[i] += self.critic_alpha * delta * self._w_trace[row]
            for b in range(self.n_actions):
                self.theta[b, i] += self.alpha * delta * self._theta_trace[row, b]
        if self._is_watched:
            self._log_update(s, NO_ACTION, old, delta, self.state_value(s))

    def end_episode(self, last_s: int, terminated: bool) -> None:
        self._n_listed = 0

    def rows_used(self) -> int:
        return self._n_listed + self._n_active

    @cached_property
    def _has_traces(self) -> bool:
        return self.lam != 0
