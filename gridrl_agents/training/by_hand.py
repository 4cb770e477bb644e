"""A learner for a training loop that you write yourself."""

import math
from collections.abc import Mapping
from typing import Any

from gridrl_agents.algorithms import Algorithm
from gridrl_agents.training import loop
from gridrl_agents.training.origin import Origin
from gridrl_agents.training.runs import Runs, checked_seed
from gridrl_agents.training.session import Learning
from gridrl_agents.training.task import Task
from gridrl_envs import checks


class Learner(Learning):
    """What `agent.start(env, seed)` gives. With the env reset by the same seed, it learns what `train` does.

    `learn` takes any transition, not only one that `act` chose. If a transition does not begin where the last
    one ended, the episode under way is closed as a time limit would close it.
    """

    def __init__(
        self, agent: Algorithm, env: Any, seed: int | None = 0, *, debug: bool = False, masks: bool = True
    ) -> None:
        task = Task.of(env, masks)
        self.runs = Runs(agent, task, [checked_seed(seed)], debug=checks.flag("debug", debug))
        self.origin = Origin.of(env, task)
        self._number, self._action_number = task.observations.number, task.actions.number

    def act(self, observation: Any, info: Mapping[str, Any] | None = None) -> Any:
        """The action to take, in the env's own space."""
        runs, s = self.runs, self._state(observation, info)
        runs.make_room()
        with runs.explaining_errors():
            a = runs.program(loop.choose, runs.progress)(s)
        return a if runs.task.actions.is_identity else runs.task.actions.elements(a)

    def learn(
        self,
        observation: Any,
        action: Any,
        reward: Any,
        next_observation: Any,
        terminated: bool,
        truncated: bool = False,
        next_info: Mapping[str, Any] | None = None,
    ) -> None:
        """Learn from one transition."""
        runs = self.runs
        if not math.isfinite(reward):
            raise ValueError(f"the reward must be a finite number, not {reward}")
        if terminated not in (False, True) or truncated not in (False, True):
            given = f"{terminated!r:.40} and {truncated!r:.40}"
            raise TypeError(f"terminated and truncated must be True or False, not {given}")
        s, a = self._number(observation), self._action_number(action)
        next_s = self._state(next_observation, next_info, terminated=terminated)
        with runs.explaining_errors():
            observe = runs.program(loop.observe, runs.progress)
            while not observe(s, a, float(reward), next_s, bool(terminated), bool(truncated)):
                runs.make_room()
        runs.refuse_divergence(now=False)

    def _state(self, observation: Any, info: Mapping[str, Any] | None, *, terminated: bool = False) -> int:
        s = self._number(observation)
        if info and "action_mask" in info and self.runs.task.masks:
            self.runs.see_mask(s, info["action_mask"], terminated=terminated)
        return s
