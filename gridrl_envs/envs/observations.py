"""The forms that an observation of a state can take."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from gridrl_envs.worlds import World

OBSERVATIONS = ("index", "xy", "onehot", "image")


class Observer(NamedTuple):
    """A space, and a function from an array of states to a new batch of observations in it."""

    space: spaces.Space
    observe: Callable[[NDArray[np.int64]], NDArray[Any]]


def observer(observation: str, n_states: int, world: World | None) -> Observer:
    """The Observer for one of OBSERVATIONS."""
    if observation == "index":
        return Observer(spaces.Discrete(n_states), np.array)
    if observation == "onehot":
        return Observer(spaces.Box(0, 1, (n_states,), np.float32), partial(_onehot, n_states))
    if world is None:
        raise ValueError(f"observation {observation!r} needs a grid. Choose from: index, onehot")
    if observation == "xy":
        return Observer(spaces.MultiDiscrete([world.width, world.height]), partial(_xy, world.width))
    from gridrl_envs import render

    image = render.ObservationImage(world)
    return Observer(spaces.Box(0, 255, image.shape, np.uint8), image)


def _onehot(n_states: int, states: NDArray[np.int64]) -> NDArray[np.float32]:
    batch = np.zeros((len(states), n_states), np.float32)
    batch[np.arange(len(states)), states] = 1
    return batch


def _xy(width: int, states: NDArray[np.int64]) -> NDArray[np.int64]:
    batch = np.empty((len(states), 2), np.int64)
    np.divmod(states, width, batch[:, 1], batch[:, 0])
    return batch
