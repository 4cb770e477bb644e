"""Where the cells of a map lie in a picture."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gridrl_envs.render.shapes import Point


class Grid(NamedTuple):
    x: int  # of the top left corner, in pixels
    y: int
    cell: float  # the side of a cell: whole, unless it is only a few pixels
    columns: int
    rows: int

    @property
    def width(self) -> int:
        return max(1, round(self.cell * self.columns))

    @property
    def height(self) -> int:
        return max(1, round(self.cell * self.rows))

    def places(self, states: ArrayLike, across: float = 0.5, down: float = 0.5) -> list[Point]:
        """One point in the cell of each state: its centre, unless told how far across and down."""
        rows, columns = np.divmod(np.asarray(states, np.int64) % (self.rows * self.columns), self.columns)
        xs, ys = self.x + (columns + across) * self.cell, self.y + (rows + down) * self.cell
        return list(zip(xs.tolist(), ys.tolist(), strict=True))

    def cell_at(self, x: float, y: float) -> tuple[int, int] | None:
        """The position (x, y) of the cell under a pixel, if there is one."""
        column, row = int((x - self.x) // self.cell), int((y - self.y) // self.cell)
        return (column, row) if 0 <= column < self.columns and 0 <= row < self.rows else None
