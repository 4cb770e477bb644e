"""Worlds: a map and its rules, the files that hold them, and the Model that they become."""

from gridrl_envs.worlds.generators import key_door, maze, obstacles
from gridrl_envs.worlds.layers import Layer
from gridrl_envs.worlds.levels import Levels, from_settings
from gridrl_envs.worlds.maps import MAX_CELLS
from gridrl_envs.worlds.rules import MOVES
from gridrl_envs.worlds.sketch import Sketch
from gridrl_envs.worlds.tiles import Tile
from gridrl_envs.worlds.world import World

__all__ = [
    "MAX_CELLS",
    "MOVES",
    "Layer",
    "Levels",
    "Sketch",
    "Tile",
    "World",
    "from_settings",
    "key_door",
    "maze",
    "obstacles",
]
