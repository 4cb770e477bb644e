"""Checking that a world's goals can be reached, under its own rules."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from gridrl_envs.worlds.dynamics import each_cell
from gridrl_envs.worlds.maps import Map

if TYPE_CHECKING:
    from gridrl_envs.worlds.world import World


def check_goals(world: World, typed: Map) -> None:
    """Raise ValueError unless the agent can reach every goal, and can finish if it is meant to."""
    model = world.model
    exits = each_cell(
        world, lambda tile: tile.kind == "goal" or tile.exit or (tile.kind == "custom" and tile.ends)
    )
    if not exits.any():
        if world.continuing:
            return
        raise ValueError("the map has no goal: mark a cell G, give goal_at=[x, y], or set continuing to true")

    taken = model.terminated & np.repeat(model.reachable, np.diff(model.offsets[:: model.n_actions]))
    entered = model.reachable.copy()
    entered[model.next_state[taken]] = True
    entered = np.logical_or.reduce(entered.reshape(world.n_layers, -1))
    goals = world.goals
    missed = goals & ~entered
    if missed.any() and (goals & entered).any():
        from scipy.ndimage import label

        # Goal cells that touch are one goal, whose inner cells lie behind its outer ones.
        areas = label(goals.reshape(world.cells.shape))[0].ravel()
        missed &= ~np.isin(areas, areas[goals & entered])
    if not (world.continuing or (exits & entered).any()):
        missed = missed if missed.any() else exits
    if missed.any():
        cause = _why_locked(world, typed) or (
            f"cannot be reached from the start with the actions {', '.join(world.actions)}"
            + " in this wind" * any(world.wind)
        )
        raise ValueError(f"the goal at {typed.place(missed.argmax())} {cause}")


def _why_locked(world: World, typed: Map) -> str:
    """Say what keeps the doors shut, or give "" if the goals would be out of reach even without doors."""
    doors = {number: tile for number, tile in enumerate(world.tiles) if tile.needs and number in world.cells}
    visited = world.model.reachable.reshape(world.n_layers, -1).any(axis=1)
    shut = [number for number in doors if world.stack.locked[visited, number].all()]
    symbols, causes = [tile.symbol for tile in world.tiles], []
    for number in shut:
        keys = np.flatnonzero(world.cells == symbols.index(needed := str(doors[number].needs)))
        key = f"the {needed} at {typed.place(keys[0])} cannot be reached" if len(keys) else "the map has none"
        door = typed.place(np.argmax(world.cells == number))
        causes.append(f"the {symbols[number]} at {door} needs {needed}, and {key}")
    if doors:
        with suppress(ValueError):
            world.replace(tiles={tile.symbol: {"needs": None} for tile in doors.values()})
            return "is locked away: " + ("; ".join(causes) or "no way leads from the items on to their doors")
    return ""
