"""What an algorithm is made of: declarations, and the base classes that a rule of your own extends."""

from gridrl_agents.rules.agent import Agent, OffPolicyAgent, PolicyAgent
from gridrl_agents.rules.base import Algorithm
from gridrl_agents.rules.buffer import buffer
from gridrl_agents.rules.declare import ACTIONS, ROWS, STATES, setting, table, variable
from gridrl_agents.rules.predictor import OffPolicyPredictor, Predictor

__all__ = [
    "ACTIONS", "ROWS", "STATES", "Agent", "Algorithm", "OffPolicyAgent", "OffPolicyPredictor",
    "PolicyAgent", "Predictor", "buffer", "setting", "table", "variable",
]  # fmt: skip
