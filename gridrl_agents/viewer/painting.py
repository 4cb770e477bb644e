"""Editing the map with the mouse."""

from typing import Any

import gymnasium as gym
import numpy as np

from gridrl_envs import World, time_limit_of

KINDS = ("wall", "cliff", "forbidden", "goal", "start", "custom")


class Brush:
    """The tile that a click paints."""

    def __init__(self, world: World) -> None:
        self._tiles = [tile for kind in KINDS for tile in world.tiles if tile.kind == kind]
        self.eraser = next(tile.symbol for tile in world.tiles if tile.kind == "free")

    def next(self) -> None:
        self._tiles.append(self._tiles.pop(0))

    @property
    def symbol(self) -> str:
        return self._tiles[0].symbol

    @property
    def name(self) -> str:
        return self.symbol if self._tiles[0].kind == "custom" else self._tiles[0].kind


def cells_between(first: tuple[int, int], last: tuple[int, int]) -> list[list[int]]:
    """The (x, y) along a straight stroke, since a quick mouse skips cells."""
    count = max(abs(last[0] - first[0]), abs(last[1] - first[1])) + 1
    return list(np.linspace(first, last, count).round().astype(int).tolist())


def env_with(world: World, like: Any) -> Any:
    """An env of the painted world, with the time limit and observations of the one that it replaces."""
    limit = time_limit_of(like) or -1
    return gym.make(
        "GridWorld-v0", world=world, max_episode_steps=limit, observation=like.unwrapped.observation
    )
