"""A run in progress, which can stop at any step and go on."""

from collections.abc import Iterator

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.budget import Budget, checked_seed
from gridrl_agents.core.task import Task
from gridrl_agents.rules import Algorithm
from gridrl_agents.training.engine import CompiledDriver, Driver, Engine, SteppingDriver, loop
from gridrl_agents.training.live import LiveRun, Step, Update
from gridrl_agents.training.run import Run, check_resume
from gridrl_envs import EnvState, checks


class EndlessEpisodeError(RuntimeError):
    """An episode on an env with no time limit did not end. From `train`, `run` holds the work so far."""

    run: Run | None = None


class Training(LiveRun):
    """One run in progress: `advance` it, look at it, and advance it again. `train` is built on this.

    With `watch=True` it also keeps `visits`, `last_step` and `updates`, which changes nothing that it learns.
    """

    def __init__(
        self,
        agent: Algorithm,
        env: gym.Env,
        seed: int | None = 0,
        *,
        compiled: bool | None = None,
        debug: bool = False,
        masks: bool = True,
        watch: bool = False,
        resume: Run | None = None,
    ) -> None:
        task = Task.of(env, masks)
        check_resume(resume)
        seed = resume.seed if resume else checked_seed(seed)
        debug, watch = checks.flag("debug", debug), checks.flag("watch", watch)
        self.engine = Engine(agent, task, [seed], debug=debug, watch=watch, resumable=True)
        self._wanted = None if compiled is None else checks.flag("compiled", compiled)
        if resume is not None:
            resume.continue_in(self.engine)
        self._driver = self._driver_for(env)
        if resume is not None and self.steps:
            self._driver.restore(resume.env_state)

    def _driver_for(self, env: gym.Env) -> Driver:
        engine, self.env = self.engine, env
        asked = "debug=True interprets" if engine.debug else "compiled=False" if self._wanted is False else ""
        self.why_not_compiled = engine.task.why_stepped or asked
        if not self.why_not_compiled:
            driver = CompiledDriver(engine)
            if driver.is_possible:
                return driver
            self.why_not_compiled = engine.obstacle
        if self._wanted:
            raise ValueError(f"compiled=True cannot be met: {self.why_not_compiled}")
        return SteppingDriver(engine, env)

    def advance(self, *, episodes: int | None = None, steps: int | None = None) -> None:
        """Train until this many more episodes have ended or steps been taken, whichever is first."""
        totals = Budget.checked(episodes, steps).plus(self.episodes, self.steps)
        for _ in self.chunks(totals, patient=steps is not None):
            pass

    def chunks(self, totals: Budget, *, patient: bool) -> Iterator[None]:
        """Train up to these totals, yielding every few hundredths of a second.

        An episode that never ends raises EndlessEpisodeError, unless `patient` says that a budget in steps
        will stop it.
        """
        engine = self.engine
        with engine.explaining_errors():
            for _ in self._driver.chunks(totals, patient=patient):
                engine.glance_for_divergence()
                yield
        self._refuse_endless()

    def step(self, *, patient: bool = True) -> None:
        """Take one step. This is `advance(steps=1)` with less overhead for each call."""
        try:
            self._driver.step(patient=patient)
        except Exception as error:
            self.engine.explain(error)
            raise
        self.engine.glance_for_divergence()
        if not patient:
            self._refuse_endless()

    def _refuse_endless(self) -> None:
        if self.engine.progress["endless"].item(0):
            self.engine.progress["endless"] = False
            raise EndlessEpisodeError(
                f"episode {self.episodes:,} had not ended after {self.lengths[-1]:,} steps, and the env has "
                "no time limit. Give it one, as in gym.make(..., max_episode_steps=1000), or give a budget "
                "in steps"
            )

    def move_to(self, env: gym.Env) -> None:
        """Carry on in another env with the same spaces, such as an edited map."""
        task, state = Task.of(env, self.task.masks), self._env_state()
        if task.spaces != self.task.spaces:
            raise ValueError("the new env must have the same observation and action spaces")
        self.engine.move_to(task)
        self._driver = self._driver_for(env)
        if self.steps:
            self._driver.restore(state if task.own_model else None)

    @property
    def state(self) -> int | None:
        """Where the agent is, or None between episodes."""
        state = self.engine.progress["state"].item(0)
        return None if state == loop.BETWEEN_EPISODES else state

    @property
    def visits(self) -> NDArray[np.int64]:
        """(states, actions): how often each pair has been taken while watched."""
        return self._watched("visits")

    @property
    def last_step(self) -> Step | None:
        self._watched("visits")
        s, a, reward, next_s, terminated, truncated = self.engine.progress["last_step"][0].tolist()
        step = Step(int(s), int(a), reward, int(next_s), bool(terminated), bool(truncated))
        return step if self.steps else None

    @property
    def updates(self) -> list[Update]:
        """The updates that the last step made, in order; the first 512 of them."""
        rows = self._watched("_update_log")[: self.engine.agents["_n_logged"].item(0)].tolist()
        return [Update(int(s), int(a), old, old + error, error, new) for s, a, old, error, new in rows]

    def _watched(self, name: str) -> np.ndarray:
        if not self.engine.watch:
            raise ValueError("this is kept only by Training(..., watch=True)")
        return self.engine.agents[name][0]

    def _env_state(self) -> EnvState | None:
        return self._driver.env_state()
