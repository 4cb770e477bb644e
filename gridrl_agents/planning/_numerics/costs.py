"""What an exact evaluation costs, as the number of outcomes that could be swept in the same time.

The numbers were fitted to timings. They only choose a method, so an error in them costs only time.
"""

import numpy as np

from gridrl_agents.planning._numerics.kernels import Integers
from gridrl_agents.planning.problem import Problem

EACH_SWEEP = 16_000  # the work that Python adds to a sweep
MULTIPLICATIONS = 2  # that Gaussian elimination does in the time of one outcome
QUICK = 30  # sweeps of all the actions; an evaluation that costs less need not be spared by sweeping
QUICKEST = 20  # sweeps of one policy; an evaluation that costs less is better than mixing


def sweep_work(problem: Problem, actions: float) -> float:
    """The work of sweeping so many actions of each state."""
    return len(problem.dynamics.onward) * actions / problem.n_actions + EACH_SWEEP


def least_work(problem: Problem) -> float:
    """The work of finding a policy's chain, which is all there is if the chain has no cycles."""
    return 8 * len(problem.dynamics.onward) / problem.n_actions + 100 * problem.n_states + 250_000


def evaluation_work(problem: Problem, policy: Integers | None = None) -> float:
    """The work for this policy, or for one under which every state is on a cycle."""
    on_cycles = problem.n_states
    if policy is not None:
        on_cycles -= int(np.count_nonzero(problem.chain(policy).sizes == 1))
    return least_work(problem) + _cycle_work(on_cycles, problem.dynamics.sample(problem.n_states)[1])


def is_quick_to_evaluate(problem: Problem) -> bool:
    return evaluation_work(problem) < QUICK * sweep_work(problem, problem.n_actions)


def may_cost_less(problem: Problem, work: float) -> bool:
    """Whether solving a policy's cycles may take less than this work, so that it is worth a try."""
    states, (targets, jumps) = problem.n_states, problem.dynamics.sample(problem.n_states)
    if problem.dynamics.row_length > states / 4:
        return states**3 / 2 < MULTIPLICATIONS * work
    # Moves that come together, in afterstates or in one state, tend to leave few states on cycles.
    ordered = np.sort(targets, axis=None)
    has_a_hub = bool((ordered[10:] == ordered[:-10]).any())
    return has_a_hub or problem.has_afterstates or _cycle_work(states, jumps) < work


def _cycle_work(states: int, jumps: Integers) -> float:
    """The work of solving for so many states on cycles, in a model that makes such jumps."""
    ordered = np.sort(np.abs(jumps), axis=None)
    below, above = max(-int(jumps.min()), 0), max(int(jumps.max()), 0)
    banded = below * above / 5 + 2 * (below + above)
    sparse = min(2000 + 8 * float(ordered[jumps.size // 2]) ** 2, 10_000)
    return states * min(banded, sparse, states**2 / 15)
