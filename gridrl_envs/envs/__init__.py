"""Gymnasium envs that sample a Model. The vector env is in `vector`, which loads numba when imported."""

from gridrl_envs.envs.grid_env import GridEnv
from gridrl_envs.envs.model_env import EnvState, ModelEnv
from gridrl_envs.envs.seeding import env_stream
from gridrl_envs.envs.tabulated_env import TabulatedEnv

__all__ = ["EnvState", "GridEnv", "ModelEnv", "TabulatedEnv", "env_stream"]
