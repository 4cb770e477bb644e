"""The two ways to drive runs: compiled on a Model, or through an env's `reset` and `step`.

Both work in chunks of a few hundredths of a second, and can be left after any chunk and taken up again.
"""

import time
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from gridrl_agents.compiler import Store, view_of
from gridrl_agents.training import compiled_loop, loop
from gridrl_agents.training.loop import BETWEEN_EPISODES, NEVER, PAUSE, RESET
from gridrl_agents.training.runs import Runs
from gridrl_envs import EnvState, Model, ModelEnv, sampling

CHUNK_SECONDS = 0.02
MOST_STEPS_A_CHUNK = 1 << 21
MOST_OPERATIONS_A_CHUNK = 1 << 23  # since steps can turn slow all at once, as at the n-th of an episode
MOST_EPISODES_RESERVED = 1 << 22


class Driver:
    """Takes runs to a total of steps or episodes."""

    work = 1  # steps in the next chunk

    def __init__(self, runs: Runs) -> None:
        self.runs = runs
        self._limit_work()  # here too, since a replay of experience does not go through `chunks`

    def chunks(self, steps: int | None, episodes: int | None, *, patient: bool = False) -> Iterator[None]:
        """Train until either total is reached, yielding after each chunk.

        Unless `patient`, a run stops as `endless` if an episode outlasts the task's patience.
        """
        progress, task = self.runs.progress, self.runs.task
        patience = NEVER if patient or task.time_limit else task.patience
        progress["patience"], progress["time_limit"] = patience, task.time_limit or patience
        progress["stop_episodes"] = NEVER if episodes is None else episodes
        rows = progress["n_rows"].item(0)
        if steps is None and episodes is not None and rows < episodes + 3 <= MOST_EPISODES_RESERVED:
            progress.grow(max(episodes + 3, 2 * rows))
        self._limit_work()
        return self._chunks(NEVER if steps is None else steps)

    def _chunks(self, steps: int) -> Iterator[None]:
        raise NotImplementedError

    def _keep_pace(self, began: float, run: int) -> None:
        """After a chunk that left work undone: make room, or else size the next chunk by this one's time."""
        speed_up = CHUNK_SECONDS / max(time.perf_counter() - began, CHUNK_SECONDS / 32)
        if not self.runs.make_room(run) or speed_up < 1:
            self.work = min(int(self.work * speed_up) + 1, MOST_STEPS_A_CHUNK)
        self._limit_work()

    def _limit_work(self) -> None:
        times = self.runs.agents["t"]
        t = times.item(0) if len(times) == 1 else int(times.max())
        self.work = max(1, min(self.work, self.runs.agent.steps_within(MOST_OPERATIONS_A_CHUNK, t)))

    def env_state(self, run: int = 0) -> EnvState | None:
        """Where the env is, if it is one that can be put back there."""
        raise NotImplementedError

    def restore(self, state: EnvState | None) -> None:
        """Put the env back. With None, it begins a new episode."""
        raise NotImplementedError

    def _begin_anew(self) -> int:
        """End any episode under way, as a time limit would. Returns a seed for what follows."""
        runs = self.runs
        if runs.progress["state"].item(0) != BETWEEN_EPISODES:
            runs.make_room()
            runs.program(loop.abandon_episode, runs.progress)()
        return int(sampling.bits(int(runs.seeds[0]) ^ sampling.bits(runs.agents["steps"].item(0))))


