"""What the viewer can watch: an agent as it learns, a planner as it sweeps, or a finished policy."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import cast

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.budget import Budget
from gridrl_agents.core.estimates import Estimates
from gridrl_agents.core.task import Task, checked_env
from gridrl_agents.planning import Solution, Sweep, policy_value, solve, sweeps
from gridrl_agents.planning.solution import from_start
from gridrl_agents.rules import Algorithm
from gridrl_agents.training import LiveRun, Run, Training
from gridrl_agents.viewer.curve import BlockMeans
from gridrl_agents.viewer.inspector import change_card, changed_states, sweep_card, update_card
from gridrl_agents.viewer.scene import Card
from gridrl_agents.views.tables import Drawable, drawable_of, grid_of
from gridrl_envs import ModelEnv, World

OPEN_ENDED_EPISODES = 10_000_000  # each keeps its return, so without a budget memory needs some limit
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

    def drawable(self) -> Drawable:
        return self._fixed

    @cached_property
    def _fixed(self) -> Drawable:
        return drawable_of(self.source, self.env, "policy")

    def policy(self) -> np.ndarray:
        """What a replay follows: an action for each state, or the probabilities of a stochastic policy."""
        drawn = self.drawable()
        if drawn.policy is None or drawn.arrows is None:
            raise TypeError(f"pass an agent, a run, a solution or a policy table, not {self.source!r:.60}")
        return drawn.policy if drawn.arrows.dtype == bool or isinstance(self.source, Sweep) else drawn.arrows

    def spare_env(self) -> gym.Env:
        """An env to replay in: a copy of the one that was given, or else of the source's own."""
        source, env = self.source, self.env
        if isinstance(source, Solution | Sweep) and (env is None or grid_of(env).changes):
            return ModelEnv(source.problem.model)  # the phase that was solved
        if env is None and isinstance(source, Run | LiveRun):
            env = (source.task.description.wrappers and source.task.env) or source.task.make_env()
        return private(checked_env(env))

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


class TrainingSubject(Subject):
    """An algorithm in training. Nothing here draws from its generator, so watching changes nothing."""

    env: gym.Env

    def __init__(self, name: str, env: gym.Env, agent: Algorithm, seed: int | None, budget: Budget) -> None:
        super().__init__(name, env)
        self.budget = budget if budget.episodes is not None else budget._replace(episodes=OPEN_ENDED_EPISODES)
        self._start(agent, seed)

    def _start(self, agent: Algorithm, seed: int | None) -> None:
        self.seed = seed
        self.source = self.training = Training(agent, private(self.env), seed, watch=True)
        self.curve = BlockMeans()
        self._truth: tuple[World, NDArray[np.float64]] | None = None
        self._drawn: tuple[int, Drawable] | None = None  # at a number of steps
        self._before: tuple[int, Estimates] | None = None  # likewise, just before a single step

    def reset(self) -> None:
        self._start(self.training.agent, self.seed)

    def move_to(self, env: gym.Env) -> None:
        self.training.move_to(private(env))
        self.env, self._drawn = env, None

    @property
    def _phase(self) -> int:
        return grid_of(self.env).model.phase_at(self.training.steps)

    @property
    def world(self) -> World:
        return grid_of(self.env).phase(self._phase)

    @property
    def done(self) -> bool:
        return self.budget.share(self.training.episodes, self.training.steps) >= 1

    def advance(self, steps: int, episodes: int | None = None) -> None:
        if steps and not self.done:
            if steps == 1:
                self.remember_estimates()
            left = self.budget.plus(-self.training.episodes, -self.training.steps)
            self.training.advance(**left.within(Budget(episodes, steps))._asdict())

    def remember_estimates(self) -> None:
        """Call this before a step, so that the inspector sees all that it changes."""
        self._before = self.training.steps, copy.deepcopy(self.training.estimates)

    def drawable(self) -> Drawable:
        if self._drawn is None or self._drawn[0] != self.training.steps:
            self._drawn = self.training.steps, drawable_of(self.training, self.world)
        return self._drawn[1]

    def extra(self, name: str) -> np.ndarray | None:
        training = self.training
        if name == "visits":
            return np.asarray(training.visits.sum(axis=1))
        if name == "traces":
            traces = training.traces
            return traces if traces is None or traces.ndim == 1 else traces.max(axis=1)
        if self.drawable().v is None:
            return None
        if self._truth is None or self._truth[0] is not self.world:
            gamma, phase = training.engine.gamma, self._phase
            if training.estimates.predicts:
                self._truth = (
                    self.world,
                    policy_value(self.env, training.probabilities, gamma=gamma, phase=phase),
                )
            else:
                self._truth = self.world, solve(self.env, gamma=gamma, phase=phase).v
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
        step, updates = self.training.last_step, self.training.updates
        card = update_card(self.world, step, updates)
        if step is None or self._before is None or self._before[0] != self.training.steps - 1:
            return card, list({update.s for update in updates if update.new != update.old})
        before, now = self._before[1], self.training.estimates
        changed = changed_states(self.world, before, now)
        return change_card(
            self.world, step, before, now, len(changed)
        ) if changed and not updates else card, changed

    def result(self) -> Run:
        return self.training.snapshot()


class PlanningSubject(Subject):
    """Dynamic programming. Its step is a sweep, and its episode runs to the next policy improvement."""

    unit = "sweep"
    axes = ("Value of the start", "sweep")
    env: gym.Env
    source: Sweep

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


def state_of(task: Task, observation: object) -> int:
    """The state that the env has just shown. Only one of our own envs can tell what an image stands for."""
    if task.observation in (None, "index", "xy"):
        return task.observations.number(observation)
    return cast(ModelEnv, checked_env(task.env).unwrapped).s


def private(env: gym.Env) -> gym.Env:
    """A copy of the env that draws nothing, so that agents disturb neither each other nor the caller."""
    env = copy.deepcopy(env)
    env.unwrapped.render_mode = None
    return env
