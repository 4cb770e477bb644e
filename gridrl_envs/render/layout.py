"""A world and an overlay become a list of shapes. Where cells are too small for text, only colour is left."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_envs import checks
from gridrl_envs.render import annotations as notes
from gridrl_envs.render import legend, palette, terrain
from gridrl_envs.render.grid import Grid
from gridrl_envs.render.overlay import Overlay, Scale, checked_overlay, occupied, scale_of
from gridrl_envs.render.shapes import Label, Raster, Shape, Stamps, disc
from gridrl_envs.render.terrain import DETAILED
from gridrl_envs.render.trail import route, trail
from gridrl_envs.worlds import Layer, World

MARGIN = 8
TEXT = 16  # the legend's size, unless given
LARGEST_CELL = 180
LARGEST_SIZE = (7680, 4320)
RADIUS = 0.32  # of the agent, as a share of a cell that it has to itself
WEDGED = 16  # the smallest cell that is cut into wedges


class Picture(NamedTuple):
    """Shapes in the order of painting, and where the cells lie."""

    size: tuple[int, int]
    shapes: list[Shape]
    grid: Grid
    centre: float  # how far down a cell the arrows, the path and the agent are centred
    radius: float  # of the agent
    busy: NDArray[np.bool_]  # the cells that hold numbers or arrows
    needed: int = 0  # the least height in which the picture would fit

    def agent(self, state: int, move: tuple[int, int] | None = None) -> list[Shape]:
        """The shapes of an agent in this state, to paint on top."""
        is_busy = self.busy[state % len(self.busy)]
        centre, radius = (self.centre, self.radius) if is_busy else (0.5, RADIUS * self.grid.cell)
        return notes.agent(self.grid.places([state], down=centre)[0], radius, move)


def checked_size(size: object, least: tuple[int, int]) -> tuple[int, int]:
    if not isinstance(size, Sequence) or len(size) != 2:
        raise TypeError(f"size must be (width, height) in pixels, not {size!r:.60}")
    width, height = map(checks.integer, ("the width", "the height"), size, least, LARGEST_SIZE, strict=True)
    return width, height


def natural_size(
    world: World, overlay: Overlay | None = None, cell: int = 64, layer: int = 0
) -> tuple[int, int]:
    """A size that suits the picture: cells of up to `cell` pixels on a small map, at least one on any."""
    shown, overlay, scale = _in_layer(world, overlay, layer)
    cell = max(1, min(cell, max(1200, 18 * cell) // world.width, 12 * cell // world.height))
    width = max(cell * world.width + 2 * MARGIN, 480)
    rows = legend.legend_rows(shown, overlay, scale, TEXT, width - 2 * MARGIN)
    height = cell * world.height + 2 * MARGIN + _footer(shown.world, len(rows), TEXT)
    return width + width % 2, height + height % 2  # video codecs want even sides


def lay_out(
    world: World,
    overlay: Overlay | None,
    size: tuple[int, int],
    *,
    text: int = TEXT,
    key: bool = True,
    layer: int = 0,
) -> Picture:
    """The picture of a layer that best fills `size`, with a legend in `text` pixels unless `key` is False."""
    shown, overlay, scale = _in_layer(world, overlay, layer)
    bare = scale is None and overlay.policy is None and not len(overlay.path)  # then it needs no Model
    live = np.zeros(world.cells.size, np.bool_) if bare else occupied(world)[shown.states]
    world = shown.world
    width, height = size[0] - 2 * MARGIN, size[1] - 2 * MARGIN
    rows = legend.legend_rows(shown, overlay, scale, text, width) if key else []
    while rows and _footer(world, len(rows), text) > 0.75 * height:
        rows.pop()
    footer = _footer(world, len(rows), text)
    cell = min(max(width, 1) / world.width, max(height - footer, 1) / world.height, LARGEST_CELL)
    grid = Grid(0, 0, math.floor(cell) if cell >= 6 else cell, world.width, world.height)
    grid = grid._replace(x=(size[0] - grid.width) // 2, y=(size[1] - footer - grid.height) // 2)

    picture = _map(shown, live, overlay, scale, grid, size)
    if any(world.wind):
        picture.shapes.extend(terrain.wind_strip(world, grid, text))
    top = grid.y + grid.height + _footer(world, 0, text)
    picture.shapes.extend(legend.legend_shapes(rows, size[0] / 2, top, text))
    return picture._replace(needed=grid.height + footer + 2 * MARGIN + (cell < 6))


def _footer(world: World, rows: int, text: int) -> int:
    return math.ceil(text * (0.4 + 1.2 * any(world.wind) + legend.ROW * rows))


def _in_layer(world: World, overlay: Overlay | None, index: int) -> tuple[Layer, Overlay, Scale | None]:
    """A layer, the overlay's part in it, and a scale that all the layers of its level share."""
    overlay, layer, scale = checked_overlay(overlay, world), world.layer(index), None
    if overlay.values is not None or overlay.action_values is not None:
        level = slice(0, len(occupied(world))) if layer.level is None else world.states_of(layer.level)
        scale = scale_of(overlay.within(level) if world.levels else overlay, occupied(world)[level])
    return layer, overlay.within(layer.states) if world.n_layers > 1 else overlay, scale


