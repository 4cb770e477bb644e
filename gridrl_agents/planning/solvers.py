"""Making a `Solution` for each criterion, and judging how near the truth it is."""

import itertools
import math

import numpy as np

from gridrl_agents.core.policies import best_values
from gridrl_agents.planning import textbook
from gridrl_agents.planning._numerics import fastest
from gridrl_agents.planning._numerics.budget import Budget
from gridrl_agents.planning._numerics.chain import GainAndBias
from gridrl_agents.planning._numerics.kernels import Backup, Floats, Integers
from gridrl_agents.planning.improvement import NOISE, action_values, loops_cost
from gridrl_agents.planning.problem import Problem, average, distance, magnitude
from gridrl_agents.planning.solution import Solution, from_start, near_best
from gridrl_agents.planning.textbook import Sweep

DEFAULT_MAX_SWEEPS = 1_000_000


def solve_fastest(problem: Problem, tol: float = 1e-8, limit: int = DEFAULT_MAX_SWEEPS) -> Solution:
    """`solve` by the default method."""
    budget = Budget(limit)
    if problem.gamma == 1:
        return finished(problem, *fastest.approach_undiscounted(problem, budget), budget)
    v, backup = fastest.approach(problem, tol, budget)
    return concluded(problem, v, backup, tol, "auto", budget.spent)


def stopped(sweep: Sweep, method: str) -> Solution:
    """A sweep as it stands, with a bound on its error."""
    problem = sweep.problem
    residual = distance(sweep.v, problem.back_up(sweep.v)[1])
    bound = residual / (1 - problem.gamma) if problem.gamma < 1 else math.inf
    return Solution(
        problem, sweep.v, sweep.q, sweep.policy, method, sweep.number, residual, bound, converged=False
    )


def backward_induction(problem: Problem, horizon: int, limit: int) -> Solution:
    """The best values with `horizon` steps left."""
    steps = min(horizon, limit)
    v = np.zeros(problem.n_states)
    for sweep in itertools.islice(textbook.value_iteration(problem, v, textbook.unchanged), steps - 1):
        v = sweep.v
    q, new_v, policy = problem.back_up(v)
    done = steps == horizon
    bound = 0.0 if done else math.inf
    return Solution(
        problem, new_v, q, policy, "backward-induction", steps, distance(v, new_v), bound, done, horizon
    )


def concluded(problem: Problem, v: Floats, backup: Backup, tol: float, method: str, count: int) -> Solution:
    """The solution that one backup of `v` gives, judged by its residual."""
    (q, new_v, policy), gamma = backup, problem.gamma
    residual = distance(v, new_v)
    bound = residual * gamma / (1 - gamma) if gamma < 1 else math.inf
    converged = gamma < 1 and problem.settled(v, residual, tol)
    if converged and problem.can_end and not _finishes(problem, policy, float(new_v.min()) - bound):
        policy = problem.routes.finishing(policy, near_best(problem, q, best_values(q), 2 * bound))
    return Solution(problem, new_v, q, policy, method, count, residual, bound, converged)


def _finishes(problem: Problem, policy: Integers, least_value: float) -> bool:
    """Whether a policy ends every episode. It must, if each state is worth more than going on for ever."""
    for_ever = problem.best_step / (1 - problem.gamma)
    is_sure = not problem.epsilon and least_value - for_ever > 1e-6 * abs(least_value)  # far beyond rounding
    return is_sure or problem.routes.may_always_finish(policy)


def finished(problem: Problem, v: Floats, policy: Integers, budget: Budget) -> Solution:
    """The exact solution at gamma 1, from values and a policy that are near it."""
    if not problem.has_chance and loops_cost(problem):
        # Sweeps then add up the rewards along each path, so values that they leave unchanged are exact.
        q, new_v, _ = problem.back_up(v)
        is_settled = ((v == new_v) & (v == q[np.arange(len(v)), policy])).all()
        if is_settled and problem.routes.may_always_finish(policy):
            return Solution(problem, v, q, policy, "auto", budget.spent, 0.0, 0.0, converged=True)
    value, policy = fastest.finish(problem, v, policy, budget)
    if budget.exceeded:
        return concluded(problem, value.v, problem.back_up(value.v), 0.0, "auto", budget.spent)
    v, q = value.v, action_values(problem, value)
    best = q.max(axis=1)
    if not problem.routes.may_always_finish(policy):
        policy = problem.routes.finishing(policy, near_best(problem, q, best) & np.isfinite(v)[:, None])
    backed_up = average(q, problem.probabilities(policy)) if problem.epsilon else best
    residual = distance(v, np.where(np.isinf(v), v, backed_up))
    return Solution(problem, v, q, policy, "auto", budget.spent, residual, *_verdict(problem, v, residual))


def _verdict(problem: Problem, v: Floats, residual: float) -> tuple[float, bool]:
    """The error bound of policy iteration's answer, and whether it converged. Only rounding can spoil it."""
    size = magnitude(v)
    # Among values this large, a whole step's reward is a tie, so a far better policy can go unnoticed.
    is_blurred = problem.n_actions > 1 and NOISE * size > problem.largest_reward
    is_exact = not is_blurred and residual <= 1e-7 * (problem.largest_reward + size)
    return 0.0 if is_exact else math.inf, is_exact


def best_gains(problem: Problem) -> tuple[GainAndBias, Integers, int]:
    """Each state's best gain, the best bias that goes with it, a policy with both, and the sweeps taken."""
    problem.require_continuing()
    budget = Budget(DEFAULT_MAX_SWEEPS)
    value, policy = fastest.finish(problem, *fastest.approach_undiscounted(problem, budget), budget)
    return value, policy, budget.spent


def solve_average(problem: Problem) -> Solution:
    """The most reward per step, by policy iteration on gain and bias. Sutton & Barto, section 10.3."""
    (gains, bias), policy, count = best_gains(problem)
    model = problem.model
    gain = float(from_start(model, gains[model.start_states]))
    excess = np.where(np.abs(gains - gain) <= 1e-10 * problem.largest_reward, 0.0, gains - gain)
    if excess[model.reachable].any():
        states = np.flatnonzero(model.reachable)
        low, high = states[gains[states].argmin()], states[gains[states].argmax()]
        raise ValueError(
            f"the best reward per step depends on the start: it is {gains[low]:g} from state {low} and "
            f"{gains[high]:g} from state {high}. Solve with a gamma below 1, or see Truth(env).optimal_gain"
        )
    value = GainAndBias(np.where(model.terminal, 0.0, excess), bias)
    q = action_values(problem, value) - gain * ~model.terminal[:, None]
    residual = distance(value.v[model.reachable], average(q, problem.probabilities(policy))[model.reachable])
    return Solution(
        problem, value.v, q, policy, "auto", count, residual, *_verdict(problem, bias, residual), gain=gain
    )
