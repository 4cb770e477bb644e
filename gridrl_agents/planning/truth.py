"""Scoring what learners have learned against the exact answer, many runs at a time."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gridrl_agents.core.policies import as_actions, as_probabilities
from gridrl_agents.planning._numerics.chain import Chain
from gridrl_agents.planning._numerics.kernels import Flags, Floats, Integers, PolicyTable
from gridrl_agents.planning.api import solve_fastest
from gridrl_agents.planning.problem import Problem, Solvable
from gridrl_agents.planning.solution import Solution, from_start

BATCH = 200_000  # states scored at once, over all runs: memory stays small, and Ctrl-C is heard


class Truth:
    """The exact answer for one env, worked out when first needed.

    `policies` are (runs, states) actions or (runs, states, actions) probabilities.
    """

    def __init__(self, env: Solvable, gamma: float | None = None, phase: int = 0, masks: bool = True) -> None:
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
        return float(self.start_values(self._problem.uniform[None])[0])

    @cached_property
    def scored_states(self) -> Integers:
        """The states that count: those that an agent can come to act in."""
        return np.flatnonzero(self.model.reachable & ~self.model.terminal)

    @cached_property
    def episodic(self) -> bool:
        """Whether any policy can finish."""
        return bool(self._problem.dynamics.ending.reshape(self._problem.shape)[self.model.reachable].any())

    def start_values(self, policies: ArrayLike) -> Floats:
        """(runs,): the exact value of the start under each policy."""
        starts = self.model.start_states
        values = (chain.values().v[chain.node[:, starts]] for chain in self._chains(policies))
        return from_start(self.model, np.concatenate([np.empty((0, len(starts))), *values]))

    def loops(self, policies: ArrayLike) -> Flags:
        """(runs,): whether each policy may never finish. Always False on a continuing task."""
        if not self.episodic:
            return np.zeros(len(self._checked(policies)), bool)
        starts = self.model.start_states
        found = (chain.may_reach(chain.loops)[chain.node[:, starts]] for chain in self._chains(policies))
        return np.concatenate([np.empty(0, bool), *(each.any(axis=1) for each in found)])

    def optimal_share(self, policies: ArrayLike) -> Floats:
        """(runs,): the mean chance, over `scored_states`, that each policy takes an optimal action."""
        states, optimal = self.scored_states, self.solution.optimal
        taken = self._checked(policies)[:, states]
        wrong = (
            (taken * ~optimal[states]).sum(axis=2) if taken.ndim == 3 else ~optimal[states, taken.astype(int)]
        )
        return (1 - wrong).mean(axis=1) if len(states) else np.ones(len(taken))

    def value_error(self, v: ArrayLike, target: ArrayLike | None = None) -> Floats:
        """(runs,): the root mean square error of (runs, states) values against `target`, by default v*.

        It is taken over those `scored_states` whose true value is finite, and is inf if none is.
        """
        v = np.asarray(v, np.float64)
        if v.shape[1:] != (self.model.n_states,):
            raise ValueError(f"v must have shape (runs, {self.model.n_states}), not {v.shape}")
        target = self.solution.v if target is None else np.asarray(target, np.float64)
        if target.shape != v.shape[1:] or np.isnan(target).any():
            raise ValueError(f"target must hold a value for each state, shape {v.shape[1:]}, and no NaN")
        states = self.scored_states[np.isfinite(target[self.scored_states])]
        if not len(states):
            return np.full(len(v), np.inf if len(self.scored_states) else 0.0)
        error = v[:, states] - target[states]
        return np.sqrt(np.einsum("rs,rs->r", error, error) / len(states))

    def _chains(self, policies: ArrayLike) -> Iterator[Chain]:
        checked, dynamics = self._checked(policies), self._problem.dynamics
        size = max(self.model.n_states, len(dynamics.onward) // 10)
        runs = max(1, BATCH // size)
        for first in range(0, len(checked), runs):
            chain = Chain(dynamics, checked[first : first + runs], self.model.start_states, self.gamma)
            if chain.reward.min() == -np.inf:
                state = chain.state[chain.reward.argmin()]
                raise ValueError(f"a policy takes an illegal action in state {state}")
            yield chain

    def _checked(self, policies: ArrayLike) -> PolicyTable:
        given, (states, actions) = np.asarray(policies), self._problem.shape
        if given.shape[1:] == (states,):
            return as_actions(given, actions, "policies")
        if given.shape[1:] != (states, actions):
            shapes = f"(runs, {states}) or (runs, {states}, {actions})"
            raise ValueError(f"policies must have shape {shapes}, not {given.shape}")
        rows = given.reshape(-1, actions)
        try:
            return as_probabilities(rows, *rows.shape, name="policies").reshape(given.shape)
        except ValueError:
            for policy in given:  # find the one at fault, so that the message names the right state
                as_probabilities(policy, states, actions, name="policies")
            raise
