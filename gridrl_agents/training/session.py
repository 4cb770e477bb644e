"""A run in progress, which can stop at any step and go on."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.algorithms import Algorithm, Predictor
from gridrl_agents.algorithms.traces import Traces
from gridrl_agents.training import loop
from gridrl_agents.training.drivers import CompiledDriver, Driver, SteppingDriver
from gridrl_agents.training.origin import Origin
from gridrl_agents.training.run import Run
from gridrl_agents.training.runs import Runs, checked_seed
from gridrl_agents.training.task import Task
from gridrl_envs import EnvState, checks

MOST_STEPS = 10**15
MOST_EPISODES = 200_000_000  # each keeps its return and length


class Step(NamedTuple):
    s: int
    a: int
    reward: float
    next_s: int
    terminated: bool
    truncated: bool


class Update(NamedTuple):
    """One change to a value, as the rule made it. `a` is -1 for a state value."""

    s: int
    a: int
    old: float
    target: float
    error: float
    new: float


class EndlessEpisodeError(RuntimeError):
    """An episode on an env with no time limit did not end. From `train`, `run` holds the work so far."""

    run: Run | None = None


def checked_budget(episodes: Any, steps: Any) -> tuple[int | None, int | None]:
    if episodes is None and steps is None:
        raise ValueError("give a budget: episodes=... or steps=...")
    return (
        None if episodes is None else checks.integer("episodes", episodes, 0, MOST_EPISODES),
        None if steps is None else checks.integer("steps", steps, 0, MOST_STEPS),
    )


class Learning:
    """What can be read from one run while it learns. The tables are live, not copies."""

    runs: Runs
    origin: Origin
    compiled = False

    @property
    def agent(self) -> Algorithm:
        return self.runs.agent

    @property
    def steps(self) -> int:
        return int(self.runs.agents["steps"].item(0))

    @property
    def episodes(self) -> int:
        """How many have ended."""
        return int(self.runs.agents["episodes"].item(0))

    @property
    def q(self) -> NDArray[np.float64] | None:
        return None if isinstance(self.agent, Predictor) else self.runs.table[0]

    @property
    def v(self) -> NDArray[np.float64]:
        return self.runs.v[0]

    @property
    def policy(self) -> NDArray[np.intp]:
        """The greedy action in each state or, for prediction, the given policy's likeliest."""
        return self.runs.agents["guide"].argmax(axis=1) if self.q is None else self.runs.policy[0]

    @property
    def mask(self) -> NDArray[np.bool_] | None:
        return self.runs.mask

    @property
    def returns(self) -> NDArray[np.float64]:
        return self.runs.progress["returns"][0, : self.episodes]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.runs.progress["lengths"][0, : self.episodes]

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """(states, actions): the policy that it acts by, exploration included."""
        return self.runs.probabilities()

    @property
    def traces(self) -> NDArray[np.float64] | None:
        """The eligibility traces, shaped like the values, or None if the algorithm has none."""
        if not isinstance(self.agent, Traces):
            return None
        agents, dense = self.runs.agents, np.zeros(self.runs.table.shape[1:])
        s, a, z = (agents[name][0, : agents["n_traces"].item(0)] for name in ("traced_s", "traced_a", "z"))
        dense[(s, a)[: dense.ndim]] = z
        return dense

    def table(self, name: str) -> Any:
        """A table or variable that the algorithm declares."""
        state = self.runs.agents.dump(0)
        return state[checks.choice("table", name, state)]

    def set(self, **settings: Any) -> None:
        """Change settings, such as alpha or epsilon, from the next step on."""
        self.runs.change_settings(**settings)

    def snapshot(self, *, copy: bool = True) -> Run:
        """The run so far."""
        self.runs.refuse_divergence()
        return Run.of(self.runs, 0, self.origin, self._env_state(), compiled=self.compiled, copy=copy)

    def _env_state(self) -> EnvState | None:
        return None


