"""The base of control algorithms: action values, and the ways to explore them."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.schedules import Schedule, plan_of, planned_value, unit_of
from gridrl_agents.rules.base import Algorithm, PolicyTable
from gridrl_agents.rules.declare import ACTIONS, STATES, setting, table
from gridrl_envs import sampling


class Agent(Algorithm):
    """Learns action values `q[s, a]`. Subclass it and define `learn`.

    It acts epsilon-greedily (Sutton & Barto, section 2.2), or by a softmax (equation 2.11) if given a
    `temperature`. Either can prefer rarely tried actions through a `bonus`, as in equation 2.10, and a high
    `q0` gives optimistic starts (section 2.6). Ties are broken at random.
    """

    if TYPE_CHECKING:  # a rule sees plain numbers, whatever was given
        epsilon: Any = 0.1
        temperature: Any = None
    else:
        epsilon: float | Schedule = setting(0.1, "chance of a random action", low=0, high=1)
        temperature: float | Schedule | None = setting(None, "explore by softmax and not by epsilon", low=0)
    bonus: float = setting(0.0, "weight of the preference for rarely tried actions", low=0)
    q0: float = setting(0.0, "initial action value")

    q = table(STATES, ACTIONS, fill="q0")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.softmax and self.epsilon not in (0, type(self).epsilon, 0.1):
            raise ValueError("give epsilon or temperature, not both: a softmax does its own exploring")
        if self.given_policy() is not None and (self.softmax or self.has_bonus):
            raise ValueError("a behaviour policy does all the exploring, so drop temperature and bonus")

    def update(self, s: int, a: int, target: float) -> None:
        """Q(s, a) <- Q(s, a) + alpha [target - Q(s, a)]."""
        old = self.q[s, a]
        self.q[s, a] = self.shift(s, a, old, target - old, self.step_size(s, a))

    # ---- Values of a state ----

    def max_q(self, s: int) -> float:
        """The value of the best legal action."""
        return self.best_of(self.q[s], s)

    def expected_q(self, s: int) -> float:
        """The mean action value under the policy that acts."""
        if self.shaped or self.guided:
            pi, mean = self.probabilities(s), 0.0
            for a in range(self.n_actions):
                mean += pi[a] * self.q[s, a]
            return mean
        return self.epsilon_greedy_q(s, self.exploration(s))

    def epsilon_greedy_q(self, s: int, epsilon: float) -> float:
        """The mean action value under an epsilon-greedy policy."""
        total = 0.0
        for a in range(self.n_actions):
            total += self.q[s, a] if self.allowed(s, a) else 0.0
        return (1 - epsilon) * self.max_q(s) + epsilon * (total / self.n_legal(s))

    # ---- Choosing ----

    def act(self, s: int) -> int:
        """With probability epsilon any legal action, and otherwise a greedy one."""
        if self.shaped or self.guided:
            return self.sample(self.probabilities(s))
        # One draw serves twice: its high bits decide whether to explore and its low bits pick the action.
        self.stream = sampling.advance(self.stream)
        bits = sampling.bits(self.stream)
        explore, luck = int(bits >> 32) < self.exploration(s) * 2.0**32, int(bits & 0xFFFFFFFF)
        return self.pick_any(s, luck) if explore else self.pick_best(self.q[s], s, luck)

    def greedy(self, values: NDArray[np.float64], s: int) -> int:
        """A legal action with the highest of `values`, such as `self.q[s]`."""
        return self.pick_best(values, s, self.randint(2**32))

    def random_action(self, s: int) -> int:
        """Any legal action."""
        return self.pick_any(s, self.randint(2**32))

    def probabilities(self, s: int) -> NDArray[np.float64]:
        if self.guided:
            return Algorithm.probabilities(self, s)
        pi = self.pi  # holds the preferences first, then their probabilities
        for a in range(self.n_actions):
            pi[a] = self.q[s, a]
        if self.has_bonus:
            spread = math.log(1.0 + self.state_visits(s))
            for a in range(self.n_actions):
                pi[a] += self.bonus * math.sqrt(spread / (1.0 + self.visits[s, a]))
        if self.softmax:
            best, temperature, total = self.best_of(pi, s), max(self.exploration(s), 1e-300), 0.0
            for a in range(self.n_actions):
                pi[a] = math.exp((pi[a] - best) / temperature) if self.allowed(s, a) else 0.0
                total += pi[a]
            for a in range(self.n_actions):
                pi[a] /= total
            return pi
        return self.epsilon_greedy(pi, s, self.exploration(s))

    def epsilon_greedy(self, values: NDArray[np.float64], s: int, epsilon: float) -> NDArray[np.float64]:
        """The probabilities of an epsilon-greedy policy on `values`. Tied actions share the greedy part."""
        best = self.best_of(values, s)
        each, extra = epsilon / self.n_legal(s), (1 - epsilon) / self.n_tied(values, s, best)
        for a in range(self.n_actions):
            self.pi[a] = each + extra * (values[a] == best) if self.allowed(s, a) else 0.0
        return self.pi

    def exploration(self, s: int) -> float:
        """Epsilon in this state or, under softmax, the temperature."""
        if self.exploration_by_visits:
            return planned_value(self.exploration_plan, self.state_visits(s))
        if self.softmax:
            return self.temperature
        return self.epsilon

    # ---- Small pieces of the above. `luck` is a random number below 2**32. ----

    def best_of(self, values: NDArray[np.float64], s: int) -> float:
        best = values[0] if self.allowed(s, 0) else -math.inf
        for a in range(1, self.n_actions):
            value = values[a] if self.allowed(s, a) else -math.inf
            best = value if value > best else best
        return best

    def n_tied(self, values: NDArray[np.float64], s: int, best: float) -> int:
        ties = 0
        for a in range(self.n_actions):
            ties += (values[a] == best) & self.allowed(s, a)
        return ties

    def n_legal(self, s: int) -> int:
        count = 0
        for a in range(self.n_actions):
            count += self.allowed(s, a)
        return count

    def pick_best(self, values: NDArray[np.float64], s: int, luck: int) -> int:
        # Selections and sums, not branches: the processor cannot guess which action is best.
        first = last = 0
        best = values[0] if self.allowed(s, 0) else -math.inf
        for a in range(1, self.n_actions):
            value = values[a] if self.allowed(s, a) else -math.inf
            first = a if value > best else first
            last = a if value >= best else last
            best = value if value > best else best
        if first == last:
            return first
        skip = (luck * self.n_tied(values, s, best)) >> 32
        picked = passed = 0
        for a in range(self.n_actions - 1):
            passed += (values[a] == best) & self.allowed(s, a)
            picked += passed <= skip
        return picked

    def pick_any(self, s: int, luck: int) -> int:
        skip = (luck * self.n_legal(s)) >> 32
        if not self.masked:
            return skip
        picked = passed = 0
        for a in range(self.n_actions - 1):
            passed += self.legal[s, a]
            picked += passed <= skip
        return picked

    # ---- Schedules ----

    def follow_schedules(self) -> None:
        Algorithm.follow_schedules(self)
        if self.exploration_by_time:
            now = planned_value(
                self.exploration_plan, self.steps if self.exploration_by_steps else self.episodes
            )
            if self.softmax:
                self.temperature = now
            else:
                self.epsilon = now

    @property
    def _exploration_setting(self) -> float | Schedule:
        return self.temperature if self.softmax else self.epsilon

    @cached_property
    def exploration_plan(self) -> NDArray[np.float64]:
        return plan_of(self._exploration_setting)

    @cached_property
    def exploration_by_time(self) -> bool:
        return unit_of(self._exploration_setting) in ("episodes", "steps")

    @cached_property
    def exploration_by_steps(self) -> bool:
        return unit_of(self._exploration_setting) == "steps"

    @cached_property
    def exploration_by_visits(self) -> bool:
        return unit_of(self._exploration_setting) == "visits"

    @cached_property
    def softmax(self) -> bool:
        return self.temperature is not None

    @cached_property
    def has_bonus(self) -> bool:
        return self.bonus > 0

    @cached_property
    def shaped(self) -> bool:
        """Whether the policy is anything but plain epsilon-greedy."""
        return self.softmax or self.has_bonus or type(self).probabilities is not Agent.probabilities

    @cached_property
    def needs_visits(self) -> bool:
        return self.has_bonus or super().needs_visits


class OffPolicyAgent(Agent):
    """An agent that learns about the greedy policy whatever it does, and so can be given a `behaviour`."""

    behaviour: PolicyTable | None = setting(None, 'act by this policy ("uniform" or a table), not by epsilon')

    def given_policy(self) -> PolicyTable | None:
        return self.behaviour
