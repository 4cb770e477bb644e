"""Recorded experience: collect transitions, keep them as CSV, and learn from them."""

from gridrl_agents.evaluation.experience.collecting import collect
from gridrl_agents.evaluation.experience.fitting import fit
from gridrl_agents.evaluation.experience.transitions import Experience

__all__ = ["Experience", "collect", "fit"]
