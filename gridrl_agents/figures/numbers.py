"""The numbers of a figure, as one tidy table."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.views.tables import grid_of

Numbers = dict[str, NDArray[Any]]


def rows(**columns: Any) -> Numbers:
    """A table of these columns. A single value is repeated down its column."""
    return dict(zip(columns, map(np.ravel, np.broadcast_arrays(*columns.values())), strict=True))


def cells(env: Any, v: NDArray[Any], best: NDArray[np.bool_] | None = None, **labels: Any) -> Numbers:
    """A row for each cell: its place, its value and, if given, the names of its `best` actions."""
    world = grid_of(env)
    y, x = np.divmod(np.arange(len(v)), world.width)
    table = rows(**labels, x=x, y=y, value=v)
    if best is not None:
        names = np.array(world.actions)
        acts = world.model.reachable
        table["best_actions"] = np.where(acts, [" ".join(names[row]) for row in best], "")
    return table


def joined(tables: Iterable[Numbers]) -> Numbers:
    """The tables one below another. A column that one of them lacks is NaN there, or empty text."""
    tables = list(tables)
    blanks = {name: "" if c.dtype.kind == "U" else np.nan for table in tables for name, c in table.items()}
    filled = [rows(**blanks | table) for table in tables]
    return {name: np.concatenate([table[name] for table in filled]) for name in blanks}
