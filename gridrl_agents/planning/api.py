"""`solve`, `policy_value` and `sweeps`: checking the arguments, and choosing the method."""

import dataclasses
import itertools
from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from gridrl_agents.planning import solvers, textbook
from gridrl_agents.planning._numerics.budget import Budget
from gridrl_agents.planning._numerics.kernels import Floats, Integers
from gridrl_agents.planning.methods import TEXTBOOK_METHODS, Method
from gridrl_agents.planning.problem import Problem, Solvable, average
from gridrl_agents.planning.solution import Plan, Solution
from gridrl_agents.planning.solvers import DEFAULT_MAX_SWEEPS
from gridrl_agents.planning.textbook import Sweep
from gridrl_envs import checks

METHODS = ("auto", *TEXTBOOK_METHODS)
SWEEP_METHODS = ("policy-evaluation", *TEXTBOOK_METHODS, "mc-basic")
CRITERIA = ("discounted", "average")
MAX_HORIZON = 1_000_000


def solve(
    env: Solvable,
    *,
    gamma: float | None = None,
    tol: float = 1e-8,
    method: str = "auto",
    horizon: int | None = None,
    epsilon: float = 0.0,
    phase: int = 0,
    masks: bool = True,
    max_sweeps: int | None = None,
    policy: ArrayLike | None = None,
    evaluation_sweeps: int | None = None,
    in_place: bool = False,
    criterion: str = "discounted",
) -> Solution:
    """The optimal values and actions of an env, a World or a Model.

    gamma: the discount; by default the world's own.
    tol: how far a value may be from the truth, if rounding allows: about 2e-15 |v| / (1 - gamma).
    method: "auto" (the fastest), "value-iteration", "policy-iteration" or "truncated-policy-iteration".
    horizon: count only this many steps. Without it, an env's time limit is ignored.
    epsilon: find the best policy among the epsilon-greedy ones, which is what Sarsa learns.
    phase: which map to solve, if it changes.
    masks: whether to keep to the legal actions.
    max_sweeps: if these are too few, give that sweep of `sweeps`, with `converged` False.
    policy: where policy iteration starts, truncated or not.
    evaluation_sweeps: the sweeps to each evaluation of truncated policy iteration; 5 by default.
    in_place: a named method takes the states in order, and uses each new value at once.
    criterion: "average" finds the most reward per step, `.gain`, of a task that never ends.
    """
    chosen = Method(checks.choice("method", method, METHODS), tol, policy, in_place, evaluation_sweeps)
    if checks.choice("criterion", criterion, CRITERIA) == "average":
        given = {"gamma": gamma, "horizon": horizon, "max_sweeps": max_sweeps, "method": method}
        if unused := [name for name, value in given.items() if value not in (None, "auto")]:
            raise ValueError(f"the average reward is solved exactly, with no discount; leave out {unused[0]}")
        return solvers.solve_average(Problem(env, 1.0, phase, masks, epsilon))
    problem, limit = Problem(env, gamma, phase, masks, epsilon), _limit(max_sweeps)
    if horizon is not None:
        if in_place or method not in ("auto", "value-iteration"):
            raise ValueError("a horizon is solved by backward induction, so leave out method and in_place")
        return solvers.backward_induction(problem, _horizon(horizon), limit)
    if method == "auto":
        solution = solvers.solve_fastest(problem, float(tol), limit)
        if solution.converged or max_sweeps is None or solution.sweeps < limit:
            return solution
        chosen = Method("value-iteration", tol)  # the fast method's unfinished values would mean nothing
    return _solve_by(chosen, problem, limit)


def policy_value(
    env: Solvable,
    policy: ArrayLike,
    *,
    gamma: float | None = None,
    horizon: int | None = None,
    phase: int = 0,
    masks: bool = True,
    method: str = "direct",
    tol: float = 1e-8,
) -> Floats:
    """The (states,) value of "uniform", a table of actions or a (states, actions) table of probabilities.

    It may also be a (steps, states) plan, as `solve(horizon=).plan` is, whose steps alone then count.
    method: "direct" solves the Bellman equations; "sweeps" iterates them until within `tol`.
    The other arguments are those of `solve`.
    """
    method, tol = checks.choice("method", method, ("direct", "sweeps")), checks.number("tol", tol, 0)
    problem = Problem(env, gamma, phase, masks)
    if _is_plan(problem, policy):
        return _plan_value(problem, np.asarray(policy), horizon)
    table = problem.checked(policy)
    if horizon is not None:
        exact = textbook.policy_evaluation(problem, table, np.zeros(problem.n_states), textbook.unchanged)
        return _last(exact, _horizon(horizon)).v
    if method == "direct":
        chain = problem.chain(table)
        return chain.values().v[chain.node[0]]
    last = _last(Method("policy-evaluation", tol, table).follow(problem), DEFAULT_MAX_SWEEPS)
    if not problem.settled(last.v, last.residual, tol):
        raise ValueError(f'the values have not settled after {last.number:,} sweeps; use method="direct"')
    return last.v


