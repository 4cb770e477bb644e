"""The image observation: flat colours for a convolutional network, made without pygame."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_envs.render import palette
from gridrl_envs.worlds import World

LEAST_SIDE = 36  # the usual Atari network needs this many pixels each way


class ObservationImage:
    """Call it with n states for (n, height, width, 3) images, in which the agent fills its cell."""

    def __init__(self, world: World) -> None:
        self._columns = world.width
        self._tall, self._wide = (math.ceil(LEAST_SIDE / side) for side in (world.height, world.width))
        self._ground = palette.cell_colours(world).repeat(self._tall, axis=0).repeat(self._wide, axis=1)
        self.shape: tuple[int, ...] = self._ground.shape

    def __call__(self, states: ArrayLike) -> NDArray[np.uint8]:
        rows, columns = np.divmod(np.asarray(states), self._columns)
        images = np.repeat(self._ground[None], len(rows), axis=0)
        cells = images.reshape(
            len(rows), self.shape[0] // self._tall, self._tall, self._columns, self._wide, 3
        )
        cells[np.arange(len(rows)), rows, :, columns] = palette.rgb(palette.AGENT)
        return images
