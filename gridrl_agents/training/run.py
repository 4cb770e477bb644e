"""The result of training."""

import os
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.algorithms import Algorithm
from gridrl_agents.compiler import view_of
from gridrl_agents.core.policies import greedy_actions
from gridrl_agents.training.origin import Origin
from gridrl_agents.training.runs import Runs, state_values
from gridrl_envs import EnvState, World, checks


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run:
    """What an agent learned, how it went, and all that is needed to go on.

    `agent` is None only in a loaded run whose class, one of your own, has not been imported.
    """

    agent: Algorithm | None
    agent_name: str
    seed: int
    gamma: float
    compiled: bool  # whether the compiled loop ran
    origin: Origin
    state: dict[str, Any]  # the tables and variables, by name
    env_state: EnvState | None
    mask: NDArray[np.bool_] | None  # (states, actions): the legal actions
    terminal: Any  # the states known to be worth 0
    given: NDArray[np.float64] | None  # the policy evaluated, or the behaviour, as probabilities
    scores: dict[str, NDArray[Any]] = field(default_factory=dict)  # curves, with train(score_every=...)
    from_file: bool = False

    @classmethod
    def of(
        cls, runs: Runs, run: int, origin: Origin, env: EnvState | None, *, compiled: bool, copy: bool
    ) -> "Run":
        """One of the runs, as it stands."""
        state = deepcopy(runs.dump(run)) if copy else runs.dump(run)
        return cls(
            agent=runs.agent,
            agent_name=type(runs.agent).__name__,
            seed=int(runs.seeds[run]),
            gamma=runs.gamma,
            compiled=compiled,
            origin=origin,
            state=state,
            env_state=env,
            mask=None if runs.mask is None else runs.mask.copy(),
            terminal=runs.task.terminal_at(state["agent.steps"]),
            given=runs.agents.tables.get("guide"),
            from_file=runs.from_file,
        )

    # ---- What was learned ----

    @property
    def q(self) -> Any:
        """(states, actions): the action values. None for prediction."""
        return self.state.get("agent.q")

    @property
    def v(self) -> NDArray[np.float64]:
        """(states,): the state values, which for control are the best action values."""
        table = self.state["agent.v"] if self.q is None else self.q
        return np.asarray(state_values(table, self.mask, self.terminal, of_actions=self.q is not None))

    @property
    def policy(self) -> NDArray[np.intp]:
        """(states,): the greedy action, the first of any that tie. For prediction, the likeliest action."""
        return greedy_actions(self.given if self.q is None else self.q, self.mask)

    @cached_property
    def probabilities(self) -> NDArray[np.float64]:
        """(states, actions): the policy that the agent acts by, exploration included."""
        if self.given is not None:
            return self.given
        runs = Runs(self.need_agent(), self.origin.bare_task(self.gamma), [self.seed])
        self.restore_into(runs)
        return runs.probabilities()

    def table(self, name: str) -> Any:
        """A table or variable that the algorithm declares."""
        names = [key.removeprefix("agent.") for key in self.state if key.startswith("agent.")]
        return self.state[f"agent.{checks.choice('table', name, names)}"]

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, Any]:
        """The greedy action for an observation or a batch of them, as a Stable-Baselines3 model gives it.

        With `deterministic=False` the action is drawn from `probabilities`.
        """
        s = self.origin.observations.numbers(observation)
        if deterministic:
            values = self.given if self.q is None else self.q
            a = greedy_actions(values[s], None if self.mask is None else self.mask[s])  # type: ignore[index]
        else:
            a = self._generator.multinomial(1, self.probabilities[s]).argmax(axis=-1)
        return self.origin.actions.elements(a), state

    @cached_property
    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    # ---- How it went ----

    @property
    def returns(self) -> NDArray[np.float64]:
        """The undiscounted return of each episode that ended."""
        return np.asarray(self.state["progress.returns"])

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.asarray(self.state["progress.lengths"])

    @property
    def cut_off(self) -> NDArray[np.bool_]:
        """For each episode, whether a time limit ended it."""
        return np.asarray(self.state["progress.cut_off"])

    @property
    def steps(self) -> int:
        return int(self.state["agent.steps"])

    @property
    def episodes(self) -> int:
        return len(self.returns)

    @property
    def total_reward(self) -> float:
        """All reward so far, that of an unfinished episode included."""
        return float(self.returns.sum() + self.state["progress.total"])

    @property
    def world(self) -> World | None:
        """The grid as it stood at the end of the run, if the env has one."""
        return self.origin.world_at(self.steps)

    # ---- Going on ----

    def resume(self, env: Any = None, **budget_and_options: Any) -> "Run":
        """A new Run that goes on from this one. It takes `train`'s arguments, and can remake the env."""
        from gridrl_agents.training.train import train

        env = self.make_env() if env is None else env
        options: dict[str, Any] = {"masks": self.origin.masks} | budget_and_options
        return train(self.need_agent(), env, seed=self.seed, resume=self, **options)

    def make_env(self, **options: Any) -> Any:
        """A new env like the one that this run was trained on."""
        return self.origin.make_env(**options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run to an .npz file that `load` reads. A file that is already there is replaced."""
        from gridrl_agents.training.saving import save

        save(self, path)

    def restore_into(self, runs: Runs) -> None:
        """Put `runs` where this run stopped. Settings in which their agent differs take effect."""
        before, now = self.agent.settings if self.agent else {}, runs.agent.settings
        shared = before.keys() & now.keys()
        changed = {f"agent.{name}" for name in shared if not np.array_equal(before[name], now[name])}
        runs.from_file = self.from_file
        runs.restore({name: value for name, value in self.state.items() if name not in changed})
        if changed:
            view_of(runs.agents).follow_schedules()
        if self.mask is not None and runs.task.masks and runs.mask is None:
            runs.use_mask(self.mask.copy())

    def refuse_to_resume(self, runs: Runs) -> None:
        """Raise unless this run holds all that the agent of `runs` needs to go on."""
        name = type(runs.agent).__name__
        if name != self.agent_name:
            raise ValueError(f"this is a run of {self.agent_name}, so {name} cannot resume it")
        for lost in runs.agents.containers:
            if isinstance(self.state.get(f"agent.{lost}"), float):
                raise ValueError(
                    f"this run cannot be resumed, since a file holds no list, dict or set such as "
                    f"{name}.{lost}; declare it with table(...)"
                )

    def need_agent(self) -> Algorithm:
        if self.agent is None:
            raise ValueError(
                f"this run's agent is {self.agent_name}, which is not one of gridrl's. "
                f"Import it before loading, or pass it: load(path, agent={self.agent_name})"
            )
        return self.agent

    def __repr__(self) -> str:
        length = f"{self.episodes:,} episodes, {self.steps:,} steps"
        return f"<Run of {self.agent_name} on {self.origin.name}: {length}>"

    def _repr_png_(self) -> bytes | None:
        from gridrl_agents.views import run_png

        return run_png(self)
