"""Scoring what learners have learned against the exact answer, many runs at a time."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gridrl_agents.core.policies import as_actions, as_probabilities
from gridrl_agents.planning._numerics.chain import Chain
from gridrl_agents.planning._numerics.kernels import Flags, Floats, Integers, PolicyTable
from gridrl_agents.planning._numerics.visits import visits_in_the_long_run, visits_within
from gridrl_agents.planning.api import CRITERIA, solve
from gridrl_agents.planning.improvement import loops_cost
from gridrl_agents.planning.linear import LinearFit, linear_fit
from gridrl_agents.planning.problem import Problem, Solvable
from gridrl_agents.planning.solution import Solution, from_start
from gridrl_agents.planning.solvers import best_gains, solve_average, solve_fastest
from gridrl_envs import checks

BATCH = 200_000  # states scored at once, over all runs: memory stays small, and Ctrl-C is heard


class Truth:
    """The exact answer for one env, worked out when first needed.

    `policies` are (runs, states) actions or (runs, states, actions) probabilities.
    """

    def __init__(self, env: Solvable, gamma: float | None = None, phase: int = 0, masks: bool = True) -> None:
        self._problem = Problem(env, gamma, phase, masks)
        self.model, self.gamma = self._problem.model, self._problem.gamma
        self._best_within: dict[int, float] = {}
        self._last: tuple[tuple, Chain | None] = (), None  # several questions often concern the same policies

    def __getstate__(self) -> dict[str, object]:
        """The last chain may hold SciPy's factors, which cannot be pickled."""
        return vars(self) | {"_last": ((), None)}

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
    def optimal_gain(self) -> float:
        """The most reward per step that can be expected from the start, in a task that never ends."""
        gains = best_gains(self._undiscounted)[0].gain
        return float(from_start(self.model, gains[self.model.start_states]))

    @cached_property
    def scored_states(self) -> Integers:
        """The states that count: those that an agent can come to act in."""
        return np.flatnonzero(self.model.reachable & ~self.model.terminal)

    @cached_property
    def episodic(self) -> bool:
        """Whether any policy can finish."""
        return self._problem.episodic

    def start_values(self, policies: ArrayLike) -> Floats:
        """(runs,): the exact value of the start under each policy."""
        starts = self.model.start_states
        values = (chain.values(only_v=True).v[chain.node[:, starts]] for chain in self._chains(policies))
        return from_start(self.model, np.concatenate([np.empty((0, len(starts))), *values]))

    def gains(self, policies: ArrayLike) -> Floats:
        """(runs,): each policy's exact reward per step from the start, in a task that never ends."""
        self._problem.require_continuing()
        starts = self.model.start_states
        gains = (chain.values().gain[chain.node[:, starts]] for chain in self._chains(policies, gamma=1.0))
        return from_start(self.model, np.concatenate([np.empty((0, len(starts))), *gains]))

    def returns_within(self, policies: ArrayLike, limit: int) -> Floats:
        """(runs,): each policy's exact expected return from the start, if cut off after `limit` steps."""
        limit, found = _limit(limit), [np.empty(0)]
        for chain in self._chains(policies):
            earned = chain.reward * visits_within(chain, self.model.start, limit, self.gamma)
            found.append(np.add.reduceat(earned, np.append(0, chain.node.max(axis=1)[:-1] + 1)))
        return np.concatenate(found)

    def earned_within(self, policy: ArrayLike, limit: int) -> Floats:
        """(states,): how much of one policy's return within the limit is earned by acting in each state."""
        chain, limit = self._chain(policy), _limit(limit)
        earned = chain.reward * visits_within(chain, self.model.start, limit, self.gamma)
        return np.bincount(chain.state, earned, self.model.n_states).astype(np.float64)

    def optimal_within(self, limit: int) -> float:
        """What the optimal policy, which knows of no time limit, earns within one."""
        return float(self.returns_within(self.solution.policy[None], limit)[0])

    def best_within(self, limit: int) -> float:
        """The most that can be expected within a time limit, by a plan that watches the clock."""
        if limit not in self._best_within:
            self._best_within[limit] = solve(self.model, gamma=self.gamma, horizon=limit).start_value
        return self._best_within[limit]

    def visited(self, policy: ArrayLike) -> Flags:
        """(states,): True where one policy can come to act."""
        return (self._chain(policy).node[0] >= 0) & ~self.model.terminal

    def time_shares(self, policy: ArrayLike, limit: int | None = None) -> Floats:
        """(states,): the share of its steps that one policy takes in each state, in episodes up to `limit`.

        No discount applies. With no limit, a policy that may never finish spends all its time in its loops.
        """
        chain, shares = self._chain(policy), np.zeros(self.model.n_states)
        if limit is None:
            shares[chain.state] = visits_in_the_long_run(chain, self.model.start)
        else:
            shares[chain.state] = visits_within(chain, self.model.start, _limit(limit), 1.0)
        return shares / shares.sum()

    def linear_fit(
        self, features: ArrayLike, policy: ArrayLike, weights: ArrayLike | None = None
    ) -> LinearFit:
        """The best that (states, d) `features` can do for one policy's values, and TD's fixed point.

        weights: how much each state counts; by default the policy's `time_shares`. Off-policy, pass the
            behaviour's.
        """
        mu = self.time_shares(policy) if weights is None else self._weights(weights)
        if not mu.any():
            raise ValueError("weights must be above 0 in some state")
        return linear_fit(self._problem, features, self._problem.checked(policy), mu / mu.sum())

    def loops(self, policies: ArrayLike) -> Flags:
        """(runs,): whether each policy may never finish. Always False on a continuing task."""
        if not self.episodic:
            return np.zeros(len(self._checked(policies)), bool)
        starts = self.model.start_states
        found = (chain.may_reach(chain.loops)[chain.node[:, starts]] for chain in self._chains(policies))
        return np.concatenate([np.empty(0, bool), *(each.any(axis=1) for each in found)])

    def optimal_share(self, policies: ArrayLike, criterion: str = "discounted") -> Floats:
        """(runs,): the mean chance, over `scored_states`, that each policy takes an optimal action.

        At gamma 1, actions that each look optimal can together loop for ever. Those count as wrong.
        criterion: as for `solve`.
        """
        discounted = checks.choice("criterion", criterion, CRITERIA) == "discounted"
        optimal = (self.solution if discounted else self._average_solution).optimal
        checked, states = self._checked(policies), self.scored_states
        if not len(states):
            return np.ones(len(checked))
        if checked.ndim == 3:
            wrong = np.einsum("rsa,sa->rs", checked, ~optimal)
        else:
            wrong = ~optimal[np.arange(len(optimal)), checked.astype(np.intp)]
        if discounted and self.gamma == 1 and not loops_cost(self._problem):
            for batch in self._batches(len(checked)):
                wrong[batch][self._only_look_optimal(checked[batch], wrong[batch])] = True
        wrong = wrong[:, states]
        return np.minimum((1 - wrong).mean(axis=1), np.where(wrong.any(axis=1), np.nextafter(1, 0), 1))

    def value_error(
        self, v: ArrayLike, target: ArrayLike | None = None, weights: ArrayLike | None = None
    ) -> Floats:
        """(runs,): the root mean square error of (runs, states) values against `target`, by default v*.

        weights: how much each state counts, such as `visited(policy)`; by default `scored_states` alike.
        A state whose true value is infinite is left out, and if all are, the error is inf.
        """
        v, shape = np.asarray(v, np.float64), (self.model.n_states,)
        if v.shape[1:] != shape:
            raise ValueError(f"v must have shape (runs, {self.model.n_states}), not {v.shape}")
        target = self.solution.v if target is None else np.asarray(target, np.float64)
        if target.shape != shape or np.isnan(target).any():
            raise ValueError(f"target must hold a value for each state, shape {shape}, and no NaN")
        weights = self._weights(self.model.reachable & ~self.model.terminal if weights is None else weights)
        states = np.flatnonzero((weights > 0) & np.isfinite(target))
        if not len(states):
            return np.full(len(v), np.inf if weights.any() else 0.0)
        error = (v[:, states] - target[states]) * np.sqrt(weights[states])
        return np.sqrt(np.einsum("rs,rs->r", error, error) / weights[states].sum())

    @cached_property
    def _undiscounted(self) -> Problem:
        return Problem(self.model, 1.0)

    @cached_property
    def _average_solution(self) -> Solution:
        return solve_average(self._undiscounted)

    def _weights(self, weights: ArrayLike) -> Floats:
        given, shape = np.asarray(weights, np.float64), (self.model.n_states,)
        if given.shape != shape or not (np.isfinite(given) & (given >= 0)).all():
            raise ValueError(f"weights must hold a number of at least 0 for each state, shape {shape}")
        return given

    def _only_look_optimal(self, policies: PolicyTable, wrong: Floats) -> Flags:
        """(runs, states): where value is lost, though neither by a wrong action nor further on."""
        problem = self._problem
        lenient = problem.dynamics.paying(np.where(problem.legal, problem.reward, 0.0))  # illegal is `wrong`
        chain = Chain(lenient, policies, self.scored_states, 1.0)
        value, best, reached = chain.values().v, self.solution.v[chain.state], chain.node >= 0
        excused = np.zeros(len(value), bool)
        excused[chain.node[reached]] = wrong[reached] > 1e-9
        short = (value < best) & ~np.isclose(value, best, rtol=1e-9, atol=1e-9 * problem.largest_reward)
        return reached & chain.causes(short, excused)[chain.node]

    def _batches(self, runs: int) -> Iterator[slice]:
        size = max(1, BATCH // max(self.model.n_states, len(self.model.prob) // 10))
        return (slice(first, first + size) for first in range(0, runs, size))

    def _chain(self, policy: ArrayLike) -> Chain:
        return next(self._chains(as_probabilities(policy, *self._problem.shape)[None]))

    def _chains(self, policies: ArrayLike, gamma: float | None = None) -> Iterator[Chain]:
        checked, dynamics = self._checked(policies), self._problem.dynamics
        for batch in self._batches(len(checked)):
            some, (last_key, chain) = checked[batch], self._last
            key = gamma, some.dtype, some.shape, some.tobytes()
            if chain is None or key != last_key:
                chain = Chain(dynamics, some.copy(), self.model.start_states, gamma or self.gamma)
                self._last = key, chain
            if chain.reward.min() == -np.inf:
                state = chain.state[chain.reward.argmin()]
                raise ValueError(f"a policy takes an illegal action in {self.model.name_of(state)}")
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


def _limit(limit: int) -> int:
    return checks.integer("limit", limit, 1, 2**62)
