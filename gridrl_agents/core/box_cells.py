"""Numbering the points of a bounded Box by the cell of a lattice that they fall in."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from gridrl_envs import checks
from gridrl_envs.envs.spaces import Numbering
from gridrl_envs.models import Lattice

MOST_CELLS = 5_000_000


class BoxCells(Numbering):
    """Cuts each axis into `across` cells. A tile coding depends on a point only through such a cell."""

    def __init__(self, box: spaces.Box, across: int) -> None:
        if not box.is_bounded():
            raise ValueError(
                f"Tiles needs a Box with finite bounds, not {box!r:.200}. Give it bounds, as with "
                "gymnasium.wrappers.TransformObservation; a point beyond them counts as on the edge"
            )
        if across**box.low.size > MOST_CELLS:
            raise ValueError(
                f"(tilings x tiles) to the power of the Box's {box.low.size} dimensions is "
                f"{across**box.low.size:,} cells, and the limit is {MOST_CELLS:,}. Use fewer of either"
            )
        self.space, self.role, self.order, self.is_identity = box, "observation", "C", False
        self.across, self.sizes, self.n = across, (across,) * box.low.size, across**box.low.size
        self._shape, self._low = box.shape, box.low.ravel().astype(np.float64)
        widths = box.high.ravel() - self._low
        self._scale = across / np.where(widths > 0, widths, np.inf)

    @cached_property
    def labels(self) -> Lattice:
        return Lattice(self.sizes, axes=tuple(f"cell along state[{axis}]" for axis in range(len(self.sizes))))

    def numbers(self, elements: object) -> NDArray[np.intp]:
        points = np.asarray(elements, np.float64)
        batch = points.shape[: points.ndim - len(self._shape)]
        if points.shape != batch + self._shape or np.isnan(points).any():
            raise ValueError(f"the observation {elements!r:.80} is not in the space {self.space}")
        cells = ((points.reshape(*batch, -1) - self._low) * self._scale).clip(0, self.across - 1)
        return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(cells.astype(np.intp), -1, 0)), self.sizes))

    def elements(self, numbers: int | np.integer | np.ndarray) -> np.ndarray:
        """The middle of each cell."""
        cells = np.stack(np.unravel_index(numbers, self.sizes), axis=-1) + 0.5
        points = self._low + np.divide(cells, self._scale, out=np.zeros_like(cells), where=self._scale > 0)
        return points.reshape(np.shape(numbers) + self._shape).astype(self.space.dtype)

    @cached_property
    def number(self) -> Callable[[object], int]:
        """NumPy is slow on a single small array, so this works on plain numbers."""
        axes, across = list(zip(self._low.tolist(), self._scale.tolist(), strict=True)), self.across

        def number(element: object) -> int:
            found = 0
            try:
                for x, (low, scale) in zip(np.ravel(element).tolist(), axes, strict=True):  # type: ignore[call-overload]
                    found = found * across + min(max(int((x - low) * scale), 0), across - 1)
            except ValueError, OverflowError:
                return int(self.numbers(element))  # which says what is wrong
            return found

        return number

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BoxCells) and (self.space, self.across) == (other.space, other.across)

    def __reduce__(self) -> tuple:
        return BoxCells, (self.space, self.across)

    @classmethod
    def from_json(cls, data: dict, across: int) -> BoxCells:  # type: ignore[override]
        low, high = (np.array(data["space"][end], data["space"]["dtype"]) for end in ("low", "high"))
        return cls(spaces.Box(low, high, dtype=low.dtype.type), checks.integer("cells", across, 1))
