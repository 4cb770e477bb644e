"""The result of training."""

import os
from collections.abc import Collection
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

import gridrl_agents
from gridrl_agents.compiler import view_of
from gridrl_agents.core.estimates import Estimates, NoEstimatesError
from gridrl_agents.core.policies import Mask, greedy_actions, kept_legal, legal_actions
from gridrl_agents.core.task import Task
from gridrl_agents.rules import Algorithm
from gridrl_agents.rules.scheduling import follow_time
from gridrl_agents.training import saving
from gridrl_agents.training.engine import opening as openings
from gridrl_agents.training.engine import weights
from gridrl_agents.training.engine.engine import Engine, State
from gridrl_envs import EnvState, World, checks


def checked_table(name: str, names: Collection[str]) -> str:
    """The name of a table or variable. An error suggests only those that are public."""
    return name if name in names else checks.choice("table", name, (n for n in names if n[0] != "_"))


def check_resume(resume: object) -> None:
    if not isinstance(resume, Run | None):
        raise TypeError(f"resume must be a Run, as from train or load, not {resume!r:.60}")


class HasEstimates:
    """The values and the policy of a run, finished or not."""

    @property
    def estimates(self) -> Estimates:
        raise NotImplementedError

    @property
    def q(self) -> Any:
        """(states, actions): the action values. None for prediction and for a learned policy."""
        return self.estimates.q

    @property
    def v(self) -> Any:
        """(states,): the state values, or the best action values. None for a policy with no critic."""
        return self.estimates.v

    @property
    def policy(self) -> NDArray[np.intp]:
        """(states,): the greedy action, the first of any that tie. Of a stochastic policy, the likeliest."""
        return self.estimates.policy

    @property
    def weights(self) -> NDArray[np.float64] | None:
        """(features,) for prediction, and otherwise (actions, features). None for a table of values."""
        with suppress(ValueError):
            return self.table((getattr(self, "agent", None) or Algorithm)._weights_are)
        return None

    def table(self, name: str) -> Any:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run(HasEstimates):
    """What an agent learned, how it went, and all that is needed to go on.

    `agent` is None only in a loaded run whose class, one of your own, has not been imported.
    """

    agent: Algorithm | None
    agent_name: str
    settings: dict[str, object]  # the agent's settings, which a file holds even if its class is missing
    seed: int
    gamma: float
    task: Task  # the env that it trained on
    why_not_compiled: str  # empty if the compiled loop ran
    learned: Estimates | str  # or, if the rule has no estimates, the reason
    state: State
    env_state: EnvState | None
    mask: Mask  # (states, actions): the legal actions
    given: NDArray[np.float64] | None  # the policy evaluated, or the behaviour, as probabilities
    scores: dict[str, np.ndarray] = field(default_factory=dict)  # curves, with train(score_every=...)
    opening: openings.Opening | None = None
    from_file: bool = False

    @classmethod
    def of(cls, engine: Engine, env_state: EnvState | None, why_not_compiled: str, *, copy: bool) -> Run:
        """The engine's first run, as it stands."""
        try:
            learned: Estimates | str = (engine.refuse_divergence() or engine.estimates())[0]
        except NoEstimatesError as error:
            learned = str(error)
        state, mask = engine.dump(), None if engine.mask is None else engine.mask.copy()
        if copy:
            state, learned = deepcopy((state, learned))
        return cls(
            agent=engine.agent,
            agent_name=type(engine.agent).__name__,
            settings=engine.agent.settings,
            seed=int(engine.seeds[0]),
            gamma=engine.gamma,
            task=engine.task,
            why_not_compiled=why_not_compiled,
            learned=learned,
            state=state,
            env_state=env_state,
            mask=mask,
            given=engine.given,
            opening=engine.opening,
            from_file=engine.from_file,
        )

    # ---- What was learned ----

    @property
    def estimates(self) -> Estimates:
        if isinstance(self.learned, str):
            raise NoEstimatesError(self.learned)
        return self.learned

    @cached_property
    def probabilities(self) -> NDArray[np.float64]:
        """(states, actions): the policy that the agent acts by, exploration included."""
        if self.given is not None:
            return kept_legal(self.given, self.mask)
        if self.estimates.probabilities is not None:
            return self.estimates.probabilities
        engine = self.revived()
        if self.estimates.mask is not None:
            engine.use_mask(self.estimates.mask)
        return engine.acting_policy()[0]

    def table(self, name: str) -> Any:
        """A table or variable that the algorithm declares."""
        names = [key.removeprefix("agent.") for key in self.state if key.startswith("agent.")]
        return self.state[f"agent.{checked_table(name, names)}"]

    def predict(
        self,
        observation: object,
        state: object = None,
        episode_start: object = None,
        deterministic: bool = True,
    ) -> tuple[Any, object]:
        """The greedy action for an observation or a batch of them, as a Stable-Baselines3 model gives it.

        With `deterministic=False` the action is drawn from `probabilities`.
        """
        observations, actions = self.task.observations, self.task.actions
        is_single = observations.is_one(observation)
        s = observations.number(observation) if is_single else observations.numbers(observation)
        if not deterministic:
            a = self._generator.multinomial(1, self.probabilities[s]).argmax(axis=-1)
        elif self._legal is None:
            a = self.estimates.preferred[s].argmax(axis=-1)
        elif is_single:
            legal = self._legal[s].nonzero()[0]
            a = legal[self.estimates.preferred[s][legal].argmax()]
        else:
            a = greedy_actions(self.estimates.preferred[s], self._legal[s])
        if not is_single:
            return actions.elements(a), state
        return int(a) if actions.is_identity else actions.element(int(a)), state

    @cached_property
    def _legal(self) -> Mask:
        mask = self.estimates.mask
        return None if mask is None else legal_actions(mask, mask.shape)

    @cached_property
    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    # ---- How it went ----

    @property
    def compiled(self) -> bool:
        """Whether the compiled loop ran. If not, `why_not_compiled` says why."""
        return not self.why_not_compiled

    @property
    def returns(self) -> NDArray[np.float64]:
        """The undiscounted return of each episode that ended."""
        return self.state["progress.returns"]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.state["progress.lengths"]

    @property
    def cut_off(self) -> NDArray[np.bool_]:
        """For each episode, whether a time limit ended it."""
        return self.state["progress.cut_off"]

    @property
    def steps(self) -> int:
        return self.state["agent.steps"]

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
        return self.task.world_at(self.steps)

    # ---- Going on ----

    def resume(self, env: gym.Env | None = None, **budget_and_options: Any) -> Run:
        """A new Run that goes on from this one. It takes `train`'s arguments, and can remake the env.

        An env with other dynamics is refused. With no Model to compare, the run's first 10,000 steps are
        played again. That needs an env that can be copied and that repeats itself for a seed, and with a
        callback it covers only the steps before the first call.
        """
        options: dict = {"masks": self.task.masks} | budget_and_options
        if env is None:
            # An env with no Model may have a memory of its own, so the run goes on in that very one.
            env = self.task.env if self.task.env is not None and self.task.model is None else self.make_env()
        return gridrl_agents.train(self.need_agent(), env, seed=self.seed, resume=self, **options)

    def make_env(self, **options: object) -> gym.Env:
        """A new env with the dynamics that this run was trained on."""
        return self.task.make_env(**options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run to an .npz file that `load` reads. A file that is already there is replaced."""
        saving.save(self, path)

    def revived(self) -> Engine:
        """A new engine in the state in which this run stopped."""
        engine = Engine(self.need_agent().replace(gamma=self.gamma), self.task, [self.seed])
        self._restore_into(engine)
        return engine

    def continue_in(self, engine: Engine) -> None:
        """Put the engine where this run stopped. Raises if it has another algorithm or another env."""
        name, task = type(engine.agent).__name__, engine.task
        if name != self.agent_name:
            raise ValueError(f"this is a run of {self.agent_name}, so {name} cannot resume it")
        difference = self.task.difference(task)
        is_another_object = task.env is not self.task.env and not engine.replaying
        if not difference and self.opening is not None and is_another_object:
            starts = bool(self.agent and self.agent.exploring_starts)
            difference = openings.difference(self.opening, task, self.seed, chosen_starts=starts)
        if difference:
            raise ValueError(
                f"this run was trained on {self.task.name}, and this {task.name} is another env: {difference}"
            )
        if self.agent is not None:
            weights.refuse_change(self.agent, engine.agent)
        for lost in engine.agents.containers:
            if isinstance(self.state.get(f"agent.{lost}"), float):
                raise ValueError(
                    f"this run cannot be resumed, since a file holds no list, dict or set such as "
                    f"{name}.{lost}; declare it with table(...) or buffer(...)"
                )
        self._restore_into(engine)

    def _restore_into(self, engine: Engine) -> None:
        """Copy this run's state into the engine. Where their settings differ, the engine's hold."""
        before, now = self.settings, engine.agent.settings
        changed = [name for name in before.keys() & now.keys() if not np.array_equal(before[name], now[name])]  # type: ignore[arg-type]
        stale = {f"agent.{name}" for name in engine.outdated_by(changed)}
        engine.from_file, engine.opening = self.from_file, self.opening
        engine.restore({name: value for name, value in self.state.items() if name not in stale})
        if changed:
            follow_time(view_of(engine.agents))
        if self.mask is not None and engine.task.masks and engine.mask is None:
            engine.use_mask(self.mask.copy())

    def need_agent(self) -> Algorithm:
        if self.agent is None:
            raise ValueError(
                f"this run's agent is {self.agent_name}, which is not one of gridrl's. "
                f"Import it before loading, or pass it: load(path, agent={self.agent_name})"
            )
        return self.agent

    def __repr__(self) -> str:
        length = f"{self.episodes:,} episodes, {self.steps:,} steps"
        return f"<Run of {self.agent_name} on {self.task.name}: {length}>"

    def _repr_png_(self) -> bytes | None:
        from gridrl_agents.views import run_png

        return None if isinstance(self.learned, str) else run_png(self)
