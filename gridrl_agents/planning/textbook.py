"""Dynamic programming as the books give it, sweep by sweep (Sutton & Barto, chapter 4; Zhao, chapter 4).

A sweep is synchronous, with every new value from the old table, as in Sutton & Barto's figure 4.1.
With `in_place`, the states are taken in order and each new value is used at once, as in their boxes.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from gridrl_agents.planning._numerics.kernels import Flags, Floats, Integers, PolicyTable
from gridrl_agents.planning.improvement import improvements
from gridrl_agents.planning.problem import Problem, average, distance
from gridrl_agents.planning.solution import near_best

PATIENCE = 100  # sweeps, after which a value that is heading for infinity is set to it


@dataclass(frozen=True, eq=False)
class Sweep:
    """Where a method stands after one more pass over the states."""

    problem: Problem = field(repr=False)
    stage: str  # "start", "evaluation", "improvement", or "value-iteration", which does both
    v: Floats = field(repr=False)  # (states,)
    residual: float  # the largest change that this sweep made to a value
    followed: PolicyTable | None = field(default=None, repr=False)  # the policy, unless it is greedy
    number: int = 0
    estimated: Floats | None = field(default=None, repr=False)  # q, if it comes from sampled episodes

    @cached_property
    def q(self) -> Floats:
        """(states, actions): one step ahead of `v`, or as MC Basic estimated it."""
        return self.problem.back_up(self.v)[0] if self.estimated is None else self.estimated

    @cached_property
    def greedy(self) -> Flags:
        """(states, actions): True for the best actions by `q`."""
        return near_best(self.problem, self.q, self.q.max(axis=1))

    @cached_property
    def policy(self) -> Integers:
        """(states,): the method's current action. While it follows a random policy, the first greedy one."""
        if self.followed is not None and self.followed.ndim == 1:
            return self.followed.astype(np.intp)
        return self.greedy.argmax(axis=1)

    @cached_property
    def probabilities(self) -> Floats:
        """(states, actions): the method's current policy."""
        return self.problem.probabilities(self.policy if self.followed is None else self.followed)

    def _repr_png_(self) -> bytes | None:
        from gridrl_agents import views

        return views.sweep_png(self)


Stop = Callable[[Sweep], bool]


def policy_evaluation(
    problem: Problem, policy: PolicyTable, v: Floats, stop: Stop, in_place: bool = False
) -> Iterator[Sweep]:
    """v(s) <- the sum over a of pi(a | s) q(s, a). Sutton & Barto, section 4.1."""
    pi = problem.probabilities(policy)
    while True:
        old_v = v
        if in_place:
            v = problem.dynamics.sweep_in_place(v, problem.gamma, 0.0, pi)
        else:
            q, _, _ = problem.lookahead.back_up(v, problem.gamma)
            v = _keeping_infinities(v, average(q, pi))
        yield (sweep := Sweep(problem, "evaluation", v, distance(v, old_v), policy))
        if stop(sweep):
            return


def value_iteration(problem: Problem, v: Floats, stop: Stop, in_place: bool = False) -> Iterator[Sweep]:
    """v(s) <- the max over a of q(s, a). Sutton & Barto, section 4.4.

    From zeros, sweep n gives the best return with n steps left, so this is backward induction too.
    """
    while True:
        old_v = v
        if in_place:
            exploring = problem.epsilon * problem.uniform
            v = problem.dynamics.sweep_in_place(v, problem.gamma, 1 - problem.epsilon, exploring)
        else:
            _, best, _ = problem.back_up(v)
            v = _keeping_infinities(v, best)
        yield (sweep := Sweep(problem, "value-iteration", v, distance(v, old_v)))
        if stop(sweep):
            return


def policy_iteration(
    problem: Problem, policy: PolicyTable, v: Floats, tol: float, direct: bool, in_place: bool
) -> Iterator[Sweep]:
    """Evaluate the policy and make it greedy, until it is stable. Sutton & Barto, section 4.3.

    Improvement goes by exact values and keeps an action that ties, so the loop always ends (exercise 4.4).
    """
    for current, value, better in improvements(problem, policy):
        if direct:
            yield Sweep(problem, "evaluation", value.v, distance(value.v, v), current)
        else:
            start = Sweep(problem, "start", np.where(np.isinf(v) & (v != value.v), 0.0, v), math.inf, current)
            evaluation = partial(evaluation_from, tol=tol, in_place=in_place)
            yield from reaching_infinity(evaluation, start, value.v.copy)
        v = value.v
        yield Sweep(problem, "improvement", v, 0.0, better)


def truncated_policy_iteration(
    problem: Problem,
    policy: PolicyTable | None,
    v: Floats,
    evaluation_sweeps: int,
    stop: Stop,
    in_place: bool,
) -> Iterator[Sweep]:
    """Policy iteration with only a few sweeps to each evaluation. Zhao, section 4.3."""
    while True:
        if policy is not None:
            evaluation = policy_evaluation(problem, policy, v, unchanged, in_place)
            for sweep in itertools.islice(evaluation, evaluation_sweeps):
                yield sweep
            v = sweep.v
        _, best, policy = problem.back_up(v)
        yield Sweep(problem, "improvement", v, 0.0, policy)
        if stop(Sweep(problem, "improvement", v, distance(v, _keeping_infinities(v, best)))):
            return


def unchanged(sweep: Sweep) -> bool:
    """The rule to stop only when no more sweeps could change anything."""
    return sweep.residual == 0


def until(tol: float) -> Stop:
    """The rule to stop when values are within `tol`, or have come round to where they once were."""
    count, landmark = 0, None

    def stop(sweep: Sweep) -> bool:
        nonlocal count, landmark
        problem = sweep.problem
        if problem.settled(sweep.v, sweep.residual, tol):
            return True
        if landmark is not None and distance(sweep.v, landmark) <= (tol if problem.gamma == 1 else 0):
            return True
        count += 1
        if count.bit_count() == 1:  # at each power of two, which finds a cycle of any length
            landmark = sweep.v
        return False

    return stop


def evaluation_from(start: Sweep, tol: float, in_place: bool) -> Iterator[Sweep]:
    """Evaluate the policy of a sweep, starting from its values."""
    assert start.followed is not None
    return policy_evaluation(start.problem, start.followed, start.v, until(tol), in_place)


def reaching_infinity(
    method: Callable[[Sweep], Iterator[Sweep]], start: Sweep, truth: Callable[[], Floats]
) -> Iterator[Sweep]:
    """The sweeps of a method. None would ever get to an infinite `truth`, so in time that is filled in."""
    for count, sweep in enumerate(method(start), 1):
        yield sweep
        if count == PATIENCE and sweep.problem.gamma == 1 and np.isinf(true_v := truth()).any():
            yield from method(replace(sweep, v=np.where(np.isinf(true_v), true_v, sweep.v)))
            return


def _keeping_infinities(old_v: Floats, v: Floats) -> Floats:
    return np.where(np.isinf(old_v), old_v, v)
