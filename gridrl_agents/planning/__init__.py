"""Exact answers from a Model: optimal values, the value of a policy, and scores for learners.

Reading order: `textbook` (the book's methods), `problem` (the Bellman backup), `api`. Then `chain` (direct
evaluation), `improvement` (what gamma = 1 needs) and `fastest` (the default method).
"""

from gridrl_agents.core.policies import epsilon_greedy
from gridrl_agents.planning.api import METHODS, policy_value, solve, sweeps
from gridrl_agents.planning.solution import Solution
from gridrl_agents.planning.textbook import Sweep
from gridrl_agents.planning.truth import Truth

__all__ = ["METHODS", "Solution", "Sweep", "Truth", "epsilon_greedy", "policy_value", "solve", "sweeps"]
