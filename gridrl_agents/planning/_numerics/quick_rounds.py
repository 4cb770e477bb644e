"""Policy iteration, for as long as each exact evaluation takes no longer than a few sweeps.

That is so where a policy has few states on cycles, or only short moves: an engine that is replaced when it is
worn, a forest that is cut, a shop that orders when its stock is low.
"""

import numpy as np

from gridrl_agents.core.policies import best_values
from gridrl_agents.planning._numerics.budget import Budget
from gridrl_agents.planning._numerics.costs import MULTIPLICATIONS
from gridrl_agents.planning._numerics.kernels import BackedUp, Floats
from gridrl_agents.planning._numerics.orders import from_best_reward
from gridrl_agents.planning._numerics.passes import settle
from gridrl_agents.planning._numerics.rows import Rows
from gridrl_agents.planning.problem import Problem, distance

MOST_ROUNDS, MOST_STALLS = 20, 2


def quick_rounds(
    problem: Problem, start: BackedUp | None, tol: float, budget: Budget, most_work: float
) -> BackedUp:
    """Values and their backup, which are within `tol` unless an evaluation needs more than `most_work`.

    It goes on from any values and their backup, or else begins with each state's best reward. It also stops
    after MOST_ROUNDS, when a policy comes again, and when the budget is spent.
    """
    v, backup = start or (rewards := best_values(problem.reward), problem.back_up(rewards))
    tried, residuals, stalls = np.array(-1), [], 0
    for _ in range(MOST_ROUNDS):
        residuals.append(distance(v, backup[1]))
        if problem.settled(v, residuals[-1], tol) or np.array_equal(backup[2], tried) or not budget.spend():
            break
        chain = problem.chain(tried := backup[2])
        if (exact := chain.quick_values(MULTIPLICATIONS * most_work)) is None:
            break
        v = exact.take(chain.node[0])
        if len(residuals) > 2 and residuals[-1] > 0.7 * residuals[-3]:  # a change may be spreading slowly
            if (stalls := stalls + 1) > MOST_STALLS:  # and not in the order of the states' numbers
                return settle(problem, v, from_best_reward(problem), tol, budget)
            _sweep_both_ways(problem, v, budget)
        backup = problem.back_up(v)
    return v, backup


def _sweep_both_ways(problem: Problem, v: Floats, budget: Budget) -> None:
    """Carry an improvement along a whole line of states, whichever way they are numbered."""
    pairs = np.arange(problem.reward.size, dtype=np.uint32)
    for ordered in (pairs[::-1], pairs):
        if budget.spend():
            Rows.in_place(problem, ordered).sweep(v)
