"""A diagram shows the values and policy of a problem that is not a grid. This says what goes where."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.policies import as_probabilities, best_actions, best_values, greedy_actions
from gridrl_agents.core.task import Task
from gridrl_agents.planning import Solution, Sweep
from gridrl_agents.training import LiveRun, Run
from gridrl_agents.views.tables import best_of, is_policy
from gridrl_envs import Model, NoModelError, World, world_of
from gridrl_envs.models import labels

MOST_PANELS = 4


@dataclass(frozen=True, eq=False)
class Diagram:
    """Whichever of values and a policy are known, with the labels of the states and actions."""

    states: Sequence
    actions: Sequence
    model: Model | None
    v: NDArray[np.float64] | None = None
    q: NDArray[np.float64] | None = None
    policy: NDArray[np.integer] | None = None
    chosen: np.ndarray | None = None  # (states, actions): probabilities, or True for every best action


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
        chosen = best_of(source)
        return replace(
            _blank(source.problem.model), v=source.v, q=source.q, policy=source.policy, chosen=chosen
        )
    if isinstance(source, Run | LiveRun):
        diagram, learned = _blank(source.task if env is None else env), source.estimates
        stochastic = learned.probabilities
        chosen = best_actions(learned.preferred, learned.mask) if stochastic is None else stochastic
        diagram = replace(diagram, v=learned.v, q=learned.q, policy=learned.policy, chosen=chosen)
        return _checked(diagram, chosen, 2)
    diagram, table = _blank(env), np.asarray(source)
    if isinstance(source, gym.Env | World | Model) or not (
        isinstance(source, str) or table.dtype.kind in "iuf"
    ):
        raise TypeError(f"cannot draw {source!r:.60}; pass a run, a solution or a table of numbers")
    mask = None if diagram.model is None else diagram.model.mask
    if is_policy(table, holds):
        chosen = as_probabilities(source, len(diagram.states), len(diagram.actions), mask)  # type: ignore[arg-type]
        return replace(diagram, policy=chosen.argmax(axis=1), chosen=chosen)
    if holds != "actions":
        return _checked(replace(diagram, v=table), table, 1)
    _checked(diagram, table, 2)
    known = np.where(np.isnan(table), -np.inf, table)
    v, policy, chosen = best_values(known, mask), greedy_actions(known, mask), best_actions(known, mask)
    return replace(diagram, v=v, q=table, policy=policy, chosen=chosen)


def _blank(problem: object) -> Diagram:
    if isinstance(problem, Model):
        return Diagram(problem.states, problem.actions, problem)
    task = problem if isinstance(problem, Task) else Task.of(problem)
    try:
        return _blank(task.need_model())
    except NoModelError:
        return Diagram(task.observations.labels, task.actions.labels, None)


def _checked(diagram: Diagram, table: np.ndarray, dimensions: int) -> Diagram:
    if table.shape != (shape := (len(diagram.states), len(diagram.actions))[:dimensions]):
        raise ValueError(f"this problem needs a table of shape {shape}, not {table.shape}")
    return diagram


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
