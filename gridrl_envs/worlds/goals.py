"""Checking that a world's goals can be reached, under its own rules."""

from typing import TYPE_CHECKING

import numpy as np

from gridrl_envs.worlds.dynamics import each_cell
from gridrl_envs.worlds.maps import Map

if TYPE_CHECKING:
    from gridrl_envs.worlds.world import World


def check_goals(world: "World", typed: Map) -> None:
    """Raise ValueError unless the agent can reach every goal, and can finish if it is meant to.

    A custom tile counts as a goal if it ends the episode and pays more than a step.
    """
    model = world.model
    exits = each_cell(world, lambda tile: tile.kind == "goal" or (tile.kind == "custom" and tile.ends))
    if not exits.any():
        if world.continuing:
            return
        raise ValueError("the map has no goal: mark a cell G, give goal_at=[x, y], or set continuing to true")

    taken = model.terminated & np.repeat(model.reachable, np.diff(model.offsets[:: model.n_actions]))
    entered = model.reachable.copy()
    entered[model.next_state[taken]] = True
    goals = exits & each_cell(world, lambda tile: tile.kind == "goal" or tile.reward > world.rewards["step"])
    missed = goals & ~entered
    if missed.any() and (goals & entered).any():
        from scipy.ndimage import label

        # Goal cells that touch are one goal, whose inner cells lie behind its outer ones.
        areas = label(goals.reshape(world.cells.shape))[0].ravel()
        missed &= ~np.isin(areas, areas[goals & entered])
    if not (world.continuing or (exits & entered).any()):
        missed = missed if missed.any() else exits
    if missed.any():
        raise ValueError(
            f"the goal at {typed.place(missed.argmax())} cannot be reached from the start "
            f"with the actions {', '.join(world.actions)}{' in this wind' if any(world.wind) else ''}"
        )
