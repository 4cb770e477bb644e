"""The one palette, built on Okabe and Ito's colours for colour-blind viewers.

Colours that must be told apart also differ in lightness, and dark text can be read on every heat colour.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from gridrl_envs.worlds import Tile, World

PAPER = "#ffffff"
PANEL = "#f1f3f6"
RULE = "#c5ccd6"
MUTED = "#586273"
INK = "#141b26"

AGENT = "#7a1fa2"
PATH = "#ffe14d"
PATH_EDGE = "#ecc424"
MARK = "#d4145a"
WIND = "#8fa3b8"
UNREACHED = "#e3e5e8"

TILES = {
    "free": "#fafaf7",
    "start": "#d5e9f7",
    "goal": "#2fc49a",
    "wall": "#39424f",
    "cliff": "#b8430a",
    "forbidden": "#f7ab3b",
}
SLIPPERY = "#7fdbe8"
ENDINGS = {"good": "#a5e3b8", "neutral": "#aab4c0", "bad": "#e58f6a"}
CUSTOM = ("#dba3c4", "#f0e442", "#b9b0e8", "#c9b18c", "#9fb8a0")  # for tiles that name no colour

SERIES = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#141b26", "#8c6d31"]

RAMPS = {
    "value": ("#f9fcff", "#cfe4f6", "#8fc1ea", "#3f92db"),
    "amount": ("#fdfbff", "#e2d8f2", "#bfa9e2", "#9a77d1"),
    "error": ("#b98a3e", "#e5cfa3", "#fbfbfb", "#a8cdee", "#3f92db"),
}


@cache
def rgb(colour: str) -> tuple[int, int, int]:
    """Red, green and blue of "#rrggbb"."""
    red, green, blue = bytes.fromhex(colour[1:])
    return red, green, blue


def ink_on(colour: str) -> str:
    """The colour for text on this background."""
    red, green, blue = rgb(colour)
    return INK if 0.299 * red + 0.587 * green + 0.114 * blue > 120 else PAPER


@cache
def ramp(name: str) -> NDArray[np.uint8]:
    """256 colours from low to high, as (256, 3)."""
    stops = np.array([rgb(colour) for colour in RAMPS[name]])
    at = np.linspace(0, len(stops) - 1, 256)
    channels = [np.interp(at, np.arange(len(stops)), channel) for channel in stops.T]
    return np.stack(channels, axis=1).round().astype(np.uint8)


def mixed(colour: str, other: str, share: float) -> str:
    """A colour with a share of another in it."""
    return "#" + bytes(round(a + share * (b - a)) for a, b in zip(rgb(colour), rgb(other), strict=True)).hex()


def tile_colours(world: World, locked: NDArray[np.bool_] | None = None) -> list[str]:
    """The colour of each of a world's tiles. A door that is not `locked` is paler."""
    custom = [tile.symbol for tile in world.tiles if tile.kind not in TILES]

    def colour_of(tile: Tile) -> str:
        if tile.colour:
            return tile.colour
        if tile.kind in TILES:
            return TILES[tile.kind]
        if tile.ends or tile.exit:
            better = tile.reward - world.rewards["step"]
            return ENDINGS["good" if better > 0 else "bad" if better < 0 else "neutral"]
        if tile.needs and not tile.item:  # a door is like its key, but darker
            return mixed(colour_of(next(key for key in world.tiles if key.symbol == tile.needs)), INK, 0.5)
        return SLIPPERY if tile.slip else CUSTOM[custom.index(tile.symbol) % len(CUSTOM)]

    def shown(number: int, tile: Tile) -> str:
        is_open = tile.needs and locked is not None and not locked[number]
        return mixed(colour_of(tile), PAPER, 0.6) if is_open else colour_of(tile)

    return [shown(number, tile) for number, tile in enumerate(world.tiles)]


def cell_colours(world: World, cells: NDArray[np.uint8], locked: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Some layers of a world, as in its Stack, as images with one pixel for each cell."""
    unlocked, shut = ([rgb(c) for c in tile_colours(world, own)] for own in (np.zeros_like(locked[0]), None))
    colours = np.where(locked[:, :, None], shut, unlocked).astype(np.uint8)
    return np.array([own.take(layer, axis=0) for own, layer in zip(colours, cells, strict=True)])
