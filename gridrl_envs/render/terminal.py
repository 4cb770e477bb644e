"""Maps, policies and values as plain text."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_envs.render.lettering import MINUS, short
from gridrl_envs.render.overlay import Overlay, checked_pose, occupied, scale_of
from gridrl_envs.worlds import World

AGENT = "@"
ARROWS = ("↖↑↗", "←o→", "↙↓↘")  # by dy + 1, then dx + 1


def text(world: World, state: int | None = None, action: int | None = None) -> str:
    """The map, one line for each row, with @ for the agent and its last action underneath."""
    state, _ = checked_pose(world, state, action)
    layer = world.layer(world.layer_of(state or 0))
    lines = layer.layout
    if state is not None:
        y, x = divmod(state - layer.states.start, world.width)
        lines[y] = lines[y][:x] + AGENT + lines[y][x + 1 :]
    lines += [layer.title] * bool(layer.title)
    if action is not None:
        lines.append(f"({world.actions[action]})")
    return "\n".join(lines) + "\n"


def policy_text(
    world: World, policy: ArrayLike, path: Sequence[int] | None = None, layers: Sequence[int] = (0,)
) -> str:
    """An arrow in each cell that can be occupied, or only along `path`; o is for staying.

    `policy` holds an action for each state, or probabilities, of which the likeliest is shown.
    """
    table = np.asarray(policy)
    states, n_actions = world.n_layers * world.cells.size, len(world.moves)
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
    return _tables(world, layers, shown, lambda states: arrows[actions[states].astype(int)].tolist())


def values_text(world: World, v: ArrayLike, layers: Sequence[int] = (0,)) -> str:
    """Each cell's value, or its symbol if it cannot be occupied."""
    values, live = np.asarray(v), occupied(world)
    overlay = Overlay(values=values)
    overlay.check(world)
    scale = scale_of(overlay, live)
    assert scale
    return _tables(
        world,
        layers,
        live,
        lambda own: [short(x, scale.decimals).replace(MINUS, "-") for x in values[own].tolist()],
    )


def _tables(
    world: World, layers: Sequence[int], shown: NDArray[np.bool_], texts: Callable[[slice], list[str]]
) -> str:
    """Each layer under its title, with texts for the states that are `shown` and symbols for the rest."""
    tables = []
    for layer in map(world.layer, layers):
        cells = np.where(shown[layer.states], texts(layer.states), list("".join(layer.layout))).tolist()
        tables.append(f"{layer.title}\n" * bool(layer.title) + _table(world, cells))
    return "\n\n".join(tables)


def _table(world: World, cells: list[str]) -> str:
    room = max(map(len, cells))
    rows = (cells[first : first + world.width] for first in range(0, len(cells), world.width))
    return "\n".join(" ".join(cell.rjust(room) for cell in row) for row in rows)
