"""A textbook method with its options: checking them, and following it from the start."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gridrl_agents.planning import textbook
from gridrl_agents.planning._numerics.kernels import Floats
from gridrl_agents.planning.mc_basic import mc_basic
from gridrl_agents.planning.problem import Problem
from gridrl_agents.planning.solvers import DEFAULT_MAX_SWEEPS, solve_fastest
from gridrl_agents.planning.textbook import Sweep
from gridrl_envs import checks

TEXTBOOK_METHODS = ("value-iteration", "policy-iteration", "truncated-policy-iteration")
TAKEN_BY = {
    "policy": ("policy-iteration", "truncated-policy-iteration", "policy-evaluation", "mc-basic"),
    "in_place": (*TEXTBOOK_METHODS, "policy-evaluation"),
    "evaluation_sweeps": ("truncated-policy-iteration",),
    "direct": ("policy-iteration",),
    "episode_length": ("mc-basic",),
    "episodes": ("mc-basic",),
    "seed": ("mc-basic",),
}


@dataclass(frozen=True)
class Method:
    """The fields are the arguments of `sweeps`."""

    name: str
    tol: float
    policy: ArrayLike | None = None
    in_place: bool = False
    evaluation_sweeps: int | None = None
    direct: bool = False
    episode_length: int | None = None
    episodes: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        checks.number("tol", self.tol, 0)
        for option, methods in TAKEN_BY.items():
            value = getattr(self, option)
            if option in ("in_place", "direct"):
                value = checks.flag(option, value) or None
            elif value is not None and option != "policy":
                low, high = (0, 2**63 - 1) if option == "seed" else (1, DEFAULT_MAX_SWEEPS)
                vars(self)[option] = checks.integer(option, value, low, high)
            if value is not None and self.name not in methods:
                raise ValueError(f'{option} is for a method such as "{methods[0]}", not {self.name!r}')

    def follow(self, problem: Problem) -> Iterator[Sweep]:
        """The numbered sweeps, after the start."""
        policy = problem.checked("uniform" if self.policy is None else self.policy)
        followed = None if self.name == "value-iteration" else policy
        start = Sweep(problem, "start", np.zeros(problem.n_states), math.inf, followed)

        def truth() -> Floats:
            return (
                problem.evaluate(policy) if self.name == "policy-evaluation" else solve_fastest(problem)
            ).v

        if self.name == "mc-basic":
            rest = mc_basic(problem, policy, self.episode_length or 100, self.episodes, self.seed or 0)
        elif self.name == "policy-iteration":
            rest = textbook.policy_iteration(problem, policy, start.v, self.tol, self.direct, self.in_place)
        else:
            rest = textbook.reaching_infinity(self._go_on, start, truth)
        numbered = enumerate(itertools.chain([start], rest))
        return (dataclasses.replace(sweep, number=number) for number, sweep in numbered)

    def _go_on(self, sweep: Sweep) -> Iterator[Sweep]:
        problem, policy, v, stop = sweep.problem, sweep.followed, sweep.v, textbook.until(self.tol)
        if self.name == "policy-evaluation":
            return textbook.evaluation_from(sweep, self.tol, self.in_place)
        if self.name == "value-iteration":
            return textbook.value_iteration(problem, v, stop, self.in_place)
        count = self.evaluation_sweeps or 5
        return textbook.truncated_policy_iteration(problem, policy, v, count, stop, self.in_place)
