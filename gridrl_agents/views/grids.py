"""The grid as a matplotlib figure."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import gymnasium as gym
import numpy as np

from gridrl_agents.planning import Solution, Sweep
from gridrl_agents.training import LiveRun, Run
from gridrl_agents.views.diagram_figures import plot_diagram
from gridrl_agents.views.diagrams import diagram_of, has_no_map
from gridrl_agents.views.output import figure_png, literal, with_fonts
from gridrl_agents.views.paths import follow, layers_along, starts_of_level
from gridrl_agents.views.tables import Drawable, drawable_of
from gridrl_envs import World, checks
from gridrl_envs.render import Overlay, lay_out, natural_size, palette
from gridrl_envs.render.lettering import width_of
from gridrl_envs.render.overlay import checked_pose
from gridrl_envs.render.panels import HEADING, side_by_side

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SHOWS = ("values", "actions", "policy", "map")
ARROWS = ("greedy", "behaviour", "none")
PIXELS_PER_INCH = 110  # of the layout, so that the legend is about 10 points
TITLE, TITLE_LINES = 19, 10  # matplotlib's 12 points in those pixels, and the most lines


def plot_grid(
    source: object,
    env: gym.Env | World | None = None,
    *,
    show: str | None = None,
    arrows: str = "greedy",
    path: bool = True,
    state: int | None = None,
    action: int | None = None,
    level: int | None = None,
    layer: int | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw a run, a solution, a sweep, a world, a table or anything with `predict`.

    A problem that is not a grid is drawn as lines or heat maps of its values and its policy.

    env: the grid world, for a source that has none of its own.
    show: "values" (a heat map of max Q), "actions" (a wedge for each action's value), "policy" (arrows
        alone) or "map". By default, the values if there are any. For an array it says what that holds.
    arrows: "greedy" (one for every best action), "behaviour" (the policy that the agent acts by) or "none".
        Where there are probabilities, as in a behaviour or a policy table, they are the arrows' lengths.
    path: draw the greedy path from the start.
    state, action: draw the agent there, pointing that way.
    level, layer: with levels or items, what to draw. By default the first level, with a panel for each layer
        that the greedy path passes through.
    ax: draw into these axes, and not into a new figure.
    """
    from matplotlib.axes import Axes

    from gridrl_agents.views.showing import new_figure
    from gridrl_envs.render.paint_matplotlib import paint

    if not isinstance(ax, Axes | None):
        raise TypeError(f"ax must be one matplotlib Axes, not {ax!r:.60}")
    show = None if show is None else checks.choice("show", show, SHOWS)
    if has_no_map(source, env):
        return plot_diagram(diagram_of(source, env, show), show, state, title, ax)
    drawn = drawable_of(source, env, show)
    show = show or ("values" if drawn.v is not None else "map" if drawn.policy is None else "policy")
    if {"values": drawn.v, "actions": drawn.q, "policy": drawn.policy, "map": drawn}[show] is None:
        needed = {"values": "values", "actions": "action values", "policy": "a policy"}[show]
        raise ValueError(f"show={show!r} needs {needed}, and this {type(source).__name__} has none")
    probabilities = None if checks.choice("arrows", arrows, ARROWS) == "none" else drawn.chosen
    if arrows == "behaviour" and isinstance(source, Run | LiveRun | Solution | Sweep):
        probabilities = source.probabilities
    world = drawn.world
    if state is None and action is not None:
        raise ValueError("an action is drawn in a state, so give state= too")
    state, move = checked_pose(world, state, action)
    layers = _layers(world, None if show == "map" else drawn.policy, level, layer, state)
    overlay = overlay_of(drawn, show, probabilities, checks.flag("path", path), layers[0])
    columns = 2 if len(layers) == 4 else min(len(layers), 3)
    rows = -(-len(layers) // columns)

    if ax is None:
        cell = 80 if show != "actions" else 104 if len(world.moves) <= 4 else 128
        one = natural_size(world, overlay, cell, layers[0])
        size = one[0] * columns, (one[1] + HEADING * (len(layers) > 1)) * rows
        title = None if title is None else _wrapped(str(title), size[0] - TITLE)
        above = 0 if title is None else 22 + 22 * len(title.splitlines())
        inches = size[0] / PIXELS_PER_INCH, (size[1] + above) / PIXELS_PER_INCH
        figure = new_figure(inches, facecolor=palette.PAPER)
        ax = figure.add_axes((0, 0, 1, size[1] / (size[1] + above)))
    else:
        box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
        width, height = (max(40, round(1.4 * PIXELS_PER_INCH * side / ax.figure.dpi)) for side in box.size)
        width, height = max(40, width // columns), max(40, height // rows)
        one = width, lay_out(world, overlay, (width, height), layer=layers[0]).needed
    pictures = [lay_out(world, overlay, one, layer=each) for each in layers]
    if state is not None:
        pictures[0].shapes.extend(pictures[0].agent(state, move))
    titles = [world.layer(each).title for each in layers]
    paint(ax, pictures[0] if len(layers) == 1 else side_by_side(pictures, titles, columns))
    if title is not None:
        ax.set_title(literal(title), color=palette.INK, fontweight="bold", pad=4)
    return with_fonts(ax.figure.figure)


def _layers(
    world: World, policy: np.ndarray | None, level: int | None, layer: int | None, state: int | None
) -> list[int]:
    if sum(choice is not None for choice in (level, layer, state)) > 1:
        raise ValueError("each of level, layer and state says what to draw, so give only one")
    if state is not None:
        return [world.layer_of(state)]
    if layer is not None:
        return [checks.integer("layer", layer, 0, world.n_layers - 1)]
    return layers_along(world, policy, 0 if level is None else world.layer_of(world.states_of(level).start))


def _wrapped(title: str, room: int) -> str:
    """The title in a few lines, none wider than the figure."""
    lines = []
    for line in title.splitlines()[:TITLE_LINES]:
        letters = max(1, int(len(line) * room / max(width_of(line, TITLE, bold=True), 1)))
        lines += [line] if len(line) <= letters else textwrap.wrap(line, max(1, int(0.9 * letters)))
    return "\n".join(lines[:TITLE_LINES]) + "…" * (len(lines) > TITLE_LINES)


def overlay_of(drawn: Drawable, show: str, arrows: np.ndarray | None, path: bool, layer: int = 0) -> Overlay:
    """The overlay for one of SHOWS. Its path is that of the level which `layer` belongs to."""
    if show == "map":
        return Overlay()
    return Overlay(
        values=drawn.v if show == "values" else None,
        action_values=drawn.q if show == "actions" else None,
        label="action value" if show == "actions" else "value",
        policy=arrows,
        path=_path_of(drawn, layer) if path else (),
    )


def _path_of(drawn: Drawable, layer: int) -> list[int]:
    """The greedy path, if the only start has a best action. A loop is cut at its first tie."""
    model, arrows = drawn.world.model, drawn.chosen
    starts = starts_of_level(drawn.world, layer)
    if drawn.policy is None or arrows is None or len(starts) > 1:
        return []
    path = follow(drawn.world, drawn.policy, int(starts[0]))
    ties = (arrows[path] == arrows[path].max(axis=1, keepdims=True)).sum(axis=1)
    if ties[0] == model.n_actions > 1:
        return []
    if path[-1] in path[:-1] and (ties > 1).any():
        path = path[: (ties > 1).argmax() + 1]
    return path if len(path) > 1 else []


def run_png(run: Run) -> bytes | None:
    """A run's values, policy and path, for a notebook. None if it has no grid."""
    if run.world is None:
        return None
    return figure_png(plot_grid(run, title=f"{run.agent_name} after {run.steps:,} steps"))


def sweep_png(sweep: Sweep) -> bytes | None:
    """A sweep's values and policy, for a notebook. None if it has no grid."""
    if sweep.problem.world is None:
        return None
    return figure_png(plot_grid(sweep, title=f"Sweep {sweep.number:,}"))


def solution_png(solution: Solution) -> bytes | None:
    """A solution's values, optimal actions and path, for a notebook. None if it has no grid."""
    if solution.world is None:
        return None
    title = "Optimal values" if solution.converged else f"Values after {solution.sweeps:,} sweeps"
    return figure_png(plot_grid(solution, title=title))