class Training(Learning):
    """One run in progress: `advance` it, look at it, and advance it again. `train` is built on this.

    With `watch=True` it also keeps `visits`, `last_step` and `updates`, which changes nothing that it learns.
    """

    def __init__(
        self,
        agent: Algorithm,
        env: Any,
        seed: int | None = 0,
        *,
        compiled: bool | None = None,
        debug: bool = False,
        masks: bool = True,
        watch: bool = False,
        resume: Run | None = None,
    ) -> None:
        task = Task.of(env, masks)
        if not isinstance(resume, Run | None):
            raise TypeError(f"resume must be a Run, as from train or load, not {resume!r:.60}")
        seed = resume.seed if resume else checked_seed(seed)
        debug, watch = checks.flag("debug", debug), checks.flag("watch", watch)
        self.runs = Runs(agent, task, [seed], debug=debug, watch=watch)
        self._wanted = None if compiled is None else checks.flag("compiled", compiled)
        self.origin = Origin.of(env, task)
        if resume is not None:
            resume.origin.refuse_other(self.origin)
            if self.origin.id == "GridWorld-v0":  # as which any saved grid is made again
                self.origin = dataclasses.replace(self.origin, id=resume.origin.id)
            resume.refuse_to_resume(self.runs)
            resume.restore_into(self.runs)
        self._driver = self._driver_for(env)
        if resume is not None and self.steps:
            self._driver.restore(resume.env_state)

    def _driver_for(self, env: Any) -> Driver:
        runs, self.env = self.runs, env
        why_not = runs.task.why_no_model or ("the env draws each step" if env.render_mode == "human" else "")
        if self._wanted is not False and not why_not and not runs.debug:
            driver = CompiledDriver(runs)
            if driver.is_possible:
                self.compiled = True
                return driver
        if self._wanted:
            raise ValueError(
                f"compiled=True cannot be met: {why_not or runs.obstacle or 'debug=True interprets'}"
            )
        self.compiled = False
        return SteppingDriver(runs, env)

    def advance(self, *, episodes: int | None = None, steps: int | None = None) -> None:
        """Train until this many more episodes have ended or steps been taken, whichever is first."""
        for _ in self.chunks(episodes=episodes, steps=steps, patient=steps is not None):
            pass

    def chunks(
        self, *, episodes: int | None = None, steps: int | None = None, patient: bool = False
    ) -> Iterator[None]:
        """`advance`, yielding every few hundredths of a second. Only `patient` allows endless episodes."""
        episodes, steps = checked_budget(episodes, steps)
        totals = (
            None if steps is None else self.steps + steps,
            None if episodes is None else self.episodes + episodes,
        )
        with self.runs.explaining_errors():
            for _ in self._driver.chunks(*totals, patient=patient):
                self.runs.refuse_divergence(now=False)
                yield
        if self.runs.progress["endless"].item(0):
            self.runs.progress["endless"] = False
            raise EndlessEpisodeError(
                f"episode {self.episodes:,} had not ended after {self.lengths[-1]:,} steps, and the env has "
                "no time limit. Give it one, as in gym.make(..., max_episode_steps=1000), or give a budget "
                "in steps"
            )

    def move_to(self, env: Any) -> None:
        """Carry on in another env with the same spaces, such as an edited map."""
        task, state = Task.of(env, self.runs.task.masks), self._env_state()
        if (task.observations, task.actions) != (self.runs.task.observations, self.runs.task.actions):
            raise ValueError("the new env must have the same observation and action spaces")
        self.runs.move_to(task)
        self.origin, self._driver = Origin.of(env, task), self._driver_for(env)
        if self.steps:
            self._driver.restore(state if task.is_ours else None)

    @property
    def state(self) -> int | None:
        """Where the agent is, or None between episodes."""
        state = self.runs.progress["state"].item(0)
        return None if state == loop.BETWEEN_EPISODES else int(state)

    @property
    def visits(self) -> NDArray[np.int64]:
        """(states, actions): how often each pair has been taken while watched."""
        return self._watched("visits")

    @property
    def last_step(self) -> Step | None:
        self._watched("visits")
        s, a, reward, next_s, terminated, truncated = self.runs.progress["last_step"][0].tolist()
        step = Step(int(s), int(a), reward, int(next_s), bool(terminated), bool(truncated))
        return step if self.steps else None

    @property
    def updates(self) -> list[Update]:
        """The updates that the last step made, in order; the first 512 of them."""
        rows = self._watched("updates")[: self.runs.agents["n_updates"].item(0)].tolist()
        return [Update(int(s), int(a), old, old + error, error, new) for s, a, old, error, new in rows]

    def _watched(self, name: str) -> Any:
        if not self.runs.watch:
            raise ValueError("this is kept only by Training(..., watch=True)")
        return self.runs.agents[name][0]

    def _env_state(self) -> EnvState | None:
        return self._driver.env_state()
