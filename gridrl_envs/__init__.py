"""Grid worlds as Gymnasium environments. Importing this registers their ids, which `SUITE` lists."""

from gridrl_envs import registry
from gridrl_envs.envs import EnvState, GridEnv, ModelEnv, env_stream
from gridrl_envs.inspection import NoModelError, changing_wrappers, model_of, time_limit_of, world_of
from gridrl_envs.models import Model
from gridrl_envs.registry import SUITE, make
from gridrl_envs.tabulation import tabulate
from gridrl_envs.worlds import MOVES, Levels, Tile, World, key_door, maze, obstacles

__all__ = [
    "MOVES",
    "SUITE",
    "EnvState",
    "GridEnv",
    "Levels",
    "Model",
    "ModelEnv",
    "NoModelError",
    "Tile",
    "World",
    "changing_wrappers",
    "env_stream",
    "key_door",
    "make",
    "maze",
    "model_of",
    "obstacles",
    "tabulate",
    "time_limit_of",
    "world_of",
]

registry.register()
