"""Policy iteration, for as long as each exact evaluation takes no longer than a few sweeps.

That is so where a policy has few states on cycles, or only short moves: an engine that is replaced when it is
worn, a forest that is cut, a shop that orders when its stock is low.
"""

import numpy as np

from gridrl_agents.core.policies import best_values
from gridrl_agents.planning._numerics.budget import Budget
from gridrl_agents.planning._numerics.costs import MULTIPLICATIONS
from gridrl_agents.planning._numerics.kernels import Backup, Floats
from gridrl_agents.planning._numerics.passes import is_done
from gridrl_agents.planning._numerics.rows import Rows
from gridrl_agents.planning.problem import Problem

MOST_ROUNDS = 20
CREEPING = 2  # changes in a round; so few, twice running, may be an improvement that spreads state by state


def quick_rounds(
    problem: Problem, start: tuple[Floats, Backup] | None, tol: float, budget: Budget, most_work: float
) -> tuple[Floats, Backup]:
    """Values and their backup, once they are done or an evaluation needs more than `most_work`.

    It goes on from any values and their backup, or else begins with each state's best reward.
    """
    v, backup = start or (rewards := best_values(problem.reward), problem.back_up(rewards))
    tried, last_changes = np.array(-1), 0
    for _ in range(MOST_ROUNDS):
        changes = int(np.count_nonzero(backup[2] != tried))
        if not changes or is_done(problem, v, backup, tol) or not budget.spend():
            break
        chain = problem.chain(tried := backup[2])
        if (exact := chain.quick_values(MULTIPLICATIONS * most_work)) is None:
            break
        v = exact.take(chain.node[0])
        if changes <= last_changes <= CREEPING:
            _sweep_both_ways(problem, v, budget)
        backup, last_changes = problem.back_up(v), changes
    return v, backup


def _sweep_both_ways(problem: Problem, v: Floats, budget: Budget) -> None:
    """Carry an improvement along a whole line of states, whichever way they are numbered."""
    pairs = np.arange(problem.reward.size, dtype=np.uint32)
    for ordered in (pairs[::-1], pairs):
        if budget.spend():
            Rows.in_place(problem, ordered).sweep(v)
