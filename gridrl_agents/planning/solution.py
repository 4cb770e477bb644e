"""The answer of a solver."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gridrl_agents.core.policies import epsilon_greedy
from gridrl_agents.planning._numerics.kernels import Flags, Floats, Integers
from gridrl_agents.planning.problem import Problem, magnitude
from gridrl_envs import Model, World

TIE = 1e-11  # action values that agree to this relative difference are equal
MAX_PLAN = 10**9  # entries


class Plan(np.ndarray):
    """Marks actions by step and state that have the very shape of a table of probabilities."""


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """Optimal values and actions. With a horizon, they are those of the first step.

    v, q, policy: state values, action values (-inf where illegal) and one optimal action in each state.
    sweeps, residual: the passes over the states, and the largest change in the last backup.
    error_bound, converged: no value is further than this from the truth; and whether `tol` was met.
    gain: the most reward per step, under the average criterion.
    """

    problem: Problem
    v: Floats  # (states,)
    q: Floats  # (states, actions), -inf where illegal
    policy: Integers  # (states,): optimal, and finishes if any optimal policy does
    method: str
    sweeps: int  # passes over the states
    residual: float  # the largest change that the last backup made to a value
    error_bound: float  # no value is further from the truth, rounding aside; inf if that is unknown
    converged: bool
    horizon: int | None = None
    gain: float | None = None  # the best reward per step, under the average criterion; `v` is then the bias
    gamma: float = field(init=False)
    epsilon: float = field(init=False)  # the share of actions that are random
    model: Model = field(init=False)
    world: World | None = field(init=False)  # the model's map and rules, if it has a map

    def __post_init__(self) -> None:
        settings = {name: getattr(self.problem, name) for name in ("gamma", "epsilon", "model", "world")}
        vars(self).update(settings, policy=self.policy.astype(np.intp))

    @cached_property
    def optimal(self) -> Flags:
        """(states, actions): True for every action that is best, as far as `error_bound` can tell."""
        slack = 2 * self.error_bound if self.converged else 0.0
        slack += 0.0 if self.gain is None else TIE * magnitude(self.v)  # a bias may cancel to about 0
        optimal = near_best(self.problem, self.q, self.q.max(axis=1), slack)
        optimal[np.arange(len(optimal)), self.policy] = True
        return optimal

    @cached_property
    def probabilities(self) -> Floats:
        """(states, actions): `policy`, or with an epsilon the best epsilon-greedy policy, ties shared."""
        if self.epsilon:
            return epsilon_greedy(self.optimal, self.epsilon, self.problem.mask)
        return self.problem.probabilities(self.policy)

    @cached_property
    def plan(self) -> Integers:
        """(horizon, states): the best action at each step. The last steps may call for other actions."""
        if self.horizon is None:
            raise ValueError("only a solution with a horizon has a plan; without one, use .policy")
        if self.horizon * len(self.v) > MAX_PLAN:
            raise ValueError(f"a plan holds at most {MAX_PLAN:,} actions; use a shorter horizon")
        plan = np.empty((self.horizon, len(self.v)), np.min_scalar_type(-self.problem.n_actions))
        v = np.zeros(len(self.v))
        for step in reversed(range(self.horizon)):
            _, v, plan[step] = self.problem.back_up(v)
        return plan.view(Plan) if plan.shape == self.q.shape else plan

    @property
    def start_value(self) -> float:
        """The value of the start, averaged if there are several."""
        return float(from_start(self.model, self.v[self.model.start_states]))

    @property
    def unbounded(self) -> bool:
        """Whether a loop that pays makes some state worth infinity."""
        return bool(self.gain is None and self.v.max() == math.inf)

    def __repr__(self) -> str:
        if self.gain is not None:
            return f"Solution(gain={self.gain:.6g}, sweeps={self.sweeps}, residual={self.residual:.2g})"
        return (
            f"Solution(start_value={self.start_value:.6g}, gamma={self.gamma:g}, method={self.method!r}, "
            f"sweeps={self.sweeps}, residual={self.residual:.2g}, converged={self.converged}"
            f"{', unbounded=True' if self.unbounded else ''})"
        )

    def _repr_png_(self) -> bytes | None:
        from gridrl_agents import views

        return views.solution_png(self)


def near_best(problem: Problem, q: Floats, best: Floats, slack: float = 0.0) -> Flags:
    """The legal actions within rounding and `slack` of the `best` value of their state."""
    size = np.where(np.isfinite(best), np.abs(best), 0.0)[:, None]
    size = size + np.where(problem.legal, np.abs(problem.reward), 0.0)
    return problem.legal & (q >= best[:, None] - slack - TIE * size)


def from_start(model: Model, values: Floats) -> Floats:
    """The mean of (..., start states) values. If both infinities occur, the loss counts."""
    with np.errstate(invalid="ignore"):
        mean = (values * model.start[model.start_states]).sum(axis=-1)
    return np.where(np.isnan(mean), -np.inf, mean)