def sweeps(
    env: Solvable,
    method: str | None = None,
    policy: ArrayLike | None = None,
    *,
    gamma: float | None = None,
    tol: float = 1e-8,
    epsilon: float = 0.0,
    phase: int = 0,
    masks: bool = True,
    max_sweeps: int | None = None,
    evaluation_sweeps: int | None = None,
    direct: bool = False,
    in_place: bool = False,
    episode_length: int | None = None,
    episodes: int | None = None,
    seed: int | None = None,
) -> Iterator[Sweep]:
    """Follow a textbook method. Sweep number 0 is the start, with all values 0.

    method: "policy-evaluation" (the default with a policy), "value-iteration" (the default without),
        "policy-iteration", "truncated-policy-iteration" or "mc-basic".
    policy: the one to evaluate or to start from; "uniform" by default.
    direct: make each evaluation of policy iteration one exact step.
    episode_length, episodes, seed: MC Basic averages so many episodes from each state and action. By default
        they have 100 steps, and there are 1,000 (100 on a large model, and one if nothing is random).
        It ends when a policy recurs or, on a random model, after 50 improvements.
    The other arguments are those of `solve`.
    """
    if method is None:
        method = "value-iteration" if policy is None else "policy-evaluation"
    method = checks.choice("method", method, SWEEP_METHODS)
    chosen = Method(method, tol, policy, in_place, evaluation_sweeps, direct, episode_length, episodes, seed)
    return itertools.islice(chosen.follow(Problem(env, gamma, phase, masks, epsilon)), _limit(max_sweeps) + 1)


def _solve_by(method: Method, problem: Problem, limit: int) -> Solution:
    direct = method.name == "policy-iteration"  # to the same end, far sooner
    followed = dataclasses.replace(method, direct=direct).follow(problem)
    last = _last(followed, limit + 1)
    if next(followed, None) is not None:
        return solvers.stopped(_last(method.follow(problem), limit + 1) if direct else last, method.name)
    if problem.gamma == 1:  # a small residual proves nothing here, so check the policy exactly
        start = problem.routes.finishing(last.policy, last.greedy)
        solution = solvers.finished(problem, last.v, start, Budget(DEFAULT_MAX_SWEEPS))
        return dataclasses.replace(solution, method=method.name, sweeps=last.number)
    return solvers.concluded(problem, last.v, problem.back_up(last.v), method.tol, method.name, last.number)


def _is_plan(problem: Problem, policy: ArrayLike) -> bool:
    try:
        table = np.asarray(policy)
    except ValueError:  # its rows differ in length, which the check of a policy will say
        return False
    fits = table.shape[1:] == (problem.n_states,) and table.dtype.kind in "iu"
    return fits and (table.shape != problem.shape or isinstance(policy, Plan))


def _plan_value(problem: Problem, plan: Integers, horizon: int | None) -> Floats:
    if horizon is not None and _horizon(horizon) != len(plan):
        raise ValueError(f"the plan has {len(plan):,} steps, but the horizon is {horizon:,}")
    v = np.zeros(problem.n_states)
    for actions in plan[::-1]:
        v = average(problem.back_up(v)[0], problem.probabilities(problem.checked(actions)))
    return v


def _last(followed: Iterator[Sweep], most: int) -> Sweep:
    return deque(itertools.islice(followed, most), maxlen=1)[0]


def _limit(max_sweeps: int | None) -> int:
    return DEFAULT_MAX_SWEEPS if max_sweeps is None else checks.integer("max_sweeps", max_sweeps, 1, 10**12)


def _horizon(horizon: int) -> int:
    return checks.integer("horizon", horizon, 1, MAX_HORIZON)
