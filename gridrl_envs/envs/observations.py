"""The forms that an observation of a state can take."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from gridrl_envs.envs.planes import planes_of
from gridrl_envs.worlds import World

OBSERVATIONS = ("index", "xy", "onehot", "image", "planes", "local")
SHOW_THE_MAP = ("image", "planes", "local")


class Observer(NamedTuple):
    """A space, and a function from an array of states to a new batch of observations in it."""

    space: spaces.Space
    observe: Callable[[NDArray[np.int64]], np.ndarray]
    quick: Callable[[int], np.ndarray] | None = None  # for one state, if there is a quicker way

    @property
    def one(self) -> Callable[[int], np.ndarray]:
        """The function from one state to a new observation."""
        return self.quick or (lambda state: self.observe(np.array([state]))[0].copy())


def observer(observation: str, n_states: int, world: World | None, view: int | None = None) -> Observer:
    """The Observer for one of OBSERVATIONS."""
    if observation == "index":
        return Observer(spaces.Discrete(n_states), np.array)
    if observation == "onehot":
        return Observer(spaces.Box(0, 1, (n_states,), np.float32), partial(_onehot, n_states))
    if world is None:
        raise ValueError(f"observation {observation!r} needs a grid. Choose from: index, onehot")
    if observation == "xy":
        sides = (world.width, world.height, world.n_layers)[: 3 if world.n_layers > 1 else 2]
        return Observer(spaces.MultiDiscrete(list(sides)), partial(_xy, sides))
    if observation != "image":
        planes = planes_of(world, view)
        return Observer(spaces.Box(0, 1, planes.shape, np.uint8), planes.many, planes.one)
    from gridrl_envs import render

    image = render.ObservationImage(world)
    return Observer(spaces.Box(0, 255, image.shape, np.uint8), image)


def _onehot(n_states: int, states: NDArray[np.int64]) -> NDArray[np.float32]:
    batch = np.zeros((len(states), n_states), np.float32)
    batch[np.arange(len(states)), states] = 1
    return batch


def _xy(sides: tuple[int, ...], states: NDArray[np.int64]) -> NDArray[np.int64]:
    batch = np.empty((len(states), len(sides)), np.int64)
    np.divmod(states, sides[0], batch[:, 1], batch[:, 0])
    if len(sides) == 3:
        np.divmod(batch[:, 1], sides[1], batch[:, 2], batch[:, 1])
    return batch
