"""Exact answers from a Model: optimal values, the value of a policy, and scores for learners.

Read `textbook` (the books' methods) first, then `problem` (the Bellman backup) and `api`.
"""

from gridrl_agents.core.policies import epsilon_greedy
from gridrl_agents.planning.api import METHODS, SWEEP_METHODS, policy_value, solve, sweeps
from gridrl_agents.planning.linear import LinearFit
from gridrl_agents.planning.solution import Solution
from gridrl_agents.planning.textbook import Sweep
from gridrl_agents.planning.truth import Truth

__all__ = [
    "METHODS",
    "SWEEP_METHODS",
    "LinearFit",
    "Solution",
    "Sweep",
    "Truth",
    "epsilon_greedy",
    "policy_value",
    "solve",
    "sweeps",
]
