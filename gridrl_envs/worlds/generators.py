"""Random maps. Each can be solved, and one seed gives the same map on every machine."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from gridrl_envs import checks, sampling
from gridrl_envs.worlds.maps import check_size, rows_of
from gridrl_envs.worlds.world import World, merged

_FOR_MAPS = 0x8EBC6AF09C88C6E3
KEY_AND_DOOR = {"K": {"item": True, "colour": "#f0d442"}, "D": {"needs": "K", "colour": "#8c6d31"}}


def maze(width: int = 11, height: int | None = None, *, seed: int = 0, **rules: object) -> World:
    """A maze with one route between any two rooms, from the top left to the bottom right.

    Rooms lie at even x and y. The doors between them are a random spanning tree (Kruskal's method).
    """
    from scipy.sparse import csgraph, csr_array

    width, height = _size(width, height)
    rooms = np.arange(width * height, dtype=np.int32).reshape(height, width)[::2, ::2]
    left, upper = rooms[:, :-1].ravel(), rooms[:-1].ravel()
    ends = np.concatenate([left, upper]), np.concatenate([left + 2, upper + 2 * width])
    # The matrix is laid out by hand, since on a small maze scipy's conversions take longer than its search.
    cells, order = np.arange(width * height + 1, dtype=np.int32), np.argsort(ends[0], kind="stable")
    firsts = np.searchsorted(ends[0][order], cells).astype(np.int32)
    doors = csr_array((1 + _uniforms(seed, len(order))[order], ends[1][order], firsts), (width * height,) * 2)
    tree = csgraph.minimum_spanning_tree(doors, overwrite=True)
    wall = np.ones((height, width), np.bool_)
    wall.flat[rooms] = wall.flat[(cells[:-1].repeat(np.diff(tree.indptr)) + tree.indices) // 2] = False
    # An even side leaves a last column or row, which gets an alcove beside each room.
    wall[::2, -1] = wall[-1, ::2] = wall[-1, -1] = False
    if width % 2 == height % 2 == 0:
        wall[-1, -2] = False
        wall[-2, -1] = True
    return _world(wall, "Maze", rules)


def obstacles(
    width: int = 11, height: int | None = None, *, density: float = 0.25, seed: int = 0, **rules: object
) -> World:
    """Walls scattered over a share of the cells, sparing a random route from top left to bottom right."""
    width, height = _size(width, height)
    cells, steps = width * height, width + height - 2
    count = round(checks.number("density", density, 0, 1) * cells)
    if count > (room := cells - steps - 1):
        raise ValueError(
            f"density {density} leaves no route to the goal: "
            f"a {width} x {height} map can take at most {room * 1000 // cells / 1000}"
        )
    draws = _uniforms(seed, steps + cells)
    rightwards = np.argsort(draws[:steps], kind="stable") < width - 1
    ranks = draws[steps:]
    ranks[0] = ranks[np.cumsum(np.where(rightwards, 1, width))] = np.inf
    wall = np.zeros((height, width), np.bool_)
    wall.flat[np.argpartition(ranks, count)[:count]] = True
    return _world(wall, "Obstacles", rules)


def key_door(width: int = 8, height: int | None = None, *, seed: int = 0, **rules: object) -> World:
    """Two rooms and a locked door `D`. The start and the key `K` lie in one, and the goal in the other.

    The wall between them, the door in it, and the places of the start, the key and the goal are all random.
    """
    width, height = _size(width, height)
    if min(width, height) < 3:
        raise ValueError(f"two rooms need a size of at least 3 x 3, not {width} x {height}")
    turned, mirrored, *draws = _uniforms(seed, 7).tolist()
    symbols = np.full((height, width), ".")
    rooms = symbols.T if turned < 0.5 else symbols  # a view of the map in which the wall is a column
    if mirrored < 0.5:
        rooms = rooms[:, ::-1]
    wall = 1 + int(draws[0] * (rooms.shape[1] - 2))
    rooms[:, wall] = "#"
    places = {"D": rooms[:, wall], "S": rooms[:, :wall], "K": rooms[:, :wall], "G": rooms[:, wall + 1 :]}
    for (symbol, place), draw in zip(places.items(), draws[1:], strict=True):
        vacant = np.flatnonzero(place != "S")
        place.flat[vacant[int(draw * len(vacant))]] = symbol
    return World(rows_of(symbols), **merged({"name": "KeyDoor", "tiles": KEY_AND_DOOR}, rules))


def _size(width: object, height: object) -> tuple[int, int]:
    width = checks.integer("width", width, 1)
    height = width if height is None else checks.integer("height", height, 1)
    check_size(width, height)
    if width * height < 2:
        raise ValueError("a 1 x 1 map has no room for both a start and a goal")
    return width, height


def _uniforms(seed: object, count: int) -> NDArray[np.float64]:
    return sampling.uniforms(checks.integer("seed", seed, 0, sampling.MAX_SEED), _FOR_MAPS, count)


def _world(wall: NDArray[np.bool_], name: str, rules: Mapping[str, object]) -> World:
    symbols = np.where(wall, "#", ".")
    symbols[0, 0], symbols[-1, -1] = "S", "G"
    return World(rows_of(symbols), **merged({"name": name}, rules))
