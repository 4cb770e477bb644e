"""A diagram shows the values and policy of a problem that is not a grid. This says what goes where."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.task import Task
from gridrl_agents.planning import Solution, Sweep
from gridrl_agents.training import LiveRun, Run
from gridrl_agents.views.tables import Tables, tables_of
from gridrl_envs import Model, NoModelError, world_of
from gridrl_envs.models import labels

MOST_PANELS = 4


@dataclass(frozen=True, eq=False)
class Diagram(Tables):
    """Tables, and the labels of their states and actions."""

    states: Sequence
    actions: Sequence
    model: Model | None


class Panel(NamedTuple):
    """Some states, which differ only in the coordinates that are drawn."""

    title: str
    states: NDArray[np.integer]


class Placement(NamedTuple):
    places: NDArray[np.float64]  # (states, 1 or 2): across, and then up
    axes: tuple[str, ...]
    panels: list[Panel]
    left_out: int = 0  # how many more panels there would be


def has_no_map(source: object, env: object) -> bool:
    """Whether the env, or without one the problem that `source` comes from, is not a grid world."""
    if env is not None:
        return isinstance(env, gym.Env | Model) and world_of(env) is None
    if isinstance(source, Solution | Sweep):
        return source.problem.world is None
    if not isinstance(source, Run | LiveRun) or source.world is not None:
        return False
    if source.task.env is None and source.task.has_map:
        source.task.make_env()  # raises if the run had a map that cannot be made again
    return True


def diagram_of(source: object, env: object = None, holds: str | None = None) -> Diagram:
    """The diagram of a run, a solution, a sweep or a table. `holds` says what a bare table holds."""
    if isinstance(source, Solution | Sweep):
        blank = _blank(source.problem.model)
    elif isinstance(source, Run | LiveRun):
        blank = _blank(source.task if env is None else env)
    else:
        blank = _blank(env)
        if not isinstance(source, str) and np.asarray(source).dtype.kind not in "iuf":
            raise TypeError(f"cannot draw {source!r:.60}; pass a run, a solution or a table of numbers")
    shape, mask = (len(blank.states), len(blank.actions)), None if blank.model is None else blank.model.mask
    return replace(blank, **vars(tables_of(source, shape, holds, mask)))


def _blank(problem: object) -> Diagram:
    if isinstance(problem, Model):
        return Diagram(problem.states, problem.actions, problem)
    task = problem if isinstance(problem, Task) else Task.of(problem)
    try:
        return _blank(task.need_model())
    except NoModelError:
        return Diagram(task.observations.labels, task.actions.labels, None)


def place_states(diagram: Diagram) -> Placement:
    """The two coordinates with the most values are drawn, the first upwards as in a table's rows.

    Those called x and y keep their directions. Each value of the other coordinates makes a panel.
    """
    model, count = diagram.model, len(diagram.states)
    shown = np.arange(count) if model is None else model.start_choices
    points = (
        labels.coordinates(diagram.states, np.zeros(count, np.bool_)) if model is None else model.coordinates
    )
    if points is None or not len(shown):
        return Placement(np.arange(count, dtype=np.float64)[:, None], ("state",), [Panel("", shown)])
    names = labels.axes(diagram.states, points.shape[1])
    spread = [len(np.unique(column)) for column in points[shown].T]
    varying = [part for part in range(len(names)) if spread[part] > 1] or [0]
    drawn = sorted(sorted(varying, key=lambda part: (names[part] not in ("x", "y"), -spread[part]))[:2])
    if len(drawn) == 2 and names[drawn[0]] != "x" and names[drawn[1]] != "y":
        drawn.reverse()
    others = [part for part in varying if part not in drawn]
    layers, layer, sizes = np.unique(
        points[shown][:, others], axis=0, return_inverse=True, return_counts=True
    )
    starting = np.bincount(layer, None if model is None else model.start[shown]) > 0
    panels = []
    for number in sorted(np.lexsort((-sizes, ~starting))[:MOST_PANELS]):
        states = shown[layer == number]
        parts = labels.parts(diagram.states[states[0]]) or ()
        panels.append(Panel(", ".join(f"{names[part]} = {parts[part]}" for part in others), states))
    return Placement(
        points[:, drawn], tuple(names[part] for part in drawn), panels, len(layers) - len(panels)
    )
