"""What the viewer can watch: an agent as it learns, a planner as it sweeps, or a finished policy."""

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.planning import Solution, policy_value, solve, sweeps
from gridrl_agents.planning.solution import from_start
from gridrl_agents.rules import Algorithm
from gridrl_agents.training import Run, Training
from gridrl_agents.viewer.curve import Curve
from gridrl_agents.viewer.inspector import sweep_card, update_card
from gridrl_agents.viewer.scene import Card
from gridrl_agents.views.tables import Tables, grid_of, tables_of
from gridrl_envs import GridEnv, ModelEnv, World

OPEN_ENDED_EPISODES = 10_000_000  # each keeps its return, so without a budget memory needs some limit
Pose = tuple[int, int | None]  # a state, and the action that the agent points along


class Subject:
    """A finished policy or table, and the base of those that change."""

    unit = "step"
    axes = ("Return per episode", "episode")
    curve: Curve | None = None

    def __init__(self, name: str, env: Any, source: Any = None) -> None:
        self.name, self.env, self.source = name, env, source

    @property
    def world(self) -> World:
        return self.tables().world

    @property
    def done(self) -> bool:
        return True

    def tables(self) -> Tables:
        return self._tables

    @cached_property
    def _tables(self) -> Tables:
        return tables_of(self.source, self.env, "policy")

    def spare_env(self) -> Any:
        """An env to replay in, with the dynamics now in force."""
        if hasattr(self.env, "unwrapped") and not grid_of(self.env).changes:
            return private(self.env)
        if isinstance(self.source, Solution) and not self.source.model.changes:
            return ModelEnv(self.source.model)
        if isinstance(self.source, Run) and self.source.task.description.grid is None:  # such as a lake
            return private(self.source.make_env())
        return GridEnv(self.world.phase(0))

    def extra(self, name: str) -> NDArray[Any] | None:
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

    def move_to(self, env: Any) -> None:
        self.env = env

    def result(self) -> Any:
        return self.source


class Learner(Subject):
    """An algorithm in training. Nothing here draws from its generator, so watching changes nothing."""

    def __init__(
        self, name: str, env: Any, agent: Algorithm, seed: int | None, budget: tuple[Any, Any]
    ) -> None:
        super().__init__(name, env)
        self.episodes, self.steps = budget
        self._start(agent, seed)

    def _start(self, agent: Algorithm, seed: int | None) -> None:
        self.seed = seed
        self.source = self.training = Training(agent, private(self.env), seed, watch=True)
        self.curve = Curve()
        self._truth: tuple[World, NDArray[np.float64]] | None = None
        self._drawn: tuple[int, Tables] | None = None  # at a number of steps

    def reset(self) -> None:
        self._start(self.training.agent, self.seed)

    def move_to(self, env: Any) -> None:
        self.training.move_to(private(env))
        self.env, self._drawn = env, None

    @property
    def _phase(self) -> int:
        return grid_of(self.env).model.phase_at(self.training.steps)

    @property
    def world(self) -> World:
        return grid_of(self.env).phase(self._phase)

    @property
    def _left(self) -> tuple[Any, Any]:
        """Episodes and steps."""
        episodes = OPEN_ENDED_EPISODES if self.episodes is None else self.episodes
        steps = math.inf if self.steps is None else self.steps
        return episodes - self.training.episodes, steps - self.training.steps

    @property
    def done(self) -> bool:
        return bool(min(self._left) <= 0)

    def advance(self, steps: int, episodes: int | None = None) -> None:
        if steps and not self.done:
            episodes_left, steps_left = self._left
            episodes = min(episodes or episodes_left, episodes_left)
            self.training.advance(steps=min(steps, steps_left), episodes=episodes)

    def tables(self) -> Tables:
        if self._drawn is None or self._drawn[0] != self.training.steps:
            self._drawn = self.training.steps, tables_of(self.training, self.world)
        return self._drawn[1]

    def extra(self, name: str) -> NDArray[Any] | None:
        training = self.training
        if name == "visits":
            return np.asarray(training.visits.sum(axis=1))
        if name == "traces":
            traces = training.traces
            return traces if traces is None or traces.ndim == 1 else traces.max(axis=1)
        if self.tables().v is None:
            return None
        if self._truth is None or self._truth[0] is not self.world:
            options: dict[str, Any] = {"gamma": training.engine.gamma, "phase": self._phase}
            if training.estimates.predicts:
                self._truth = self.world, policy_value(self.env, training.probabilities, **options)
            else:
                self._truth = self.world, solve(self.env, **options).v
        return np.asarray(training.v - self._truth[1])

    def pose(self) -> Pose | None:
        step, state = self.training.last_step, self.training.state
        if step is None:
            return int(self.world.model.start_states[0]), None
        return (step.next_s, step.a) if state in (None, step.next_s) else (state, None)

    def progress(self) -> str:
        training = self.training
        words = [f"episode {training.episodes:,}", f"step {training.steps:,}"]
        for name, letter in (("epsilon", "ε"), ("alpha", "\N{GREEK SMALL LETTER ALPHA}")):
            if (value := self.setting(name)) is not None:
                words.append(f"{letter} {value:.2g}")
        return " · ".join(words)

    def setting(self, name: str) -> float | None:
        """Alpha or epsilon as it is now, or None if the algorithm goes without."""
        agent = self.training.agent
        unused = name == "epsilon" and (
            agent._given_policy() is not None
            or agent._has_own_policy
            or getattr(agent, "temperature", None) is not None
        )
        if unused or getattr(agent, name, None) is None:
            return None
        return float(self.training.table(name))

    def inspect(self) -> tuple[Card | None, Sequence[int]]:
        assert self.curve
        self.curve.follow(self.training.returns)
        updates = self.training.updates
        changed = list({update.s for update in updates if update.new != update.old})
        return update_card(self.world, self.training.last_step, updates), changed

    def result(self) -> Any:
        return self.training.snapshot()


class Planner(Subject):
    """Dynamic programming. Its step is a sweep, and its episode runs to the next policy improvement."""

    unit = "sweep"
    axes = ("Value of the start", "sweep")

    def __init__(self, name: str, env: Any, method: str) -> None:
        super().__init__(name, env)
        self.method = method
        self.reset()

    def reset(self) -> None:
        self._sweeps = sweeps(self.env, self.method)
        self.source = self._before = next(self._sweeps)
        self._next = next(self._sweeps, None)
        self._start_values: list[float] = []
        self._truth: NDArray[np.float64] | None = None
        self.curve = Curve()

    def move_to(self, env: Any) -> None:
        self.env = env
        self.reset()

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

    def tables(self) -> Tables:
        return tables_of(self.source)

    def extra(self, name: str) -> NDArray[Any] | None:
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


def private(env: Any) -> Any:
    """A copy of the env that draws nothing, so that agents disturb neither each other nor the caller."""
    env = copy.deepcopy(env)
    env.unwrapped.render_mode = None
    return env
