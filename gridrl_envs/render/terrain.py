"""The map's own shapes: lines between cells, what the tiles are worth, wind and jumps."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gridrl_envs.render import palette
from gridrl_envs.render.grid import Grid
from gridrl_envs.render.lettering import SMALLEST, signed, width_of
from gridrl_envs.render.shapes import Box, Label, Shape, Stamps, arrow, disc, frame
from gridrl_envs.worlds import Layer, Tile, World

DETAILED = 12  # the smallest cell, in pixels, that has more than a colour
MOST_JUMPS = 12  # more arcs than this would hide the map; the legend still names them


def is_plain(tile: Tile) -> bool:
    """Whether the tile is ordinary ground, which a heat map may cover."""
    return tile.kind in ("free", "start")


def grid_lines(grid: Grid, colour: str) -> Iterator[Shape]:
    if grid.cell >= DETAILED:
        for column in range(1, grid.columns):
            yield Box(grid.x + column * grid.cell, grid.y, 1, grid.height, colour)
        for row in range(1, grid.rows):
            yield Box(grid.x, grid.y + row * grid.cell, grid.width, 1, colour)
    for x in (grid.x - 2, grid.x + grid.width):
        yield Box(x, grid.y - 2, 2, grid.height + 4, palette.TILES["wall"])
    for y in (grid.y - 2, grid.y + grid.height):
        yield Box(grid.x, y, grid.width, 2, palette.TILES["wall"])


def borders(layer: Layer, grid: Grid, covered: NDArray[np.bool_]) -> Iterator[Shape]:
    """A special tile under a heat map keeps its own colour as a border."""
    outline = frame(grid.cell, max(2, round(0.065 * grid.cell)))
    for index, colour in enumerate(palette.tile_colours(layer.world, layer.locked)):
        if not is_plain(layer.world.tiles[index]):
            states = np.flatnonzero((layer.cells.ravel() == index) & covered)
            yield Stamps(outline, grid.places(states), colour)


def captions(
    layer: Layer, grid: Grid, busy: NDArray[np.bool_], corners: bool, rewards: bool
) -> Iterator[Shape]:
    """Each tile's symbol, and perhaps its reward. A busy cell has room only for the symbol, in a corner."""
    world, colours = layer.world, palette.tile_colours(layer.world, layer.locked)
    for index, (tile, colour) in enumerate(zip(world.tiles, colours, strict=True)):
        if tile.kind in ("free", "wall"):
            continue
        here = layer.cells.ravel() == index
        named = tile.kind not in ("cliff", "forbidden")
        ink = palette.ink_on(colour)
        worth = signed(tile.reward) if rewards and has_own_reward(world, tile) else ""
        size = int(grid.cell * min(0.27, 0.84 / width_of(worth or "0")))
        both = named and bool(worth) and size >= SMALLEST
        idle = np.flatnonzero(here & ~busy)
        if worth and size >= SMALLEST:
            for x, y in grid.places(idle, down=0.74 if both else 0.5):
                yield Label(x, y, worth, size, ink)
        if named and (size := int(grid.cell * (0.4 if grid.cell >= 32 else 0.65))) >= SMALLEST:
            for x, y in grid.places(idle, down=0.35 if both else 0.5):
                yield Label(x, y, tile.symbol, size, ink, bold=True)
        if named and corners and (size := int(0.2 * grid.cell)) >= SMALLEST:
            for x, y in grid.places(np.flatnonzero(here & busy), 0.19, 0.2):
                yield Label(x, y, tile.symbol, size, palette.INK, bold=True)


def has_own_reward(world: World, tile: Tile) -> bool:
    """Whether the tile pays anything that an ordinary step does not."""
    if np.isnan(tile.reward):  # on a Sketch, where it is not known or varies
        return False
    if tile.ends or tile.exit or tile.kind in ("goal", "cliff", "forbidden"):
        return True
    return tile.kind == "custom" and tile.reward != world.rewards["step"]


def gusts(world: World, grid: Grid) -> Iterator[Shape]:
    """A faint arrow in each empty cell of a windy column."""
    empty = np.array([tile.kind == "free" for tile in world.tiles])[world.cells].ravel()
    wind = np.tile(world.wind, world.height)
    for strength in set(world.wind) - {0}:
        length = grid.cell * min(0.2 + 0.17 * abs(strength), 0.8)
        outline = arrow((0, -strength), length, 0.05 * grid.cell, -length / 2)
        yield Stamps(outline, grid.places(np.flatnonzero(empty & (wind == strength))), palette.WIND)


def wind_strip(world: World, grid: Grid, size: int) -> Iterator[Shape]:
    """The strength of the wind under each column, as the book prints it."""
    texts = {strength: "↓↑"[strength > 0] + str(abs(strength)) for strength in set(world.wind) - {0}}
    fitted = min(size, int(0.9 * grid.cell / max(map(width_of, texts.values()))))
    top = grid.y + grid.height + 4
    for column, strength in enumerate(world.wind):
        x = grid.x + column * grid.cell
        if strength and fitted >= SMALLEST:
            yield Label(x + grid.cell / 2, top + 0.65 * size, texts[strength], fitted, palette.MUTED)
        elif strength:
            yield Box(x, top, math.ceil(grid.cell), min(3 * abs(strength), size), palette.WIND)


def jumps(world: World, grid: Grid) -> Iterator[Shape]:
    """A dotted arc from each jumping cell to where it lands."""
    index_of = {tile.symbol: index for index, tile in enumerate(world.tiles)}
    for index, tile in enumerate(world.tiles):
        if tile.jump is None:
            continue
        sources, targets = (np.flatnonzero(world.cells == i) for i in (index, index_of[tile.jump]))
        if len(sources) * len(targets) <= MOST_JUMPS:
            for source in grid.places(sources):
                for target in grid.places(targets):
                    yield from _arc(complex(*source), complex(*target), grid)


def _arc(source: complex, target: complex, grid: Grid) -> Iterator[Shape]:
    if source == target:
        return
    along = (target - source) / abs(target - source)
    middle = complex(grid.x + grid.width / 2, grid.y + grid.height / 2)
    aside = along * 1j * (1 if ((middle - source) / along).imag >= 0 else -1)  # bow towards the middle
    first = source + grid.cell * (0.1 * along + 0.36 * aside)
    last = target + grid.cell * (-0.12 * along + 0.4 * aside)
    t = np.linspace(0, 1, max(4, int(abs(last - first) / (0.11 * grid.cell))))
    points = first + (last - first) * t + aside * 0.45 * grid.cell * t * (1 - t)
    heading = points[-1] - points[-2]
    dots = [(point.real, point.imag) for point in points]
    yield Stamps(disc(max(1.0, 0.025 * grid.cell)), dots[:-1], palette.MUTED)
    head = arrow((heading.real, heading.imag), 0.22 * grid.cell, 0.045 * grid.cell, -0.14 * grid.cell)
    yield Stamps(head, dots[-1:], palette.MUTED)