def _map(
    layer: Layer,
    live: NDArray[np.bool_],
    overlay: Overlay,
    scale: Scale | None,
    grid: Grid,
    size: tuple[int, int],
) -> Picture:
    world = layer.world
    q = None if overlay.action_values is None else np.asarray(overlay.action_values)
    v = None if overlay.values is None else np.asarray(overlay.values)
    if q is not None:
        v = np.fmax.reduce(q, axis=1)
    detailed, moves = grid.cell >= DETAILED, tuple(world.moves)
    arrows = overlay.policy is not None and detailed
    busy = live if scale or arrows else np.zeros(world.cells.size, bool)
    states = np.flatnonzero(busy)

    shapes: list[Shape] = [
        Raster(grid.x, grid.y, grid.width, grid.height, _ground(layer, v, scale, busy, grid))
    ]
    numbers: list[Label] = []
    wedged = False
    if scale and q is not None and grid.cell >= WEDGED:
        wedged = True
        shapes += notes.action_wedges(q, states, moves, grid, scale)
        numbers = notes.action_numbers(q, states, moves, grid, scale) if overlay.numbers else []
    elif scale and v is not None and overlay.numbers:
        numbers = notes.state_numbers(v, states, grid, scale, low=arrows or bool(len(overlay.path)))

    centre, reach, radius = 0.5, 0.44, RADIUS
    if numbers and wedged:
        centre, radius, arrows = 0.33, 0.11, False  # the numbers fill the cell, and say which action is best
    elif numbers and (arrows or len(overlay.path)):
        centre, reach, radius = 0.36, 0.3, 0.22

    if scale and detailed:
        shapes += terrain.borders(layer, grid, busy)
    shapes += terrain.grid_lines(grid, palette.MUTED if wedged else palette.RULE)
    if detailed:
        shapes += terrain.jumps(world, grid)
        shapes += () if scale or arrows else terrain.gusts(world, grid)
    if len(overlay.path):
        lane = 0.2 if numbers and wedged else 0.5, centre
        points = route(overlay.path, grid, lane, ends=detailed and not live[overlay.path[-1]])
        shapes += trail(points, grid.cell * (0.5 if numbers and wedged else 1), numbers)
    if arrows:
        shapes += notes.policy_arrows(np.asarray(overlay.policy), states, moves, grid, centre, reach)
    if detailed:
        corners = not any(dx and dy for dx, dy in moves) or not (wedged or arrows)
        # Among values, a reward would be taken for one. The legend has it.
        shapes += terrain.captions(layer, grid, busy, corners and not (numbers and wedged), not numbers)
    else:
        shapes += _enlarged_markers(world, grid)
    shapes += numbers
    if len(overlay.marks):
        shapes.append(notes.marks(overlay.marks, grid))
    return Picture(size, shapes, grid, centre, radius * grid.cell, busy)


def _ground(
    layer: Layer, v: NDArray[np.float64] | None, scale: Scale | None, busy: NDArray[np.bool_], grid: Grid
) -> NDArray[np.uint8]:
    """One pixel for each cell: the tile's colour, or the heat."""
    image = palette.cell_colours(layer.world, layer.cells[None], layer.locked[None])[0]
    if scale and v is not None:
        plain = np.array([terrain.is_plain(tile) for tile in layer.world.tiles])[layer.cells].ravel()
        heated = busy if grid.cell >= DETAILED else busy & plain  # no room for a border
        pixels = image.reshape(-1, 3)
        pixels[plain & ~busy] = palette.rgb(palette.UNREACHED)
        pixels[heated] = scale.colours(v[heated])
    return image


def _enlarged_markers(world: World, grid: Grid) -> list[Shape]:
    """Discs on the starts and goals, if they are few, for a map whose cells are too small to see."""
    shapes: list[Shape] = []
    for index, (tile, colour) in enumerate(zip(world.tiles, palette.tile_colours(world), strict=True)):
        if tile.kind in ("start", "goal") and len(states := np.flatnonzero(world.cells == index)) <= 8:
            places = grid.places(states)
            shapes += [Stamps(disc(7), places, palette.INK), Stamps(disc(5.5), places, colour)]
    return shapes
