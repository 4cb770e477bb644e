"""What an exact evaluation costs, as the number of outcomes that could be swept in the same time.

The numbers were fitted to timings. They only choose a method, so an error in them costs only time.
"""

import numpy as np

from gridrl_agents.planning._numerics.kernels import Integers
from gridrl_agents.planning.problem import Problem

EACH_SWEEP = 16_000  # the work that Python adds to a sweep
QUICK = 30  # an evaluation is quick if it costs less than this many sweeps of all the actions


def least_work(problem: Problem) -> float:
    """The work of finding a policy's chain, which is all there is if the chain has no cycles."""
    return 8 * len(problem.dynamics.onward) / problem.n_actions + 100 * problem.n_states + 250_000


def evaluation_work(problem: Problem, policy: Integers | None = None) -> float:
    """The work for this policy, or for one under which every state is on a cycle."""
    on_cycles = problem.n_states
    if policy is not None:
        on_cycles -= int(np.count_nonzero(np.diff(problem.chain(policy).graph.bounds) == 1))
    jumps = problem.dynamics.jumps(problem.n_states)
    below, above = max(-int(jumps.min()), 0), max(int(jumps.max()), 0)
    banded = below * above / 5 + 2 * (below + above)
    sparse = min(2000 + 8 * float(np.sort(np.abs(jumps), axis=None)[jumps.size // 2]) ** 2, 10_000)
    return least_work(problem) + on_cycles * min(banded, sparse, on_cycles**2 / 15)


def is_quick_to_evaluate(problem: Problem, policy: Integers | None = None) -> bool:
    return evaluation_work(problem, policy) < QUICK * (len(problem.dynamics.onward) + EACH_SWEEP)
