"""Schedules, which any float setting can follow. A plain number is the constant schedule."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from gridrl_envs import checks

LINEAR, EXPONENTIAL, INVERSE, LISTED = 1.0, 2.0, 3.0, 4.0
TIME_UNITS = ("episodes", "steps")
MOST_LISTED = 10_000_000


def planned_value(plan: NDArray[np.float64], n: int) -> float:
    """The value of a schedule, given as its `plan`, after `n` episodes, steps or visits."""
    shape, start, end, pace = plan[0], plan[1], plan[2], plan[3]
    if shape == LINEAR:
        return end if n >= pace else start + (end - start) * n / pace
    if shape == LISTED:
        return end if n >= pace else plan[4 + n]
    value = start * math.pow(pace, float(n)) if shape == EXPONENTIAL else start / math.pow(n + 1.0, pace)
    return value if value > end else end


class Schedule:
    """A value that goes from `start` to `end` as a run goes on. It never depends on the run's budget."""

    __dataclass_fields__: ClassVar[dict]
    start: float
    end: float
    unit: str

    def __call__(self, n: int) -> float:
        """The value after `n` episodes, steps or visits."""
        return float(planned_value(self.plan, checks.integer("n", n, 0)))

    def __repr__(self) -> str:
        """Short enough for a legend."""
        rest = [(field.name, getattr(self, field.name)) for field in fields(self)[2:]]
        named = "".join(f", {name}={value!r}" for name, value in rest if value != "episodes")
        return f"{type(self).__name__}({self.start}, {self.end}{named})"

    @property
    def plan(self) -> NDArray[np.float64]:
        """The schedule as numbers, which is how compiled code reads it: its shape, start, end and pace."""
        raise NotImplementedError("use Linear, Exponential, Visits or Listed")

    @property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest value."""
        return min(self.start, self.end), max(self.start, self.end)

    def _check_falling(self) -> None:
        if checks.number("start", self.start, 0) < checks.number("end", self.end, 0):
            raise ValueError(f"this schedule falls, so end ({self.end}) cannot exceed start ({self.start})")


@dataclass(frozen=True, repr=False)
class Linear(Schedule):
    """A straight line from `start` to `end` over the first `over` episodes (or steps), then `end`."""

    start: float
    end: float
    over: int
    unit: str = "episodes"

    def __post_init__(self) -> None:
        checks.number("start", self.start)
        checks.number("end", self.end)
        checks.integer("over", self.over, 1, 10**15)
        checks.choice("unit", self.unit, TIME_UNITS)

    @property
    def plan(self) -> NDArray[np.float64]:
        return np.array([LINEAR, self.start, self.end, self.over], float)


@dataclass(frozen=True, repr=False)
class Exponential(Schedule):
    """`start`, multiplied by `decay` after each episode (or step), and never below `end`."""

    start: float
    end: float = 0.0
    decay: float = 0.99
    unit: str = "episodes"

    def __post_init__(self) -> None:
        self._check_falling()
        checks.number("decay", self.decay, 0, 1)
        checks.choice("unit", self.unit, TIME_UNITS)

    @property
    def plan(self) -> NDArray[np.float64]:
        return np.array([EXPONENTIAL, self.start, self.end, self.decay], float)


@dataclass(frozen=True, repr=False)
class Visits(Schedule):
    """`start / N ** power` at the N-th visit, and never below `end`.

    For alpha, N counts visits to the state-action pair (to the state, in prediction); for any other setting,
    to the state. A power above 0.5 and up to 1 meets the conditions for convergence (Sutton & Barto,
    equation 2.7).
    """

    start: float = 1.0
    end: float = 0.0
    power: float = 1.0
    unit = "visits"

    def __post_init__(self) -> None:
        self._check_falling()
        checks.number("power", self.power, 0, 10)

    @property
    def plan(self) -> NDArray[np.float64]:
        return np.array([INVERSE, self.start, self.end, self.power], float)


@dataclass(frozen=True, repr=False, init=False)
class Listed(Schedule):
    """The given values, one for each episode (or step, or visit). The last one holds from then on."""

    values: tuple[float, ...]
    unit: str

    def __init__(self, values: Iterable[float], unit: str = "episodes") -> None:
        given = np.asarray(list(values) if isinstance(values, Iterable) else values)
        if given.ndim != 1 or given.dtype.kind not in "iuf" or not np.isfinite(given).all():
            raise TypeError(f"Listed takes a list of finite numbers, not {values!r:.60}")
        checks.integer("the number of values", len(given), 1, MOST_LISTED)
        values = tuple(given.astype(float).tolist())
        unit = checks.choice("unit", unit, [*TIME_UNITS, "visits"])
        vars(self).update(values=values, unit=unit, start=values[0], end=values[-1])

    def __call__(self, n: int) -> float:
        return self.values[min(checks.integer("n", n, 0), len(self.values) - 1)]

    def __repr__(self) -> str:
        shown = [f"{value:g}" for value in self.values[:4]]
        shown[3:] = [f"... {self.end:g}"] if len(self.values) > 4 else shown[3:]
        return f"Listed([{', '.join(shown)}]{'' if self.unit == 'episodes' else f', unit={self.unit!r}'})"

    @property
    def plan(self) -> NDArray[np.float64]:
        return np.array([LISTED, self.start, self.end, len(self.values), *self.values])

    @property
    def extremes(self) -> tuple[float, float]:
        return min(self.values), max(self.values)


SCHEDULES: dict[str, type[Schedule]] = {
    "linear": Linear,
    "exponential": Exponential,
    "visits": Visits,
    "listed": Listed,
}
