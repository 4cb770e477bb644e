"""What the viewer can watch: a finished policy, or a planner as it sweeps. learners.py has the rest."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.task import EnvNeededError, checked_env
from gridrl_agents.evaluation.rollout import clock_of
from gridrl_agents.planning import Solution, Sweep, policy_value, solve, sweeps
from gridrl_agents.planning.solution import from_start
from gridrl_agents.training import LiveRun, Run
from gridrl_agents.viewer.curve import BlockMeans
from gridrl_agents.viewer.envs import draws_itself, picture_of, private_copy
from gridrl_agents.viewer.inspector import sweep_card
from gridrl_agents.viewer.scene import Card
from gridrl_agents.views.diagrams import has_no_map
from gridrl_agents.views.tables import Drawable, drawable_of
from gridrl_envs import ModelEnv, World, world_of

Pose = tuple[int, int | None]  # a state, and the action that the agent points along


class Subject:
    """A finished policy or table, and the base of those that change."""

    unit = "step"
    axes = ("Return per episode", "episode")
    curve: BlockMeans | None = None

    def __init__(self, name: str, env: gym.Env | None, source: object = None) -> None:
        self.name, self.env, self.source = name, env, source

    @property
    def world(self) -> World:
        return self.drawable().world

    @property
    def done(self) -> bool:
        return True

    @cached_property
    def draws_itself(self) -> bool:
        """Whether the env is not a grid, so that its own pictures are shown."""
        with suppress(EnvNeededError):
            return has_no_map(self.source, self.env) and draws_itself(self.env or self.spare_env())
        return False

    @property
    def clock(self) -> int | None:
        """How many steps have been taken, which says what map is in force if the map changes."""
        return clock_of(self.source)

    def picture(self) -> NDArray[np.uint8]:
        """The picture that the env draws of itself."""
        env = self.spare_env()
        env.reset(seed=0)
        return picture_of(env)

    @contextmanager
    def actor(self) -> Iterator[object]:
        """What chooses the actions in a replay, on an env that draws itself."""
        yield self.source

    def drawable(self) -> Drawable:
        return self._fixed

    @cached_property
    def _fixed(self) -> Drawable:
        return drawable_of(self.source, self.env, "policy")

    def policy(self) -> np.ndarray:
        """What a replay follows: an action for each state, or the probabilities of a stochastic policy."""
        drawn = self.drawable()
        if drawn.policy is None or drawn.chosen is None:
            raise TypeError(f"pass an agent, a run, a solution or a policy table, not {self.source!r:.60}")
        return drawn.policy if drawn.chosen.dtype == bool or isinstance(self.source, Sweep) else drawn.chosen

    def spare_env(self) -> gym.Env:
        """An env to replay in: a copy of the one that was given, or else of the source's own."""
        source, env = self.source, self.env
        grid = world_of(env)
        if isinstance(source, Solution | Sweep) and (env is None or (grid and grid.changes)):
            return ModelEnv(source.problem.model)  # the phase that was solved
        if env is None and isinstance(source, Run | LiveRun):
            env = (source.task.description.wrappers and source.task.env) or source.task.make_env()
        return private_copy(checked_env(env))

    def extra(self, name: str) -> np.ndarray | None:
        """The table for the "visits", "traces" or "error" overlay, if there is one."""
        return None

    def pose(self) -> Pose | None:
        return None

    def progress(self) -> str:
        return ""

    def inspect(self) -> tuple[Card | None, Sequence[int]]:
        """What the last step did, and the states that it changed."""
        return None, ()

    def advance(self, steps: int, episodes: int | None = None) -> None:
        """Take this many steps, or fewer if the episodes or the budget run out."""

    def reset(self) -> None:
        """Forget everything."""

    def move_to(self, env: gym.Env) -> None:
        self.env = env
        self.reset()

    def result(self) -> object:
        return self.source


class PlanningSubject(Subject):
    """Dynamic programming. Its step is a sweep, and its episode runs to the next policy improvement."""

    unit = "sweep"
    axes = ("Value of the start", "sweep")
    env: gym.Env
    source: Sweep
    draws_itself = False

    def __init__(self, name: str, env: gym.Env, method: str) -> None:
        super().__init__(name, env)
        self.method = method
        self.reset()

    def reset(self) -> None:
        self._sweeps = sweeps(self.env, self.method)
        self.source = self._before = next(self._sweeps)
        self._next = next(self._sweeps, None)
        self._start_values: list[float] = []
        self._truth: NDArray[np.float64] | None = None
        self.curve = BlockMeans()

    @property
    def done(self) -> bool:
        return self._next is None

    def advance(self, steps: int, episodes: int | None = None) -> None:
        model = self.source.problem.model
        for _ in range(steps):
            if self._next is None:
                return
            self._before, self.source, self._next = self.source, self._next, next(self._sweeps, None)
            self._start_values.append(float(from_start(model, self.source.v[model.start_states])))
            if episodes and self.source.stage != "evaluation":
                return

    def drawable(self) -> Drawable:
        return drawable_of(self.source)

    def extra(self, name: str) -> np.ndarray | None:
        if name != "error":
            return None
        if self._truth is None:
            evaluating = self.method == "policy-evaluation"
            self._truth = policy_value(self.env, "uniform") if evaluating else solve(self.env).v
        v = self.source.v
        return np.subtract(v, self._truth, out=np.zeros(len(v)), where=v != self._truth)  # infinities too

    def progress(self) -> str:
        return f"sweep {self.source.number:,}" + " · done" * self.done

    def inspect(self) -> tuple[Card | None, Sequence[int]]:
        assert self.curve
        self.curve.follow(self._start_values)
        return sweep_card(self.world, self._before, self.source)
