"""What every algorithm has: settings, counters, a generator, and the hooks that the training loop calls.

Notation, as in Sutton & Barto: `s` and `a` are the numbers of a state and an action, `q[s, a]` and `v[s]`
the estimates, `t` the time step within the episode.

An algorithm object holds immutable settings. Within its methods, `self` also has one run's tables and
variables, and `self.alpha` and `self.gamma` are the numbers in force. The methods are plain Python, which
`gridrl_agents.compiler` compiles as it stands.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import gymnasium as gym
import numpy as np

import gridrl_agents
from gridrl_agents.core.features import Features
from gridrl_agents.rules.bookkeeping import ABOUT, Bookkeeping
from gridrl_agents.rules.choosing import Row, drawn, given_chances, kept
from gridrl_agents.rules.declare import (
    ACTIONS,
    STATES,
    FloatOrNone,
    Scheduled,
    StartValues,
    setting,
    table,
    variable,
)
from gridrl_agents.rules.rng import Rng
from gridrl_agents.rules.scheduling import alpha_at, follow_visits, look_at
from gridrl_envs import sampling

if TYPE_CHECKING:
    from gridrl_agents.training import Learner


class Algorithm(Bookkeeping):
    """The base of `Agent` and `PolicyAgent`, for control, and of `Predictor`, for prediction."""

    alpha: Scheduled = setting(0.1, "step size", low=0, high=1)
    gamma: FloatOrNone = setting(None, "discount; by default the world's own, or 0.99", low=0, high=1)
    features: Features | np.ndarray | None = setting(None, ABOUT["features"])
    w0: StartValues | None = setting(None, ABOUT["w0"])

    average_reward = False  # it is judged by its reward per step, and not by a discounted value
    on_policy = False  # its targets follow the actions that come next, so it cannot learn from a record
    exploring_starts = False

    # The training loop keeps these, and a rule only reads them.
    n_states = n_actions = n_rows = 0
    t = variable(0)
    steps = variable(0)  # in all episodes
    episodes = variable(0)  # finished
    visits = table(STATES, ACTIONS, dtype=int, when="_counts_visits")

    # ---- What an algorithm defines ----

    def learn(self, s: int, a: int, reward: float, next_s: int, terminated: bool) -> None:
        """Learn from one step. Only `terminated` stops bootstrapping; a time limit does not."""
        raise NotImplementedError("an algorithm must define learn(self, s, a, reward, next_s, terminated)")

    def start_run(self) -> None:
        """Called once, before the first step, and not again when the run is resumed."""

    def start_episode(self, s: int) -> None:
        """Called with an episode's first state, before an action is chosen in it."""

    _on_starting_run, _on_starting_episode = start_run, start_episode

    def end_episode(self, last_s: int, terminated: bool) -> None:
        """Called after an episode's last `learn`, with `self.t` its length."""

    def act(self, s: int) -> int:
        """Choose an action."""
        return self.sample(self.probabilities(s))

    def probabilities(self, s: int) -> Row:
        """The chance of each action under the policy that acts."""
        return kept(self, given_chances(self, s))

    def rows_used(self) -> int:
        """How many rows of the tables sized by ROWS are in use. A step may add up to two more."""
        return 0

    # ---- What an algorithm calls ----

    def choose_next(self, s: int) -> int:
        """Choose, now, the action that will really be taken next in `s`."""
        if self._chosen_in != s:
            before = look_at(self, s)
            a = self.act(s)
            follow_visits(self, before)
            if not 0 <= a < self.n_actions or a != int(a) or not self.allowed(s, int(a)):
                raise ValueError("act returned an action that is out of range, or illegal in its state")
            self._chosen_action, self._chosen_in = int(a), s
        return self._chosen_action

    def allowed(self, s: int, a: int) -> bool:
        """Whether `a` is legal in `s`."""
        if self._is_masked:
            return self._legal_mask[s, a]
        return True

    def step_size(self, s: int, a: int) -> float:
        """Alpha, for an update of this pair."""
        if self._alpha_by_visits:
            return alpha_at(self, self.visits[s, a])
        return self.alpha

    @property
    def rng(self) -> Rng:
        """The run's own generator, with the methods of NumPy's."""
        return Rng(self)

    def random(self) -> float:
        """A uniform number in [0, 1), from the run's own generator."""
        self._stream = sampling.advance(self._stream)
        return sampling.uniform(self._stream)

    def randint(self, n: int) -> int:
        """One of 0 to n - 1, each equally likely."""
        return int(self.random() * n)

    def sample(self, probabilities: Row) -> int:
        """An action drawn with these probabilities."""
        return drawn(probabilities, self.random())

    def start(self, env: gym.Env, seed: int | None = 0, **options: bool) -> Learner:
        """A learner with `act` and `learn`, to write the training loop by hand."""
        return gridrl_agents.Learner(self, env, seed, **options)
