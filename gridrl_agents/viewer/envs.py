"""What the viewer needs of an env: a copy of its own, its state, and the picture that it draws of itself."""

import copy
from typing import cast

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.task import Task, checked_env
from gridrl_envs import ModelEnv, world_of


def draws_itself(env: gym.Env) -> bool:
    """Whether this is no grid world, but renders pictures, as Taxi does."""
    return "rgb_array" in env.metadata.get("render_modes", ()) and world_of(env) is None


def private_copy(env: gym.Env) -> gym.Env:
    """A copy that opens no window, so that agents disturb neither each other nor the caller."""
    try:
        env = copy.deepcopy(env)
    except TypeError:  # once it has rendered, it may hold what cannot be copied
        env = Task.of(env).make_env()
    env.unwrapped.render_mode = "rgb_array" if draws_itself(env) else None
    return env


def picture_of(env: gym.Env) -> NDArray[np.uint8]:
    picture: np.ndarray = np.asarray(env.render())
    if picture.ndim != 3 or picture.shape[2] not in (3, 4) or not picture.size:
        raise ValueError(
            f"the env's render() must give a (height, width, 3) array, not shape {picture.shape}"
        )
    return picture[..., :3].astype(np.uint8)


def state_of(task: Task, observation: object) -> int:
    """The state that the env has just shown. Only one of our own envs can tell what an image stands for."""
    if task.observation in (None, "index", "xy"):
        return task.observations.number(observation)
    return cast(ModelEnv, checked_env(task.env).unwrapped).s
