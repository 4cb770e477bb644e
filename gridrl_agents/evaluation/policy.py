"""Every form that a policy can come in, turned into one."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from gridrl_agents.core.estimates import Estimates
from gridrl_agents.core.policies import Mask, as_actions, as_probabilities, greedy_actions, legal_actions
from gridrl_agents.core.task import Task
from gridrl_agents.evaluation.outside import Asking, as_scalar, asking, asking_in_batches, refuse_memory
from gridrl_agents.planning.solution import Solution
from gridrl_agents.rules import Algorithm
from gridrl_agents.training import LiveRun, Run
from gridrl_envs import ModelEnv, sampling
from gridrl_envs.envs import TabulatedEnv

BATCH_STATES, BATCH_NUMBERS = 4096, 2**22  # the most that a network is shown at once
SPOT_CHECKS = 8


class Policy(Protocol):
    """A way of acting on one task."""

    def act(self, observation: object, info: dict) -> Any:
        """An action in the env's own space."""

    def table(self) -> np.ndarray:
        """(states,) actions, or (states, actions) probabilities."""


def as_policy(source: object, task: Task, seed: int = 0, *, exploring: bool = False) -> Policy:
    """The policy of a run, a solution, a table, "uniform", a function, or anything with `predict` or `act`.

    exploring: take an outside learner's `act` as it comes, and not the action that it gives most often.
    """
    if isinstance(source, Algorithm):
        raise TypeError(f"{type(source).__name__} holds only settings; pass the Run that train returns")
    if isinstance(source, Run | LiveRun):
        task = replace(task, cells_across=source.task.cells_across, masks=source.task.masks)
        estimates = estimates_on(source, task)
        values = estimates.q if estimates.probabilities is None else None
        return TablePolicy(estimates.scored_policy, task, seed, values)
    if ask := asking(source, task, exploring=exploring):
        return AskedPolicy(source, ask, task)
    table: Any = source.policy if isinstance(source, Solution) else source
    if not isinstance(table, str) and np.shape(table) == (task.n_states,):
        return TablePolicy(as_actions(table, task.n_actions), task, seed)
    return TablePolicy(as_probabilities(table, task.n_states, task.n_actions), task, seed)


def estimates_on(run: Run | LiveRun, task: Task) -> Estimates:
    """What a run learned, if its tables fit this task."""
    other_cells = run.task.cells_across and run.task.observation_space != task.observation_space
    if other_cells or (run.task.observations.n, run.task.n_actions) != (task.n_states, task.n_actions):
        raise ValueError(f"this run was trained on {run.task.name}, whose spaces differ from this env's")
    return run.estimates


def policy_table(policy: object, env: gym.Env) -> np.ndarray:
    """Any form of policy as a table: (states,) actions, or (states, actions) probabilities if it has them.

    An outside learner is asked about every state, through `predict` if it has that and through `act` if not.
    """
    return as_policy(policy, Task.of(env)).table()


class TablePolicy:
    """A policy in a table. Where the env forbids its action, it takes the best legal one by `values`."""

    def __init__(self, table: np.ndarray, task: Task, seed: int, values: np.ndarray | None = None) -> None:
        self._table, self._task, self._values = table, task, values
        self.generator = np.random.default_rng(sampling.new_stream(seed, sampling.FOR_AGENT))

    def table(self) -> np.ndarray:
        return self._table

    def act(self, observation: object, info: dict) -> object:
        s, actions = self._task.observations.number(observation), self._task.actions
        mask = info.get("action_mask") if info else None
        if self._table.ndim == 1:
            a = self._table.item(s)
            if mask is not None and not mask[a]:  # the run never saw this mask
                a = int(self.within(mask, s))
        else:
            weights = (self._table[s] if mask is None else self.within(mask, s)).tolist()
            a = sampling.pick_outcome(weights, 0, actions.n, self.generator.random() * sum(weights))
        return a if actions.is_identity else actions.element(a)

    def within(self, mask: ArrayLike, s: int | slice = slice(None)) -> np.ndarray:
        """The action, or the weight of each, in one state or in all, given the env's mask there."""
        own, legal = self._table[s], np.asarray(mask, bool)
        if not self._task.masks:
            return own
        if self._table.ndim == 2:
            weights = own * legal
            return np.where(weights.any(axis=-1, keepdims=True), weights, own)
        if self._values is None:
            return own
        is_legal = np.take_along_axis(legal, own[..., None], axis=-1)[..., 0]
        return np.where(is_legal, own, greedy_actions(self._values[s], legal))

    def keeps_to(self, mask: Mask) -> bool:
        """Whether it never takes an action that this (states, actions) mask forbids."""
        if mask is None:
            return True
        own = self.within(mask)
        return bool(mask[np.arange(len(own)), own].all() if own.ndim == 1 else not own[~mask].any())


@dataclass
class AskedPolicy:
    """A function, a model or an outside learner, which must be asked for each action."""

    source: object
    ask: Asking
    task: Task

    def act(self, observation: object, info: dict) -> object:
        return self.ask(observation, info)

    def table(self) -> np.ndarray:
        task, inner = self.task, self.task.env and self.task.env.unwrapped
        states = np.arange(task.n_states)
        has_foreign_space = isinstance(inner, TabulatedEnv) and not task.observations.is_identity
        if has_foreign_space or not (isinstance(inner, ModelEnv) and task.observation):
            return self._one_by_one(states, map(task.observations.elements, states.tolist()))
        observe = inner.observer(inner.model.phase_at(inner.get_state().clock)).observe
        refuse_memory(self.source, as_scalar(np.asarray(observe(states[:1])[0])))
        size = max(1, min(BATCH_STATES, BATCH_NUMBERS // math.prod(task.observation_space.shape or ())))
        ask_many, actions = asking_in_batches(self.source, task), []
        for batch in np.split(states, range(size, len(states), size)):
            observations = observe(batch)
            if ask_many and (answer := self._at_once(ask_many, batch, observations)) is not None:
                actions.append(answer)
            else:
                ask_many = None
                actions.append(self._one_by_one(batch, observe(batch)))
        return np.concatenate(actions)

    def _at_once(self, ask_many: Callable, states: np.ndarray, observations: np.ndarray) -> np.ndarray | None:
        """The actions for a whole batch. None unless they agree with some that are asked for singly."""
        some = np.linspace(0, len(states) - 1, SPOT_CHECKS).astype(int)
        alone = self._one_by_one(states[some], observations[some])
        try:
            actions = np.asarray(ask_many(observations))
        except Exception:  # it worked on single observations, so the batch is what it cannot take
            return None
        fits = actions.shape == states.shape and actions.dtype.kind in "iu" and self.task.actions.is_identity
        valid = fits and actions.min() >= 0 and actions.max() < self.task.n_actions
        return actions if valid and (actions[some] == alone).all() else None

    def _one_by_one(self, states: np.ndarray, observations: Iterable) -> np.ndarray:
        task, actions = self.task, []
        for s, seen in zip(states, observations, strict=True):
            info = {} if self._legal is None else {"action_mask": self._legal[s]}
            own = seen.item() if isinstance(seen, np.generic) and task.observation else seen
            actions.append(task.actions.number(self.ask(own, info)))
        return np.array(actions)

    @cached_property
    def _legal(self) -> np.ndarray | None:
        mask = self.task.mask
        return None if mask is None else legal_actions(mask, mask.shape).astype(np.int8)
