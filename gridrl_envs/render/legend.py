"""The legend and colour bar, flowed into rows under the map."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gridrl_envs.render import palette
from gridrl_envs.render.lettering import shortened, signed, width_of
from gridrl_envs.render.overlay import Overlay, Scale
from gridrl_envs.render.shapes import Box, Label, Raster, Shape
from gridrl_envs.render.terrain import has_own_reward
from gridrl_envs.render.trail import trail
from gridrl_envs.worlds import Layer, Tile, World

ROW = 1.7  # the height of a row, in ems
GAP = 1.2  # between entries
MOST_TILES = 12


class Entry(NamedTuple):
    width: float
    shapes: Callable[[float, float], list[Shape]]  # given its left edge and the height of its middle


def legend_rows(
    layer: Layer, overlay: Overlay, scale: Scale | None, size: int, room: float
) -> list[list[Entry]]:
    """The entries, in rows no wider than `room`."""
    world = layer.world
    entries = [] if scale is None else [_colour_bar(scale, overlay.label, size, room)]
    present = np.flatnonzero(np.bincount(world.cells.ravel())).tolist()
    colours = palette.tile_colours(world)
    for index in [index for index in present if world.tiles[index].kind != "free"][:MOST_TILES]:
        tile = world.tiles[index]
        if tile.kind != "start" or scale is None:
            text = shortened(_describe(world, tile), size, room - 1.4 * size)
            entries.append(_keyed(partial(_swatch, colours[index], size), text, size))
    notes = [] if np.isnan(step := world.rewards["step"]) else [f"step {signed(step)}"]
    notes += [f"slip {world.slip:.2g}"] * bool(world.slip) + ["↑ wind"] * any(world.wind)
    entries += [_note(note, size) for note in notes]
    if layer.title:  # with room for every item, so that the map stands still as they are picked up
        everything = tuple(world.tiles[tile].symbol for tile in world.cells.flat[world.stack.items])
        widest = max(width_of(layer._replace(held=held).title, size) for held in ((), everything))
        entries.append(_note(shortened(layer.title, size, room), size)._replace(width=min(widest, room)))
    path = _keyed(lambda x, y: list(trail([(x + 3, y), (x + size - 2, y)], 28)), "path", size)
    if len(overlay.path):
        entries.append(path)
    elif overlay.policy is not None:  # a path comes and goes with learning, and the map must stand still
        entries.append(path._replace(shapes=lambda x, y: []))

    rows: list[list[Entry]] = [[]]
    for entry in entries:
        if rows[-1] and _row_width([*rows[-1], entry], size) > room:
            rows.append([])
        rows[-1].append(entry)
    return rows


def legend_shapes(rows: list[list[Entry]], middle: float, top: float, size: int) -> list[Shape]:
    shapes = []
    for number, row in enumerate(rows):
        x = middle - _row_width(row, size) / 2
        for entry in row:
            shapes += entry.shapes(round(x), round(top + (number + 0.5) * ROW * size))
            x += entry.width + GAP * size
    return shapes


def _row_width(row: list[Entry], size: int) -> float:
    return sum(entry.width for entry in row) + GAP * size * (len(row) - 1)


def _describe(world: World, tile: Tile) -> str:
    words = [tile.symbol if tile.kind == "custom" else tile.kind]
    if has_own_reward(world, tile):
        words.append(signed(tile.reward))
    if tile.jump:
        words.append(f"→ {tile.jump}")
    if tile.slip:
        words.append(f"slip {tile.slip:.2g}")
    if tile.kind == "custom" and tile.ends:
        words.append("ends")
    words += ["item"] * tile.item + ["exit"] * tile.exit + [f"needs {tile.needs}"] * bool(tile.needs)
    return " ".join(words)


def _swatch(colour: str, size: int, x: float, y: float) -> list[Shape]:
    top = y - size // 2
    return [Box(x, top, size, size, palette.MUTED), Box(x + 1, top + 1, size - 2, size - 2, colour)]


def _keyed(key: Callable[[float, float], list[Shape]], text: str, size: int) -> Entry:
    def shapes(x: float, y: float) -> list[Shape]:
        return [*key(x, y), Label(x + 1.4 * size, y, text, size, palette.INK, "left")]

    return Entry(1.4 * size + width_of(text, size), shapes)


def _note(text: str, size: int) -> Entry:
    return Entry(width_of(text, size), lambda x, y: [Label(x, y, text, size, palette.MUTED, "left")])


def _colour_bar(scale: Scale, label: str, size: int, room: float) -> Entry:
    # The ends have fixed room, so that the map stands still while the numbers change.
    before, bar, after = 4.8 * size, max(1, int(min(7 * size, room / 4))), 3.5 * size
    label = shortened(label, size, room - before - bar - after, bold=True)
    start = width_of(label, size, bold=True) + before
    low, high = scale.ends

    def shapes(x: float, y: float) -> list[Shape]:
        left, top = round(x + start), round(y - size // 2)
        low_end = left - 0.35 * size
        label_end = low_end - width_of(low, size) - 0.6 * size
        return [
            Label(label_end, y, label, size, palette.INK, "right", bold=True),
            Label(low_end, y, low, size, palette.INK, "right"),
            Box(left - 1, top - 1, bar + 2, size + 2, palette.MUTED),
            Raster(left, top, bar, size, palette.ramp(scale.ramp)[None, ::4]),
            Label(left + bar + 0.35 * size, y, high, size, palette.INK, "left"),
        ]

    return Entry(start + bar + after, shapes)
