"""The bases of control algorithms: action values with the ways to explore them, and learned policies."""

import math
from functools import cached_property

from gridrl_agents.rules import action_sets, choosing, linear
from gridrl_agents.rules.base import Algorithm
from gridrl_agents.rules.choosing import Row, exploration
from gridrl_agents.rules.declare import (
    ACTIONS,
    FEATURES,
    STATES,
    FloatOrNone,
    PolicyTable,
    Scheduled,
    StartValues,
    setting,
    table,
)
from gridrl_agents.rules.scheduling import state_visits
from gridrl_agents.rules.settings import defines


class Agent(Algorithm):
    """Learns action values, by default in the table `q[s, a]`. Subclass it and define `learn`.

    It acts epsilon-greedily (Sutton & Barto, section 2.2), or by a softmax (equation 2.11) if given a
    `temperature`. Either can prefer rarely tried actions through a `bonus`, as in equation 2.10, and a high
    `q0` gives optimistic starts (section 2.6). Ties are broken at random.
    """

    epsilon: Scheduled = setting(0.1, "chance of a random action", low=0, high=1)
    temperature: FloatOrNone = setting(None, "explore by softmax and not by epsilon", low=0)
    bonus: Scheduled = setting(0.0, "weight of the preference for rarely tried actions", low=0)
    q0: StartValues = setting(0.0, "initial action values")

    q = table(STATES, ACTIONS, fill="q0", when="_is_tabular")
    _weight_table = table(ACTIONS, FEATURES, when="_has_features")
    _greedy_guesses = table(STATES, dtype="uint32", when="_guesses_greedy")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._uses_softmax and self.epsilon not in (0, type(self).epsilon, 0.1):
            raise ValueError("give epsilon or temperature, not both: a softmax does its own exploring")
        if self._given_policy() is not None and (self._uses_softmax or self._uses_bonus):
            raise ValueError("a behaviour policy does all the exploring, so drop temperature and bonus")

    # ---- Values ----

    def action_values(self, s: int) -> Row:
        """Q(s, a) for each action. Exploration, scores and pictures all read the values here."""
        if self._has_features:
            return choosing.kept(self, linear.values(self, self._weight_table, s, self._value_row))
        return self.q[s]

    def state_value(self, s: int) -> float:
        """The critic's V(s), for a rule that learns a policy and no action values."""
        return math.nan

    def max_q(self, s: int) -> float:
        """The value of the best legal action."""
        return choosing.best_value(self, self._values_of_actions(s), s)

    def expected_q(self, s: int) -> float:
        """The mean action value under the policy that acts."""
        if self._is_epsilon_greedy:
            return choosing.epsilon_greedy_value(self, self._values_of_actions(s), s, exploration(self, s))
        pi, values, mean = choosing.chances_in(self, s), self._values_of_actions(s), 0.0
        for a in range(self.n_actions):
            mean += pi[a] * values[a]
        return mean

    def update(self, s: int, a: int, target: float) -> None:
        """Q(s, a) <- Q(s, a) + alpha [target - Q(s, a)]."""
        self.shift(s, a, target - self._stored_value(s, a), self.step_size(s, a))

    def shift(self, s: int, a: int, error: float, step: float) -> None:
        """Q(s, a) <- Q(s, a) + step error or, with features, w[a] <- w[a] + step error x(s)."""
        old = self._stored_value(s, a)
        if self._has_features:
            linear.add(self, self._weight_table[a], s, step * error)
        else:
            self.q[s, a] = old + step * error
        if self._is_watched:
            self._log_update(s, a, old, error, self._stored_value(s, a))

    def _stored_value(self, s: int, a: int) -> float:
        if self._has_features:
            return linear.value(self, self._weight_table[a], s)
        return self.q[s, a]

    def _shift_entry(self, i: int, a: int, error: float, trace: float) -> None:
        """Move one entry of the table, or one weight."""
        if self._has_features:
            self._weight_table[a, i] += self.alpha * trace * error
        else:
            self.shift(i, a, error, self.step_size(i, a) * trace)

    # ---- Choosing ----

    def act(self, s: int) -> int:
        """With probability epsilon any legal action, and otherwise a greedy one."""
        if not self._is_epsilon_greedy:
            return self.sample(self.probabilities(s))
        explores, tiebreak = choosing.toss(self, exploration(self, s))
        if self._chooses_from_sets and not self._is_masked:
            return action_sets.choose(self, self.q[s], s, explores, tiebreak)
        if explores:
            return choosing.any_action(self, s, tiebreak)
        if self._guesses_greedy:
            return choosing.best_action_again(self, self._values_of_actions(s), s, tiebreak)
        return choosing.best_action(self, self._values_of_actions(s), s, tiebreak)

    def greedy(self, values: Row, s: int) -> int:
        """A legal action with the highest of `values`, such as `self.q[s]`. Ties are broken at random."""
        return choosing.best_action(self, values, s, self.randint(2**32))

    def random_action(self, s: int) -> int:
        """Any legal action."""
        return choosing.any_action(self, s, self.randint(2**32))

    def probabilities(self, s: int) -> Row:
        if self._is_guided:
            return Algorithm.probabilities(self, s)
        values, row = self._values_of_actions(s), self._chance_row
        for a in range(self.n_actions):
            row[a] = values[a]
        if self._uses_bonus:
            spread = math.log(1.0 + state_visits(self, s))
            for a in range(self.n_actions):
                row[a] += self.bonus * math.sqrt(spread / (1.0 + self.visits[s, a]))
        if self._uses_softmax:
            return choosing.kept(self, choosing.softmax(self, row, s, exploration(self, s)))
        return choosing.kept(self, choosing.epsilon_greedy(self, row, s, exploration(self, s)))

    @cached_property
    def _uses_softmax(self) -> bool:
        return self.temperature is not None

    @cached_property
    def _uses_bonus(self) -> bool:
        return self.bonus != 0

    @cached_property
    def _is_epsilon_greedy(self) -> bool:
        shaped = self._uses_softmax or self._uses_bonus or self._has_own_policy
        return not shaped and self._given_policy() is None

    @property
    def _acts_on_q(self) -> bool:
        """Whether its actions are picked from the usual table, among those that the env allows."""
        has_hooks = defines(type(self), "action_values") or defines(type(self), "allowed")
        return self._given_features is None and not has_hooks

    @cached_property
    def _needs_visits(self) -> bool:
        return self._uses_bonus or super()._needs_visits


class OffPolicyAgent(Agent):
    """An agent that learns about the greedy policy whatever it does, and so can be given a `behaviour`."""

    behaviour: PolicyTable | None = setting(None, 'act by this policy ("uniform" or a table), not by epsilon')

    def _given_policy(self) -> PolicyTable | None:
        return self.behaviour


class PolicyAgent(Algorithm):
    """Learns a policy: a softmax over its `preferences` (section 13.1). Define those and `learn`.

    It is scored and evaluated by that stochastic policy, which may be better than any deterministic one.
    """

    on_policy = True
    _takes_features = False  # its own `preferences` decide what it sees of a state

    def preferences(self, s: int) -> Row:
        """h(s, a) for each action."""
        raise NotImplementedError("a PolicyAgent must define preferences(self, s)")

    def state_value(self, s: int) -> float:
        """The critic's V(s). Define it to have the values scored and drawn."""
        return math.nan

    def probabilities(self, s: int) -> Row:
        """pi(a | s) = exp h(s, a) / sum_b exp h(s, b), over the legal actions."""
        return choosing.kept(self, choosing.policy_softmax(self, self.preferences(s), s))