class CompiledDriver(Driver):
    """Any number of runs, on the task's Model. The env itself is not touched."""

    work = 64

    def __init__(self, runs: Runs) -> None:
        super().__init__(runs)
        assert runs.task.model is not None
        self.model = runs.task.model
        ways = {phase.n_ways for phase in self.model.phases}
        n_ways = ways.pop() if len(ways) == 1 else 0
        self.envs = Store(
            compiled_loop.Simulator(),
            len(runs.seeds),
            n_actions=self.model.n_actions,
            n_ways=n_ways,
            several=len(runs.seeds) > 1,
        )
        self.envs["stream"] = sampling.new_stream(runs.seeds, sampling.FOR_ENV)
        if runs.agent.exploring_starts:
            self.envs.attach("start_choices", runs.task.start_choices().view(np.uint32))
        self._loaded: Model | None = None

    @property
    def is_possible(self) -> bool:
        """Whether the rule compiles."""
        self.runs.program(compiled_loop.play_runs, self.runs.progress, self.envs)
        return not (self.runs.obstacle or self.runs.debug)

    def _chunks(self, steps: int) -> Iterator[None]:
        runs, count = self.runs, len(self.runs.seeds)
        ends = [*(at for at, _ in self.model.changes), NEVER]
        for phase, end in zip(self.model.phases, ends, strict=True):
            if end != NEVER and runs.agents["steps"].min() >= end:
                continue
            self._load(phase)
            runs.progress["stop_steps"], run = min(steps, end), 0
            while run < count:
                play_runs = runs.program(compiled_loop.play_runs, runs.progress, self.envs)
                began = time.perf_counter()
                run = play_runs(run, count, self.work)
                if run < count:
                    self._keep_pace(began, run)
                yield
            if end != NEVER and runs.agents["steps"].max() < end:
                return

    def _load(self, phase: Model) -> None:
        if phase is self._loaded:
            return
        self._loaded = phase
        for name in ("offsets", "next_state", "start_states"):
            self.envs.attach(name, getattr(phase, name).view(np.uint32))
        for name in ("prob", "reward", "terminated", "start_cumulative"):
            self.envs.attach(name, getattr(phase, name))
        self.envs.attach("noise", np.zeros(0) if phase.noise is None else phase.noise)
        if self.runs.mask is not None and self.model.changes:
            self.runs.use_mask(np.ones_like(self.runs.mask) if phase.mask is None else phase.mask)

    def env_state(self, run: int = 0) -> EnvState | None:
        if not self.runs.task.is_ours:
            return None
        state, steps = self.runs.progress["state"].item(run), self.runs.agents["steps"].item(run)
        return EnvState(max(state, 0), self.envs["stream"].item(run), steps)

    def restore(self, state: EnvState | None) -> None:
        stream = state.stream if state else sampling.new_stream(self._begin_anew(), sampling.FOR_ENV)
        self.envs["stream"] = stream


class SteppingDriver(Driver):
    """One run, through the env's own `reset` and `step`. This loop is the definition."""

    def __init__(self, runs: Runs, env: gym.Env[Any, Any]) -> None:
        super().__init__(runs)
        self.env = env
        self.ours = env.unwrapped if isinstance(env.unwrapped, ModelEnv) else None
        self.start_choices = runs.task.start_choices() if runs.agent.exploring_starts else None
        self._seed: int | None = int(runs.seeds[0])  # for the first reset only
        self._left_at: EnvState | None = None
        self._must_put_back = False

    def _chunks(self, steps: int) -> Iterator[None]:
        progress = self.runs.progress
        while True:
            self._put_back()
            began = time.perf_counter()
            progress["stop_steps"] = min(steps, self.runs.agents["steps"].item(0) + self.work)
            self._play()
            if self.ours and self._seed is None:
                self._left_at = self.ours.get_state()
            taken, ended = self.runs.agents["steps"].item(0), self.runs.agents["episodes"].item(0)
            if taken >= steps or ended >= progress["stop_episodes"].item(0) or progress["endless"].item(0):
                yield
                return
            self._keep_pace(began, 0)
            yield

    def _play(self) -> None:
        runs, task, step = self.runs, self.runs.task, self.env.step
        number = None if task.observations.is_identity else task.observations.number
        actions = None if task.actions.is_identity else task.actions
        begin, carry_on = runs.program(loop.begin, runs.progress), runs.program(loop.carry_on, runs.progress)

        a = begin(runs.progress["state"].item(0))
        while a != PAUSE:
            starting = a == RESET
            if starting:
                observation, info = self._reset()
                terminated = False
            else:
                observation, reward, terminated, truncated, info = step(actions.elements(a) if actions else a)
            s = number(observation) if number else observation
            if info and "action_mask" in info and task.masks:
                was_masked = runs.mask is not None
                s = s if number else task.observations.number(int(s))  # checks it
                runs.see_mask(s, info["action_mask"], terminated=terminated)
                if not was_masked:
                    begin = runs.program(loop.begin, runs.progress)
                    carry_on = runs.program(loop.carry_on, runs.progress)
            a = begin(s) if starting else carry_on(a, reward, s, terminated, truncated)

    def _reset(self) -> tuple[Any, dict[str, Any]]:
        options = None
        if self.start_choices is not None:
            choice = loop.exploring_start(view_of(self.runs.agents), len(self.start_choices))
            options = {"start": int(self.start_choices[choice])}
        seed, self._seed = self._seed, None
        observation, info = self.env.reset(seed=seed, options=options)
        observations = self.runs.task.observations
        if observations.is_identity:
            observation = observations.number(int(observation))  # checks it
        return observation, info

    def _put_back(self) -> None:
        """Undo whatever else has been done with our env since the last chunk, such as an evaluation."""
        if self.ours and self._left_at and (self._must_put_back or self.ours.get_state() != self._left_at):
            self.env.reset(seed=0)  # readies the wrappers; the run itself counts toward the time limit
            self.ours.set_state(self._left_at)
            self._must_put_back = False

    def env_state(self, run: int = 0) -> EnvState | None:
        return self._left_at

    def restore(self, state: EnvState | None) -> None:
        if state and self.ours:
            self._left_at, self._seed, self._must_put_back = state, None, True
        else:
            self._seed = self._begin_anew()
