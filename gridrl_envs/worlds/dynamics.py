"""World -> Model: the one place where the rules of a grid are applied.

A step is a move, which may slip to either side, and then the wind. Then the agent picks up the item where
it has landed. States are numbered as layers.py says, and each part of a step is an array that gives, for
every state, the state that it leads to.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gridrl_envs.models import HandedOver, Lattice, Model, check_outcome_count
from gridrl_envs.worlds.tiles import Tile

if TYPE_CHECKING:
    from gridrl_envs.worlds.world import World

Cells = NDArray[np.int32]
Flags = NDArray[np.bool_]


def each_cell(world: World, read: Callable[[Tile], Any]) -> NDArray[Any]:
    """(cells,): `read(tile)` for the tile of each cell."""
    return np.array([read(tile) for tile in world.tiles])[world.cells.ravel()]


def each_state(world: World, read: Callable[[Tile], Any]) -> NDArray[Any]:
    """(states,): `read(tile)` for the tile of each state. Where an item was picked up, the cell is free."""
    return np.array([read(tile) for tile in world.tiles])[world.stack.cells.ravel()]


def start_cells(world: World) -> Flags:
    """(cells,): True where an episode can start."""
    if world.start == "anywhere":
        special = each_cell(world, lambda tile: tile.ends or tile.exit or tile.item or bool(tile.needs))
        return ~special & each_cell(world, lambda tile: tile.kind not in ("wall", "cliff"))
    return each_cell(world, lambda tile: tile.kind == "start")


def state_labels(world: World, layers: int) -> Lattice:
    """A state is called (x, y), or (x, y, layer) if there are several layers."""
    parts = 3 if layers > 1 else 2
    return Lattice((world.width, world.height, layers)[:parts], "F", ("x", "y", "layer")[:parts])


def changing_model(first: Model, later: tuple[tuple[int, World], ...]) -> Model:
    """The model of a world whose map is replaced at each of these steps."""
    visited, changes = first.occupiable, []
    for at, world in later:
        changes.append((at, build_model(world, visited)))
        visited = visited | world.model.occupiable
    return replace(first, changes=tuple(changes))


def build_model(world: World, visited: Flags | None = None) -> Model:
    """The model of one map. Earlier maps may have left the agent in any `visited` state."""
    tile_of = world.stack.cells.ravel()
    wall = each_state(world, lambda tile: tile.kind == "wall")
    if world.stack.locked.any():
        wall |= np.take_along_axis(world.stack.locked, tile_of.reshape(world.n_layers, -1), axis=1).ravel()
    ends = each_state(world, lambda tile: tile.ends)
    exits = each_state(world, lambda tile: tile.exit) & ~wall
    falls = each_state(world, lambda tile: tile.kind == "cliff" and not tile.ends)
    buried = wall & (False if visited is None else visited)  # new walls, which the agent may be inside
    here = np.arange(wall.size, dtype=np.int32)

    slips, chances = _slip_chances(world)
    gusts = (0, -1, 1) if world.random_wind else (0,)
    shape = wall.size, len(world.moves), chances.shape[1], len(gusts)
    check_outcome_count(int(np.prod(shape)), ". Use a smaller map, fewer actions, or no slip or random wind")
    winds = [_blow(world, wall, gust) for gust in gusts] if any(world.wind) else None
    pays = each_state(world, lambda tile: world.rewards["step"] if tile.jump or tile.exit else tile.reward)
    bump = world.rewards.get("bump", world.rewards["step"])

    # Work out where each direction leads in each gust. Actions share these results, because the direction
    # in which one action slips is that in which another moves.
    ways = [[(dx, dy), (dy, -dx), (-dy, dx)][: chances.shape[1]] for dx, dy in world.moves]
    distinct = sorted({way for sides in ways for way in sides})
    lands = np.empty((wall.size, len(distinct), len(gusts)), np.int32)
    earns = np.empty(lands.shape)
    for i, way in enumerate(distinct):
        moved = _move(world, wall, buried, *way)
        stopped = (moved == here) & ~falls & (way != (0, 0))
        for j in range(len(gusts)):
            landed = moved if winds is None else winds[j](moved)
            lands[:, i, j] = landed
            earns[:, i, j] = np.where(stopped & (landed == here), bump, pays[landed])
    for sources, target, prize in _jumps(world):
        states = here[sources & ~wall, None, None]
        lands[sources & ~wall], earns[sources & ~wall] = states - states % world.cells.size + target, prize
    absorbing = (ends & ~wall) | (wall & ~buried)
    if world.n_layers > 1:
        picked_up = _pick_up(world)
        lands = picked_up[lands]
        absorbing |= picked_up != here  # nobody stands on an item without holding it
    lands[absorbing], earns[absorbing] = here[absorbing, None, None], 0.0
    over = ends[lands]
    over[absorbing] = True
    if exits.any():
        lands[exits], over[exits] = here[exits, None, None], True
        earns[exits] = each_state(world, lambda tile: tile.reward)[exits, None, None]

    taken = [distinct.index(way) for sides in ways for way in sides]
    next_state, reward, terminated = (part.take(taken, axis=1) for part in (lands, earns, over))
    del lands, earns, over
    if not slips.all():  # all the outcomes of a cell that never slips go ahead
        firm = ~slips[tile_of]
        for part in (next_state, reward, terminated):
            by_side = part.reshape(shape)
            by_side[firm, :, 1:] = by_side[firm, :, :1]
    by_tile = np.broadcast_to(chances[:, None, :, None] / len(gusts), (len(chances), *shape[1:]))
    prob = by_tile.take(tile_of, axis=0)

    starts = start_cells(world)
    columns = {"prob": prob, "next_state": next_state, "reward": reward, "terminated": terminated}
    outcomes = _outcomes({name: part.ravel() for name, part in columns.items()}, shape, falls, starts)
    return Model(
        n_states=wall.size,
        n_actions=len(world.moves),
        start=np.concatenate([starts / starts.sum(), np.zeros(wall.size - starts.size)]),
        gamma=world.gamma,
        states=state_labels(world, world.n_layers),
        actions=world.actions,
        off_limits=wall | falls,
        **outcomes,
    )


def _slip_chances(world: World) -> tuple[Flags, NDArray[np.float64]]:
    """For each tile: False if it never slips although others do, and the chances of (ahead, left, right).

    Such a tile is given the chances of the most slippery one, and all three of its outcomes go ahead. Then
    all states have the same chances, which makes the model quicker to sample.
    """
    slip = np.array([world.slip if tile.slip is None else tile.slip for tile in world.tiles])
    most = slip[world.cells].max()
    if not most:
        return np.ones(len(slip), np.bool_), np.ones((len(slip), 1))
    side = np.where(slip > 0, slip, most) / 2
    return slip > 0, np.column_stack([1 - 2 * side, side, side])


def _move(world: World, wall: Flags, buried: Flags, dx: int, dy: int) -> Cells:
    """An edge or a wall stops a move. An agent that a new wall has buried can walk out through it."""
    here = np.arange(wall.size, dtype=np.int32)
    x, y = np.arange(world.width) + dx, np.arange(world.height) + dy
    inside = ((y >= 0) & (y < world.height))[:, None] & (x >= 0) & (x < world.width)
    there = (here.reshape(world.stack.cells.shape) + inside * np.int32(dy * world.width + dx)).ravel()
    return np.where(wall[there] & ~(buried & buried[there]), here, there)


def _blow(world: World, wall: Flags, gust: int) -> Callable[[Cells], Cells]:
    """Wind pushes up by the strength of the column being left, as far as the next wall or edge."""
    strength = np.tile([push + gust if push else 0 for push in world.wind], wall.size // world.width)
    walls = wall.reshape(world.stack.cells.shape)
    rows = np.arange(wall.size // world.width).reshape(world.n_layers, world.height, 1)  # through all layers
    top = np.maximum.accumulate(np.where(walls, rows + 1, rows[:, :1]), axis=1)
    bottom = np.minimum.accumulate(np.where(walls, rows - 1, rows[:, -1:])[:, ::-1], axis=1)[:, ::-1]
    top, bottom = np.minimum(top, rows).ravel(), np.maximum(bottom, rows).ravel()

    def blown(moved: Cells) -> Cells:
        y, x = np.divmod(moved, world.width)
        return np.clip(y - strength, top[moved], bottom[moved]) * world.width + x

    return blown


def _pick_up(world: World) -> Cells:
    """Landing on an item leads to the same cell, in the layer where that item is held too."""
    bits = np.zeros(world.cells.size, np.int32)
    bits[world.stack.items] = 1 << np.arange(len(world.stack.items))
    layers = np.arange(world.n_layers, dtype=np.int32)[:, None] | bits
    return (layers * bits.size + np.arange(bits.size, dtype=np.int32)).ravel()


def _jumps(world: World) -> list[tuple[Flags, int, float]]:
    """For each jump tile on the map: its states, the cell that they lead to, and the reward."""
    cells, symbols = world.cells.ravel(), [tile.symbol for tile in world.tiles]
    jumps = []
    for number, tile in enumerate(world.tiles):
        if tile.jump is not None and (sources := world.stack.cells.ravel() == number).any():
            targets = np.flatnonzero(cells == symbols.index(tile.jump))
            if tile.jump == "#":
                raise ValueError(f"tile {tile.symbol!r} jumps into a wall")
            if len(targets) != 1:
                raise ValueError(
                    f"tile {tile.symbol!r} jumps to {tile.jump!r}, which must be on the map once, "
                    f"not {len(targets)} times"
                )
            jumps.append((sources, int(targets[0]), tile.reward))
    return jumps


def _outcomes(
    columns: dict[str, NDArray[Any]], shape: tuple[int, ...], falls: Flags, starts: Flags
) -> dict[str, Any]:
    """Send each fall back to the start, as one outcome per start cell, and drop what cannot happen."""
    width, total = shape[2] * shape[3], len(columns["prob"])
    first_cells = np.flatnonzero(starts)
    fell = falls[columns["next_state"]] if falls.any() else np.zeros(total, np.bool_)
    shared = len(first_cells) > 1 and fell.any()
    if shared:
        columns["prob"][fell] /= len(first_cells)
    if shared or not columns["prob"].all():
        fell &= columns["prob"] > 0
        check_outcome_count(
            total + int(fell.sum()) * (len(first_cells) - 1),
            ". Each fall has an outcome for every start cell: use fewer starts, or fall='end'",
        )
        copies = np.where(fell, len(first_cells), columns["prob"] > 0)
        offsets = np.concatenate([[0], np.cumsum(copies.reshape(-1, width).sum(axis=1))])
        columns = {name: np.repeat(column, copies) for name, column in columns.items()}
        fell = np.repeat(fell, copies)
    else:
        offsets = np.arange(0, total + 1, width, dtype=np.int32)
    layer_starts = columns["next_state"][fell] // starts.size * starts.size  # what is held stays held
    columns["next_state"][fell] = layer_starts + np.tile(first_cells, len(layer_starts) // len(first_cells))
    return {name: array.view(HandedOver) for name, array in (columns | {"offsets": offsets}).items()}
