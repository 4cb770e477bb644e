"""The observations "planes" and "local": the map as zeros and ones, with a plane for each kind of thing."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.typing import NDArray

from gridrl_envs.worlds import World

MAX_VIEW = 255
MAX_BYTES = 2**31

_AGENT, _WALL = 0, 1


def plane_names(world: World) -> tuple[str, ...]:
    """What each plane shows. That depends on the tiles that a world defines, and not on its map."""
    custom = {tile for own in world.maps for tile in own.tiles if tile.kind == "custom"}
    symbols, items = {tile.symbol for tile in custom}, {tile.symbol for tile in custom if tile.item}
    held = (f"holding {symbol}" for symbol in sorted(items))
    return ("agent", "wall", "goal", "cliff", "forbidden", *sorted(symbols), *held)


class Planes:
    """Turns states into (rows, columns, planes) arrays: of the whole map, or of `view` cells each way.

    Every layer is drawn once, inside a margin of walls, and cut into a strip of `view` columns for each x.
    An observation is then one stretch of memory, and quick to copy.
    """

    def __init__(self, world: World, view: int | None) -> None:
        self._made_from = world, view
        names, margin = plane_names(world), (view or 0) // 2
        self.shape = rows, columns, depth = view or world.height, view or world.width, len(names)
        height, across = world.height + 2 * margin, world.width if view else 1
        if world.n_layers * across * height * columns * depth > MAX_BYTES:
            raise ValueError(
                f"the planes of this world would take more than {MAX_BYTES // 2**30} GB: "
                "use a smaller view, or fewer levels, items or tiles"
            )
        drawn = _drawn(world, names, margin)
        strips = np.ascontiguousarray(sliding_window_view(drawn, columns, axis=2).transpose(0, 2, 1, 4, 3))
        count = strips.size // (columns * depth) - rows + 1
        self._windows = as_strided(strips, (count, *self.shape), (columns * depth, columns * depth, depth, 1))
        # With each window as one element, NumPy copies a batch several times faster.
        self._whole = self._windows.reshape(count, -1).view(f"V{rows * columns * depth}")[:, 0]
        layer, y, x = np.indices((world.n_layers, world.height, world.width), sparse=True)
        self._window_of = ((layer * across + x * bool(view)) * height + y * bool(view)).ravel()
        self._middle = (margin, margin, _AGENT) if view else None
        self._every_middle, self._as_one = (
            (slice(None), margin, margin, _AGENT),
            np.dtype((np.uint8, self.shape)),
        )

    def one(self, state: int) -> NDArray[np.uint8]:
        """A new observation of a state."""
        seen = self._windows[self._window_of.item(state)].copy()
        if self._middle:
            seen[self._middle] = 1
        else:
            rows, columns, _ = self.shape
            seen[state // columns % rows, state % columns, _AGENT] = 1
        return seen

    def many(self, states: NDArray[np.int64]) -> NDArray[np.uint8]:
        """A new batch of observations."""
        seen: np.ndarray = np.frombuffer(self._whole[self._window_of[states]], self._as_one)
        if self._middle:
            seen[self._every_middle].fill(1)
        else:
            cells = seen.reshape(len(seen), -1, self.shape[2])
            cells[np.arange(len(seen)), states % cells.shape[1], _AGENT] = 1
        return seen

    def __reduce__(self) -> tuple[object, ...]:
        return planes_of, self._made_from  # a pickle of the overlapping windows would be huge


@lru_cache(maxsize=2)
def planes_of(world: World, view: int | None) -> Planes:
    """The Planes of a world, which the copies of an env share."""
    return Planes(world, view)


def _drawn(world: World, names: tuple[str, ...], margin: int) -> NDArray[np.uint8]:
    drawn = np.zeros(
        (world.n_layers, world.height + 2 * margin, world.width + 2 * margin, len(names)), np.uint8
    )
    drawn[..., _WALL] = 1
    for own, first in zip(world.maps, world.first_layers.tolist(), strict=False):
        layers = drawn[first : first + own.n_layers]
        kinds = [tile.symbol if tile.kind == "custom" else tile.kind for tile in own.tiles]
        shows = np.array([[kind == name for name in names] for kind in kinds], np.uint8)
        layers[:, margin : margin + own.height, margin : margin + own.width] = shows[own.stack.cells]
        for number, tile in enumerate(own.tiles):
            if tile.item:
                layers[own.stack.held[:, number] > 0, :, :, names.index(f"holding {tile.symbol}")] = 1
    return drawn
