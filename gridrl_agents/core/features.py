"""Features: the numbers x(s) by which a linear method sees a state (Sutton & Barto, section 9.5).

They are functions of a state's coordinates: (x, y) on a grid, the parts of a tuple, or the number itself.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_envs import checks

MOST_ENTRIES = 200_000_000  # states times the features that are active in each
MOST_FEATURES = 10_000_000


class Basis(NamedTuple):
    """The features of every state. A sparse basis lists only those that are active in each."""

    size: int  # the number of features
    values: NDArray[np.float64] | None  # (states, active); None if every active feature is 1
    indices: NDArray[np.int32] | None = None  # (states, active); None if all features are listed, in order

    @classmethod
    def of_array(cls, table: np.ndarray, n_states: int) -> Basis:
        if table.ndim != 2 or len(table) != n_states or not table.size or not np.isfinite(table).all():
            raise ValueError(f"features must be finite numbers of shape ({n_states}, d), not {table.shape}")
        values = np.ascontiguousarray(table, np.float64)
        active = max(1, np.count_nonzero(table, axis=1).max())
        if 4 * active > table.shape[1]:
            return cls(table.shape[1], values)
        indices = np.argsort(values == 0, axis=1, kind="stable")[:, :active]
        return cls(table.shape[1], np.take_along_axis(values, indices, axis=1), indices.astype(np.int32))

    @property
    def n_active(self) -> int:
        listed = self.values if self.indices is None else self.indices
        assert listed is not None
        return listed.shape[1]

    @property
    def is_binary(self) -> bool:
        return self.values is None or bool(((self.values == 0) | (self.values == 1)).all())

    @property
    def mean_square(self) -> float:
        """The mean of x(s) . x(s) over the states. A step size should be well below 1 over this."""
        return self.n_active if self.values is None else float(np.square(self.values).sum(axis=1).mean())

    def dense(self) -> NDArray[np.float64]:
        """(states, features)."""
        if self.indices is None:
            return np.asarray(self.values)
        table = np.zeros((len(self.indices), self.size))
        np.put_along_axis(table, self.indices, 1.0 if self.values is None else self.values, axis=1)
        return table


class Coordinates(NamedTuple):
    """The position of each state, from which its features are made."""

    points: NDArray[np.float64]  # (states, axes)
    inhabited: NDArray[np.bool_]  # (states,): those that an agent can act in, which set the scale

    def scaled(self) -> NDArray[np.float64]:
        """From 0 to 1 along each axis on which the states differ."""
        offsets, spans = self._offsets()
        return (offsets / np.where(spans > 0, spans, 1)).clip(0, 1)

    def binned(self, bins: int) -> NDArray[np.int64]:
        """Which of so many equal bins each state is in, along each axis on which the states differ."""
        offsets, spans = self._offsets()
        spans = spans + (offsets == offsets.round()).all(axis=0)  # each whole number is one unit wide
        return np.floor(offsets * bins / spans).clip(0, bins - 1).astype(np.int64)

    def _offsets(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        points = self.points[self.inhabited] if self.inhabited.any() else self.points
        low, spans = points.min(axis=0), np.ptp(points, axis=0)
        axes = np.flatnonzero(spans) if spans.any() else [0]
        return (self.points - low)[:, axes], spans[axes]


class Features:
    """A way to make features from coordinates. Pass one, or a (states, d) array, as `features=`."""

    __dataclass_fields__: ClassVar[dict]

    def basis(self, where: Coordinates) -> Basis:
        raise NotImplementedError("use Aggregation, Polynomial, Fourier or Tiles")

    def _check_size(self, size: int, entries: int) -> None:
        if size > MOST_FEATURES or entries > MOST_ENTRIES:
            raise ValueError(
                f"{self} would make {size:,} features here, with {entries:,} entries over all states; "
                f"the limits are {MOST_FEATURES:,} and {MOST_ENTRIES:,}"
            )


@dataclass(frozen=True, repr=False, init=False)
class Aggregation(Features):
    """States in a group share a value (section 9.3).

    `groups` is how many equal parts each coordinate is cut into, or a list with each state's group.
    """

    groups: int | tuple[int, ...]

    def __init__(self, groups: int | Iterable[int]) -> None:
        if isinstance(groups, Iterable):
            groups = tuple(checks.integer("a group", group, 0, MOST_FEATURES - 1) for group in groups)
        else:
            groups = checks.integer("groups", groups, 1, MOST_FEATURES)
        object.__setattr__(self, "groups", groups)

    def __repr__(self) -> str:
        return f"Aggregation({self.groups if isinstance(self.groups, int) else '[...]'})"

    def basis(self, where: Coordinates) -> Basis:
        if isinstance(self.groups, int):
            bins = where.binned(self.groups)
            self._check_size(size := self.groups ** bins.shape[1], len(bins))
            groups = np.ravel_multi_index(tuple(bins.T), (self.groups,) * bins.shape[1])
        elif len(self.groups) == len(where.points):
            groups, size = np.array(self.groups), max(self.groups) + 1
        else:
            raise ValueError(
                f"Aggregation lists {len(self.groups):,} groups for {len(where.points):,} states"
            )
        return Basis(size, None, np.asarray(groups, np.int32)[:, None])


@dataclass(frozen=True, repr=False)
class Polynomial(Features):
    """Every product of powers of the coordinates, up to a total degree of `order` (section 9.5.1).

    On a grid, order 2 is 1, x, y, x^2, xy, y^2. The coordinates run from 0 to 1 or, if `centred`, as in
    Zhao's chapter 8, from -1 to 1.
    """

    order: int
    centred: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", checks.integer("order", self.order, 0, 1000))
        checks.flag("centred", self.centred)

    def __repr__(self) -> str:
        return f"Polynomial({self.order}, centred=True)" if self.centred else f"Polynomial({self.order})"

    def basis(self, where: Coordinates) -> Basis:
        x = 2 * where.scaled() - 1 if self.centred else where.scaled()
        self._check_size(size := math.comb(self.order + x.shape[1], self.order), size * len(x))
        axes, degrees = range(x.shape[1]), range(self.order + 1)
        terms = (term for degree in degrees for term in itertools.combinations_with_replacement(axes, degree))
        return Basis(size, np.stack([x[:, list(term)].prod(axis=1) for term in terms], axis=1))


@dataclass(frozen=True, repr=False)
class Fourier(Features):
    """cos(pi c . x) for every c whose parts are from 0 to `order`, with x from 0 to 1 (section 9.5.2)."""

    order: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", checks.integer("order", self.order, 0, 100_000))

    def __repr__(self) -> str:
        return f"Fourier({self.order})"

    def basis(self, where: Coordinates) -> Basis:
        x = where.scaled()
        self._check_size(size := (self.order + 1) ** x.shape[1], size * len(x))
        frequencies = np.array(list(itertools.product(range(self.order + 1), repeat=x.shape[1])))
        return Basis(size, np.cos(np.pi * x @ frequencies.T))


@dataclass(frozen=True, repr=False)
class Tiles(Features):
    """Tile coding (section 9.5.4): `tilings` shifted grids, with `tiles` tiles across each coordinate.

    One tile of each tiling is active, so the book divides alpha by `tilings`. It works on a bounded Box too.
    """

    tilings: int = 8
    tiles: int = 8

    def __post_init__(self) -> None:
        for name in ("tilings", "tiles"):
            object.__setattr__(self, name, checks.integer(name, getattr(self, name), 1, 1_000_000))

    def __repr__(self) -> str:
        return f"Tiles({self.tilings}, {self.tiles})"

    def basis(self, where: Coordinates) -> Basis:
        # Each tiling is shifted by a whole number of cells in a lattice that is `tilings` times finer.
        cells = where.binned(self.tilings * self.tiles)
        shape = (self.tiles + (self.tilings > 1),) * cells.shape[1]  # a shifted tiling needs one tile more
        self._check_size(size := self.tilings * math.prod(shape), self.tilings * len(cells))
        # Shifts of 1, 3, 5... keep the tiles off the diagonal.
        odd_numbers = 2 * np.arange(cells.shape[1]) + 1
        indices = np.empty((len(cells), self.tilings), np.int32)
        for tiling in range(self.tilings):
            tiles = (cells + tiling * odd_numbers % self.tilings) // self.tilings
            indices[:, tiling] = tiling * math.prod(shape) + np.ravel_multi_index(tuple(tiles.T), shape)
        return Basis(size, None, indices)


FEATURES: dict[str, type[Features]] = {
    "aggregation": Aggregation,
    "polynomial": Polynomial,
    "fourier": Fourier,
    "tiles": Tiles,
}
