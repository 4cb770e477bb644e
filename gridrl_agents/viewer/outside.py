"""A learner that is not gridrl's, trained a few steps at a time."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import gymnasium as gym
import numpy as np

from gridrl_agents.core.budget import Budget
from gridrl_agents.core.estimates import Estimates
from gridrl_agents.core.policies import as_probabilities
from gridrl_agents.core.task import Task
from gridrl_agents.evaluation import outside
from gridrl_agents.evaluation.policy import as_policy
from gridrl_agents.evaluation.rollout import rollout
from gridrl_agents.training import Step, Update
from gridrl_agents.viewer.envs import state_of


def own_loop_error(model: object) -> TypeError:
    return TypeError(
        f"{type(model).__name__} trains in a loop of its own, which cannot be shown. "
        "Train it first, and then replay it, or record it with no budget"
    )


class OutsideTraining:
    """The part of `Training`'s interface that the viewer needs, for an outside learner.

    The learner has `random` and `np.random` to itself, so what it learns does not depend on the frames.
    """

    updates: tuple[Update, ...] = ()
    traces = None

    def __init__(self, source: object, env: gym.Env, seed: int) -> None:
        """A learner that is ready is trained in place. Anything else is made as a study would make it."""
        with outside.seeded_globally(seed):
            self.learner = source if outside.is_ready(source) else outside.new_learner(source, env, seed)
            self._generators = random.getstate(), np.random.get_state()  # noqa: NPY002
        if not outside.is_stepwise(self.learner):
            raise own_loop_error(self.learner)
        self.seed, self.steps = seed, 0
        self.returns: list[float] = []
        self.last_step: Step | None = None
        self.move_to(env)
        self.visits = np.zeros((self.task.n_states, self.task.n_actions) if self.task.world else (0, 0), int)

    def move_to(self, env: gym.Env) -> None:
        """Begin a new episode, in this env."""
        self.env, self.task, self._total = env, Task.of(env), 0.0
        self.state: int | None = None
        self._act, self._learn = outside.act_and_learn(self.learner)
        self._transitions = rollout(self._noting_state, env, self.seed + self.steps)
        self._estimates: tuple[int, Estimates] | None = None  # at a number of steps

    def _noting_state(self, observation: object, info: dict) -> object:
        self.state = state_of(self.task, observation) if self.task.world else None
        return self._act(observation, info)

    @property
    def episodes(self) -> int:
        return len(self.returns)

    def advance(self, *, episodes: int | None = None, steps: int | None = None) -> None:
        totals = Budget(episodes, steps).plus(self.episodes, self.steps)
        with self._own_generators():
            while totals.share(self.episodes, self.steps) < 1:
                self._step()

    def _step(self) -> None:
        transition = next(self._transitions)
        self._learn(*transition)
        _, action, reward, next_observation, terminated, truncated, _ = transition
        self.steps, self._total = self.steps + 1, self._total + float(reward)
        if self.state is not None:
            a, next_s = self.task.actions.number(action), state_of(self.task, next_observation)
            self.last_step = Step(self.state, a, float(reward), next_s, bool(terminated), bool(truncated))
            self.visits[self.state, a] += 1
            self.state = next_s
        if terminated or truncated:
            self.returns.append(self._total)
            self.state, self._total = None, 0.0

    @contextmanager
    def _own_generators(self) -> Iterator[None]:
        with outside.seeded_globally(None):
            random.setstate(self._generators[0])
            np.random.set_state(self._generators[1])  # noqa: NPY002
            yield
            self._generators = random.getstate(), np.random.get_state()  # noqa: NPY002

    @property
    def estimates(self) -> Estimates:
        """Its table named `q` if it has one, and otherwise the action that it gives in each state."""
        if self._estimates is None or self._estimates[0] != self.steps:
            self._estimates = self.steps, self._read()
        return self._estimates[1]

    def _read(self) -> Estimates:
        task, q = self.task, outside.action_values_of(self.learner)
        if q is not None and q.shape == (task.n_states, task.n_actions):
            return Estimates(q=q, mask=task.mask, terminal=task.terminal_at(self.steps))
        with outside.undisturbed(self.learner, self.env) as asked:
            table = as_policy(asked, task).table()
        return Estimates(probabilities=as_probabilities(table, task.n_states, task.n_actions))
