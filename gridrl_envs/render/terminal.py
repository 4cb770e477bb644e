"""Maps, policies and values as plain text."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from gridrl_envs.render.lettering import MINUS, short
from gridrl_envs.render.overlay import Overlay, checked_pose, occupied, scale_of
from gridrl_envs.worlds import World

AGENT = "@"
ARROWS = ("↖↑↗", "←o→", "↙↓↘")  # by dy + 1, then dx + 1


def text(world: World, state: int | None = None, action: int | None = None) -> str:
    """The map, one line for each row, with @ for the agent and its last action underneath."""
    state, _ = checked_pose(world, state, action)
    lines = world.layout
    if state is not None:
        y, x = divmod(state, world.width)
        lines[y] = lines[y][:x] + AGENT + lines[y][x + 1 :]
    if action is not None:
        lines.append(f"({world.actions[action]})")
    return "\n".join(lines) + "\n"


def policy_text(world: World, policy: ArrayLike, path: Sequence[int] | None = None) -> str:
    """An arrow in each cell that can be occupied, or only along `path`; o is for staying.

    `policy` holds an action for each state, or probabilities, of which the likeliest is shown.
    """
    table = np.asarray(policy)
    states, n_actions = world.cells.size, len(world.moves)
    actions = table.argmax(axis=1) if table.shape == (states, n_actions) else table
    if actions.shape != (states,) or not np.isin(actions, range(n_actions)).all():
        raise ValueError(
            f"policy must hold an action from 0 to {n_actions - 1} for each of {states} states, "
            f"or probabilities of shape {(states, n_actions)}"
        )
    shown = occupied(world)
    if path is not None:
        shown = shown & np.isin(np.arange(states), path)
    arrows = np.array([ARROWS[dy + 1][dx + 1] for dx, dy in world.moves])
    return _table(world, np.where(shown, arrows[actions.astype(int)], _symbols(world)).tolist())


def values_text(world: World, v: ArrayLike) -> str:
    """Each cell's value, or its symbol if it cannot be occupied."""
    values, live = np.asarray(v), occupied(world)
    overlay = Overlay(values=values)
    overlay.check(world)
    scale = scale_of(overlay, live)
    assert scale
    numbers = [short(value, scale.decimals).replace(MINUS, "-") for value in values.tolist()]
    return _table(world, np.where(live, numbers, _symbols(world)).tolist())


def _symbols(world: World) -> list[str]:
    return list("".join(world.layout))


def _table(world: World, cells: list[str]) -> str:
    room = max(map(len, cells))
    rows = (cells[first : first + world.width] for first in range(0, len(cells), world.width))
    return "\n".join(" ".join(cell.rjust(room) for cell in row) for row in rows)
