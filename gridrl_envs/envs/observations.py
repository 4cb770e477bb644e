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
_MOST_LISTED = 2_500  # states; a list of rows is quicker to read than an array, but takes time to make
_FLOAT32 = np.dtype(np.float32)  # quicker to pass than the type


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
        space = spaces.Box(0, 1, (n_states,), np.float32)
        return Observer(space, partial(_onehot, n_states), partial(_one_onehot, n_states))
    if world is None:
        raise ValueError(f"observation {observation!r} needs a grid. Choose from: index, onehot")
    if observation == "xy":
        sides = (world.width, world.height, world.n_layers)[: 3 if world.n_layers > 1 else 2]
        table = np.stack(np.unravel_index(np.arange(n_states), sides, order="F"), axis=1).astype(np.int64)
        rows = list(table) if n_states <= _MOST_LISTED else table
        return Observer(spaces.MultiDiscrete(list(sides)), partial(_rows, table), partial(_row, rows))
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


def _one_onehot(n_states: int, state: int) -> NDArray[np.float32]:
    seen = np.zeros(n_states, _FLOAT32)
    seen[state] = 1.0
    return seen


def _rows(table: np.ndarray, states: NDArray[np.int64]) -> np.ndarray:
    return table.take(states, axis=0)


def _row(table: np.ndarray | list[np.ndarray], state: int) -> np.ndarray:
    return table[state].copy()
