"""The Model, and the forms that a finite problem may be written in. Nothing here knows of maps or envs."""

from gridrl_envs.models.arrays import MAX_REWARD, HandedOver, check_outcome_count, sealed
from gridrl_envs.models.labels import Labels, Lattice
from gridrl_envs.models.model import MAX_STEP, Model
from gridrl_envs.models.tables import Table

__all__ = [
    "MAX_REWARD",
    "MAX_STEP",
    "HandedOver",
    "Labels",
    "Lattice",
    "Model",
    "Table",
    "check_outcome_count",
    "sealed",
]
