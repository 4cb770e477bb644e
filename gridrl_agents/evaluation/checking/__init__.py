"""Checking a rule against another, update by update."""

from gridrl_agents.evaluation.checking.verdict import CheckReport, check

__all__ = ["CheckReport", "check"]
