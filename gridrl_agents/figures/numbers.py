"""The numbers of a figure, as one tidy table."""

from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_agents.studies import Results
from gridrl_agents.views.tables import grid_of

Numbers = dict[str, NDArray[Any]]


def rows(**columns: ArrayLike) -> Numbers:
    """A table of these columns. A single value is repeated down its column."""
    return dict(zip(columns, map(np.ravel, np.broadcast_arrays(*columns.values())), strict=True))


def cells(
    env: gym.Env, v: NDArray[np.float64], best: NDArray[np.bool_] | None = None, **labels: ArrayLike
) -> Numbers:
    """A row for each cell: its place, its value and, if given, the names of its `best` actions."""
    world = grid_of(env)
    y, x = np.divmod(np.arange(len(v)), world.width)
    table = rows(**labels, x=x, y=y, value=v)
    if best is not None:
        names = np.array(world.actions)
        acts = world.model.reachable
        table["best_actions"] = np.where(acts, [" ".join(names[row]) for row in best], "")
    return table


def curves(result: Mapping[str, Results], name: str, **labels: ArrayLike) -> Numbers:
    """One of a study's mean curves and its confidence band, with a `line` for each of the results."""
    tables = []
    for line, results in result.items():
        curve = results.curve(name)
        x = {curve.unit.removesuffix("s"): curve.x}
        tables.append(
            rows(**labels, line=line, **x, value=curve.mean, low=curve.low, high=curve.high, runs=curve.n)
        )
    return joined(tables)


def by_alpha(result: Mapping[str, Results], measure: str, **labels: ArrayLike) -> Numbers:
    """The mean of a measure in a study over a grid of step sizes, with a `line` for each agent."""
    tables = []
    for results in result.values():
        mean, low, high, runs, _ = results.mean(measure)
        place = {"line": results.agent, "alpha": results.settings["alpha"]}
        tables.append(rows(**labels, **place, value=mean, low=low, high=high, runs=runs))
    return joined(tables)


def where(table: Numbers, chosen: NDArray[np.bool_]) -> Numbers:
    """The rows of the table that are chosen."""
    return {name: column[chosen] for name, column in table.items()}


def joined(tables: Iterable[Numbers]) -> Numbers:
    """The tables one below another. A column that one of them lacks is NaN there, or empty text."""
    tables = list(tables)
    blanks = {name: "" if c.dtype.kind == "U" else np.nan for table in tables for name, c in table.items()}
    filled = [rows(**blanks | table) for table in tables]
    return {name: np.concatenate([table[name] for table in filled]) for name in blanks}
