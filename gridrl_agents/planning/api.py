"""`solve`, `policy_value` and `sweeps`: checking the arguments, and choosing the method."""

import dataclasses
import itertools
import math
from collections import deque
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from gridrl_agents.core.policies import as_probabilities
from gridrl_agents.planning import textbook
from gridrl_agents.planning._numerics import fastest
from gridrl_agents.planning._numerics.kernels import Floats, Integers, PolicyTable
from gridrl_agents.planning.improvement import action_values
from gridrl_agents.planning.problem import Problem, Solvable, average, distance
from gridrl_agents.planning.solution import Solution, near_best
from gridrl_agents.planning.textbook import Sweep
from gridrl_envs import checks

TEXTBOOK_METHODS = ("value-iteration", "policy-iteration", "truncated-policy-iteration")
METHODS = ("auto", *TEXTBOOK_METHODS)
DEFAULT_MAX_SWEEPS = 1_000_000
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
) -> Solution:
    """The optimal values and actions of an env, a World or a Model.

    gamma: the discount; by default the world's own.
    tol: how far a value may be from the truth.
    method: "auto" (the fastest), "value-iteration", "policy-iteration" or "truncated-policy-iteration".
    horizon: count only this many steps. Without it, an env's time limit is ignored.
    epsilon: find the best policy among the epsilon-greedy ones, which is what Sarsa learns.
    phase: which map to solve, if it changes.
    masks: whether to keep to the legal actions.
    max_sweeps: if these are too few, give that sweep of `sweeps`, with `converged` False.
    policy: where policy iteration starts, truncated or not.
    evaluation_sweeps: the sweeps to each evaluation of truncated policy iteration; 5 by default.
    """
    method, tol, limit = checks.choice("method", method, METHODS), _tolerance(tol), _limit(max_sweeps)
    _check_options(method, policy, evaluation_sweeps)
    problem = Problem(env, gamma, phase, masks, epsilon)
    if horizon is not None:
        if method not in ("auto", "value-iteration"):
            raise ValueError(f"a horizon is solved by backward induction, so leave out method={method!r}")
        return _backward_induction(problem, _horizon(horizon), limit)
    follow = partial(_follow, problem, tol=tol, policy=policy, each=evaluation_sweeps)
    if method == "auto":
        solution = solve_fastest(problem, tol, limit)
        if solution.converged or max_sweeps is None:
            return solution
        method = "value-iteration"  # the fast method's unfinished values would mean nothing to a reader

    followed = follow(method, direct=True)
    last = _last(followed, limit + 1)
    if next(followed, None) is not None:
        return _stopped(_last(follow(method), limit + 1) if method == "policy-iteration" else last, method)
    if problem.gamma == 1:  # a small residual proves nothing here, so check the policy exactly
        start = problem.routes.finishing(last.policy, last.greedy)
        solution = _finished(problem, last.v, start, fastest.Budget(DEFAULT_MAX_SWEEPS))
        return dataclasses.replace(solution, method=method, sweeps=last.number)
    return _concluded(problem, last.v, problem.back_up(last.v), tol, method, last.number)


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

    method: "direct" solves the Bellman equations; "sweeps" iterates them until within `tol`.
    The other arguments are those of `solve`.
    """
    method, tol = checks.choice("method", method, ("direct", "sweeps")), _tolerance(tol)
    problem = Problem(env, gamma, phase, masks)
    table = _policy(problem, policy)
    if horizon is not None:
        exact = textbook.policy_evaluation(problem, table, np.zeros(problem.n_states), _unchanged)
        return _last(exact, _horizon(horizon)).v
    if method == "direct":
        chain = problem.chain(table)
        return chain.values().v[chain.node[0]]
    followed = _follow(problem, "policy-evaluation", tol, table)
    last = _last(followed, DEFAULT_MAX_SWEEPS)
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
) -> Iterator[Sweep]:
    """Follow a textbook method. Sweep number 0 is the start, with all values 0.

    method: "policy-evaluation" (the default with a policy), "value-iteration" (the default without),
        "policy-iteration" or "truncated-policy-iteration".
    policy: the one to evaluate or to start from; "uniform" by default.
    direct: make each evaluation of policy iteration one exact step.
    The other arguments are those of `solve`.
    """
    if method is None:
        method = "value-iteration" if policy is None else "policy-evaluation"
    method = checks.choice("method", method, ("policy-evaluation", *TEXTBOOK_METHODS))
    _check_options(method, policy, evaluation_sweeps)
    if checks.flag("direct", direct) and method != "policy-iteration":
        raise ValueError(f'direct=True is for method="policy-iteration", not {method!r}')
    problem = Problem(env, gamma, phase, masks, epsilon)
    followed = _follow(problem, method, _tolerance(tol), policy, evaluation_sweeps, direct)
    return itertools.islice(followed, _limit(max_sweeps) + 1)


def solve_fastest(problem: Problem, tol: float = 1e-8, limit: int = DEFAULT_MAX_SWEEPS) -> Solution:
    """`solve` by the default method."""
    budget = fastest.Budget(limit)
    if problem.gamma == 1:
        return _finished(problem, *fastest.approach_undiscounted(problem, budget), budget)
    v, backup = fastest.approach(problem, tol, budget)
    return _concluded(problem, v, backup, tol, "auto", budget.spent)


def _follow(
    problem: Problem,
    method: str,
    tol: float,
    policy: ArrayLike | None,
    each: int | None = None,
    direct: bool = False,
) -> Iterator[Sweep]:
    """The numbered sweeps of a textbook method, after the start. Truncated evaluations take `each` sweeps."""
    followed = (
        None if method == "value-iteration" else _policy(problem, "uniform" if policy is None else policy)
    )
    start = Sweep(problem, "start", np.zeros(problem.n_states), math.inf, followed)

    def go_on(sweep: Sweep) -> Iterator[Sweep]:
        if method == "policy-evaluation":
            return textbook.evaluation_from(sweep, tol)
        if method == "value-iteration":
            return textbook.value_iteration(problem, sweep.v, textbook.until(tol))
        return textbook.truncated_policy_iteration(
            problem, sweep.followed, sweep.v, int(each or 5), textbook.until(tol)
        )

    def truth() -> Floats:
        evaluating = method == "policy-evaluation"
        return (
            problem.evaluate(followed) if evaluating and followed is not None else solve_fastest(problem)
        ).v

    if followed is not None and method == "policy-iteration":
        rest = textbook.policy_iteration(problem, followed, start.v, tol, direct)
    else:
        rest = textbook.reaching_infinity(go_on, start, truth)
    return (dataclasses.replace(sweep, number=n) for n, sweep in enumerate(itertools.chain([start], rest)))


def _last(followed: Iterator[Sweep], most: int) -> Sweep:
    return deque(itertools.islice(followed, most), maxlen=1)[0]


def _stopped(sweep: Sweep, method: str) -> Solution:
    """A sweep as it stands, with a bound on its error."""
    problem = sweep.problem
    residual = distance(sweep.v, problem.back_up(sweep.v)[1])
    bound = residual / (1 - problem.gamma) if problem.gamma < 1 else math.inf
    return Solution(
        problem, sweep.v, sweep.q, sweep.policy, method, sweep.number, residual, bound, converged=False
    )


def _backward_induction(problem: Problem, horizon: int, limit: int) -> Solution:
    steps = min(horizon, limit)
    v = np.zeros(problem.n_states)
    for sweep in itertools.islice(textbook.value_iteration(problem, v, _unchanged), steps - 1):
        v = sweep.v
    q, new_v, policy = problem.back_up(v)
    done = steps == horizon
    bound = 0.0 if done else math.inf
    return Solution(
        problem, new_v, q, policy, "backward-induction", steps, distance(v, new_v), bound, done, horizon
    )


def _concluded(
    problem: Problem, v: Floats, backup: tuple[Floats, Floats, Integers], tol: float, method: str, count: int
) -> Solution:
    """The solution that one backup of `v` gives, judged by its residual."""
    (q, new_v, policy), gamma = backup, problem.gamma
    residual = distance(v, new_v)
    bound = residual * gamma / (1 - gamma) if gamma < 1 else math.inf
    converged = gamma < 1 and problem.settled(v, residual, tol)
    if converged and problem.can_end and not problem.routes.may_always_finish(policy):
        policy = problem.routes.finishing(policy, near_best(problem, q, q.max(axis=1), 2 * bound))
    return Solution(problem, new_v, q, policy, method, count, residual, bound, converged)


def _finished(problem: Problem, v: Floats, policy: Integers, budget: fastest.Budget) -> Solution:
    """The exact solution at gamma 1, from values and a policy that are near it."""
    value, policy = fastest.finish(problem, v, policy, budget)
    if budget.exceeded:
        return _concluded(problem, value.v, problem.back_up(value.v), 0.0, "auto", budget.spent)
    v, q = value.v, action_values(problem, value)
    best = q.max(axis=1)
    if not problem.routes.may_always_finish(policy):
        policy = problem.routes.finishing(policy, near_best(problem, q, best) & np.isfinite(v)[:, None])
    backed_up = average(q, problem.probabilities(policy)) if problem.epsilon else best
    residual = distance(v, np.where(np.isinf(v), v, backed_up))
    return Solution(problem, v, q, policy, "auto", budget.spent, residual, error_bound=0.0, converged=True)


def _policy(problem: Problem, policy: ArrayLike) -> PolicyTable:
    """A checked policy: a table of actions if it leaves nothing to chance."""
    table = as_probabilities(policy, *problem.shape, problem.mask)
    return table.argmax(axis=1) if np.count_nonzero(table) == len(table) else table


def _check_options(method: str, policy: ArrayLike | None, evaluation_sweeps: int | None) -> None:
    if policy is not None and method in ("auto", "value-iteration"):
        raise ValueError(f'method={method!r} starts from no policy; use method="policy-iteration"')
    if evaluation_sweeps is not None:
        checks.integer("evaluation_sweeps", evaluation_sweeps, 1, DEFAULT_MAX_SWEEPS)
        if method != "truncated-policy-iteration":
            raise ValueError(f'evaluation_sweeps is for method="truncated-policy-iteration", not {method!r}')


def _tolerance(tol: float) -> float:
    return checks.number("tol", tol, 0)


def _limit(max_sweeps: int | None) -> int:
    return DEFAULT_MAX_SWEEPS if max_sweeps is None else checks.integer("max_sweeps", max_sweeps, 1, 10**12)


def _horizon(horizon: int) -> int:
    return checks.integer("horizon", horizon, 1, MAX_HORIZON)


def _unchanged(sweep: Sweep) -> bool:
    return sweep.residual == 0
