"""Scoring what learners have learned against the exact answer, many runs at a time."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gridrl_agents.core.policies import as_actions
from gridrl_agents.planning.api import solve_fastest
from gridrl_agents.planning.chain import Chain
from gridrl_agents.planning.problem import Problem
from gridrl_agents.planning.solution import Solution, from_start
from gridrl_agents.planning.table import Flags, Floats, Integers

BATCH = 200_000  # states scored at once, over all runs: memory stays small, and Ctrl-C is heard


class Truth:
    """The exact answer for one env, worked out when first needed. Batch methods take runs as first axis."""

    def __init__(self, env: Any, gamma: float | None = None, phase: int = 0, masks: bool = True) -> None:
        self._problem = Problem(env, gamma, phase, masks)
        self.model, self.gamma = self._problem.model, self._problem.gamma

    @cached_property
    def solution(self) -> Solution:
        """The optimal values and actions."""
        return solve_fastest(self._problem, tol=1e-10)

    @cached_property
    def optimal_value(self) -> float:
        """The best possible value of the start."""
        return self.solution.start_value

    @cached_property
    def random_value(self) -> float:
        """The value of the start when every legal action is as likely."""
        problem = self._problem
        only_action = np.zeros((1, problem.n_states), np.int32)
        chain = Chain(problem.table.mixed(problem.uniform), only_action, self.model.start_states, self.gamma)
        return float(self._start_values(chain)[0])

    @cached_property
    def scored_states(self) -> Integers:
        """The states that count: those that an agent can come to act in."""
        return np.flatnonzero(self.model.reachable & ~self.model.terminal)

    @cached_property
    def episodic(self) -> bool:
        """Whether any policy can finish."""
        return bool(self._problem.table.ending.reshape(self._problem.shape)[self.model.reachable].any())

    def start_values(self, policies: Any) -> Floats:
        """(runs,): the exact value of the start under each of (runs, states) tables of actions."""
        return np.concatenate([np.empty(0), *map(self._start_values, self._chains(policies))])

    def loops(self, policies: Any) -> Flags:
        """(runs,): whether each policy may never finish. Always False on a continuing task."""
        if not self.episodic:
            return np.zeros(len(self._actions(policies)), bool)
        starts = self.model.start_states
        found = (
            chain.may_reach(chain.loops)[chain.node[:, starts]].any(axis=1)
            for chain in self._chains(policies)
        )
        return np.concatenate([np.empty(0, bool), *found])

    def optimal_share(self, policies: Any) -> Floats:
        """(runs,): the share of `scored_states` in which each policy takes an optimal action."""
        states = self.scored_states
        optimal = self.solution.optimal[states, self._actions(policies)[:, states]]
        return optimal.mean(axis=1) if len(states) else np.ones(len(optimal))

    def value_error(self, v: Any, target: Any = None) -> Floats:
        """(runs,): the root mean square error of (runs, states) values against `target`, by default v*.

        It is taken over those `scored_states` whose true value is finite, and is inf if none is.
        """
        v = self._per_run("v", np.asarray(v, np.float64))
        target = self.solution.v if target is None else np.asarray(target, np.float64)
        if target.shape != v.shape[1:] or np.isnan(target).any():
            raise ValueError(f"target must hold a value for each state, shape {v.shape[1:]}, and no NaN")
        states = self.scored_states[np.isfinite(target[self.scored_states])]
        if not len(states):
            return np.full(len(v), np.inf if len(self.scored_states) else 0.0)
        error = v[:, states] - target[states]
        return np.sqrt(np.einsum("rs,rs->r", error, error) / len(states))

    def _start_values(self, chain: Chain) -> Floats:
        return from_start(self.model, chain.evaluate(chain.reward).v[chain.node[:, self.model.start_states]])

    def _chains(self, policies: Any) -> Iterator[Chain]:
        actions, runs = self._actions(policies), max(1, BATCH // self.model.n_states)
        for first in range(0, len(actions), runs):
            chain = Chain(
                self._problem.table, actions[first : first + runs], self.model.start_states, self.gamma
            )
            if chain.reward.min() == -np.inf:
                raise ValueError(
                    f"a policy takes an illegal action in state {chain.state[chain.reward.argmin()]}"
                )
            yield chain

    def _actions(self, policies: Any) -> Integers:
        return as_actions(self._per_run("policies", np.asarray(policies)), self.model.n_actions, "policies")

    def _per_run(self, name: str, table: Any) -> Any:
        if table.ndim != 2 or table.shape[1] != self.model.n_states:
            raise ValueError(f"{name} must have shape (runs, {self.model.n_states}), not {table.shape}")
        return table
