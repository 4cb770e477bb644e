"""Editing the map with the mouse."""

from typing import cast

import gymnasium as gym
import numpy as np

from gridrl_envs import GridEnv, World, make, time_limit_of
from gridrl_envs.worlds.generators import KEY_AND_DOOR

KINDS = ("wall", "cliff", "forbidden", "goal", "start", "custom")
# The brush has these too, unless the world uses their symbols.
ITEMS = KEY_AND_DOOR | {"$": {"item": True, "reward": 10, "colour": "#dba3c4"}}
NAMES = {"K": "key", "D": "door", "$": "coin"}


class Brush:
    """The tile that a click paints."""

    def __init__(self, world: World) -> None:
        self._tiles = [
            (tile.symbol, tile.symbol if kind == "custom" else kind)
            for kind in KINDS
            for tile in world.tiles
            if tile.kind == kind
        ]
        self._tiles += [(symbol, NAMES[symbol]) for symbol in _more_tiles(world)]
        self.eraser = next(tile.symbol for tile in world.tiles if tile.kind == "free")

    def next(self) -> None:
        self._tiles.append(self._tiles.pop(0))

    @property
    def symbol(self) -> str:
        return self._tiles[0][0]

    @property
    def name(self) -> str:
        return self._tiles[0][1]


def _more_tiles(world: World) -> dict:
    used = {tile.symbol.upper() for tile in world.tiles}
    return {symbol: ITEMS[symbol] for group in ("KD", "$") if used.isdisjoint(group) for symbol in group}


def painted(world: World, x: int, y: int, symbol: str) -> World:
    """The world with another tile in a cell. It may be one that only the brush has."""
    more = _more_tiles(world)
    if symbol in more and not world.levels:
        world = world.replace(tiles=more)
    return world.with_cell(x, y, symbol)


def cells_between(first: tuple[int, int], last: tuple[int, int]) -> list[list[int]]:
    """The (x, y) along a straight stroke, since a quick mouse skips cells."""
    count = max(abs(last[0] - first[0]), abs(last[1] - first[1])) + 1
    return list(np.linspace(first, last, count).round().astype(int).tolist())


def env_with(world: World, like: gym.Env) -> gym.Env:
    """An env of the painted world, with the time limit and observations of the one that it replaces."""
    grid = cast(GridEnv, like.unwrapped)
    return make(
        world, max_episode_steps=time_limit_of(like) or -1, observation=grid.observation, view=grid.view
    )
