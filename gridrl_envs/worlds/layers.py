"""Layers. A state is a cell in a layer, and a layer is a level together with the items that are held.

The state of cell (x, y) is `(layer * height + y) * width + x`. Within a level, bit `i` of the layer's number
says whether the `i`-th item of the map, in reading order, has been picked up.
"""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_envs.models import sealed
from gridrl_envs.worlds.maps import MAX_CELLS, write_map
from gridrl_envs.worlds.tiles import FREE, Tile

if TYPE_CHECKING:
    from gridrl_envs.worlds.world import World

MAX_ITEMS = 16
MAX_STATES = MAX_CELLS


class Stack(NamedTuple):
    """The layers of one map."""

    items: NDArray[np.intp]  # the cells that hold an item at first
    cells: NDArray[np.uint8]  # (layers, height, width): the map, without the items that were picked up
    held: NDArray[np.uint8]  # (layers, tiles): how many items of each tile are held
    locked: NDArray[np.bool_]  # (layers, tiles): True for a door whose item is not held


class Layer(NamedTuple):
    """One layer of a world's states: what a picture shows."""

    world: World  # the level's own
    level: int | None  # None unless the world has levels
    states: slice
    cells: NDArray[np.uint8]  # (height, width), without the items that were picked up
    held: tuple[str, ...]  # the symbol of each of those
    locked: NDArray[np.bool_]  # (tiles,)

    @property
    def layout(self) -> list[str]:
        """The rows of the map, from the top."""
        return write_map(self.cells, self.world.tiles)

    @property
    def title(self) -> str:
        """Such as "level 3, holding K", or "" for the only layer of a world."""
        parts = [] if self.level is None else [f"level {self.level}"]
        if len(self.world.stack.items):
            held = [f"{n} {symbol}" if n > 1 else symbol for symbol, n in Counter(self.held).items()]
            parts.append(f"holding {' and '.join(held) or 'nothing'}")
        return ", ".join(parts)


def stack_of(cells: NDArray[np.uint8], tiles: Sequence[Tile]) -> Stack:
    """A layer for each set of the map's items. Raises if they are too many."""
    is_item = np.array([tile.item for tile in tiles])
    items = np.flatnonzero(is_item[cells]) if is_item.any() else np.zeros(0, np.intp)
    if len(items) > (most := min(MAX_ITEMS, (MAX_STATES // cells.size).bit_length() - 1)):
        raise ValueError(
            f"the map has {len(items):,} items, and a map of its size can have {most}. Each item doubles the "
            f"states, and the limits are {MAX_ITEMS} items and {MAX_STATES:,} states"
        )
    stacked = np.repeat(cells.reshape(1, -1), 2 ** len(items), axis=0)
    held = np.zeros((len(stacked), len(tiles)), np.uint8)
    for bit, cell in enumerate(items):
        taken = np.arange(len(stacked)) >> bit & 1 == 1
        stacked[taken, cell] = FREE
        held[taken, cells.flat[cell]] += 1
    locked = np.zeros(held.shape, np.bool_)
    for number, tile in enumerate(tiles):
        if tile.needs:
            locked[:, number] = held[:, [other.symbol for other in tiles].index(tile.needs)] == 0
    return Stack(items, sealed(stacked.reshape(-1, *cells.shape)), held, sealed(locked))
