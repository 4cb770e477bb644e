"""The image observation: flat colours for a convolutional network, made without pygame."""

import math

import numpy as np
from numpy.typing import NDArray

from gridrl_envs.render import palette
from gridrl_envs.worlds import World

LEAST_SIDE = 36  # the usual Atari network needs this many pixels each way


class ObservationImage:
    """Call it with n states for (n, height, width, 3) images, in which the agent fills its cell."""

    def __init__(self, world: World) -> None:
        self._sides = world.n_layers, world.height, world.width
        self._tall, self._wide = (math.ceil(LEAST_SIDE / side) for side in (world.height, world.width))
        colours = np.concatenate(
            [palette.cell_colours(own, own.stack.cells, own.stack.locked) for own in world.maps]
        )
        self._ground = colours.repeat(self._tall, axis=1).repeat(self._wide, axis=2)
        self.shape: tuple[int, ...] = self._ground.shape[1:]

    def __call__(self, states: NDArray[np.int64]) -> NDArray[np.uint8]:
        layers, rows, columns = np.unravel_index(states, self._sides)
        images = self._ground[layers]
        cells = images.reshape(len(rows), self._sides[1], self._tall, self._sides[2], self._wide, 3)
        cells[np.arange(len(rows)), rows, :, columns] = palette.rgb(palette.AGENT)
        return images
