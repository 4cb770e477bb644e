"""A learner for a training loop that you write yourself."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from gridrl_agents.core.budget import checked_seed
from gridrl_agents.core.task import Task
from gridrl_agents.rules import Algorithm
from gridrl_agents.training.engine import Engine, loop
from gridrl_agents.training.live import LiveRun
from gridrl_envs import checks


class Learner(LiveRun):
    """What `agent.start(env, seed)` gives. With the env reset by the same seed, it learns what `train` does.

    `learn` takes any transition, not only one that `act` chose. If a transition does not begin where the last
    one ended, the episode under way is closed as a time limit would close it.
    """

    def __init__(
        self, agent: Algorithm, env: gym.Env, seed: int | None = 0, *, debug: bool = False, masks: bool = True
    ) -> None:
        task = Task.of(env, masks)
        self.engine = Engine(
            agent, task, [checked_seed(seed)], debug=checks.flag("debug", debug), resumable=True
        )
        self._number, self._action_number = self.task.observations.number, task.actions.number
        self._element = None if task.actions.is_identity else task.actions.element

    def act(self, observation: object, info: Mapping | None = None) -> Any:
        """The action to take, in the env's own space."""
        engine, s = self.engine, self._number(observation)
        if info:
            self._see_mask(s, info, terminated=False)
        try:  # `with engine.explaining_errors()` would double the time of this call
            choose = engine.program(loop.choose, engine.progress)
            while (a := choose(s)) == loop.PAUSE:
                engine.make_room()
        except Exception as error:
            engine.explain(error)
            raise
        return self._element(a) if self._element else a

    def learn(
        self,
        observation: object,
        action: object,
        reward: float,
        next_observation: object,
        terminated: bool,
        truncated: bool = False,
        next_info: Mapping | None = None,
    ) -> None:
        """Learn from one transition."""
        engine = self.engine
        if not math.isfinite(reward):
            raise ValueError(f"the reward must be a finite number, not {reward}")
        if terminated not in (False, True) or truncated not in (False, True):
            given = f"{terminated!r:.40} and {truncated!r:.40}"
            raise TypeError(f"terminated and truncated must be True or False, not {given}")
        s, a, next_s = self._number(observation), self._action_number(action), self._number(next_observation)
        if next_info:
            self._see_mask(next_s, next_info, terminated=terminated)
        try:
            observe = engine.program(loop.observe, engine.progress)
            while not observe(s, a, float(reward), next_s, bool(terminated), bool(truncated)):
                engine.make_room()
        except Exception as error:
            engine.explain(error)
            raise
        engine.glance_for_divergence()

    def _see_mask(self, s: int, info: Mapping, *, terminated: bool) -> None:
        if "action_mask" in info and self.engine.task.masks:
            self.engine.see_mask(s, info["action_mask"], terminated=terminated)
