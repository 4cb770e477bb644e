"""Schedules for alpha, epsilon and the temperature. A plain number is the constant schedule."""

import math
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gridrl_envs import checks

LINEAR, EXPONENTIAL, INVERSE = 1.0, 2.0, 3.0


def planned_value(plan: Any, n: int) -> float:
    """The value of a schedule, given as its `plan`, after `n` episodes, steps or visits."""
    shape, start, end, pace = plan[0], plan[1], plan[2], plan[3]
    if shape == LINEAR:
        return end if n >= pace else start + (end - start) * n / pace
    value = start * math.pow(pace, float(n)) if shape == EXPONENTIAL else start / math.pow(n + 1.0, pace)
    return value if value > end else end


@dataclass(frozen=True, repr=False)
class Schedule:
    """A value that goes from `start` to `end` as a run goes on. It never depends on the run's budget."""

    start: float
    end: float
    shape: ClassVar[float]

    def __post_init__(self) -> None:
        checks.number("start", self.start, 0)
        checks.number("end", self.end, 0)
        if self.shape != LINEAR and self.end > self.start:
            raise ValueError(f"this schedule falls, so end ({self.end}) cannot exceed start ({self.start})")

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
        """The schedule as four numbers, which is how compiled code reads it."""
        return np.array([self.shape, self.start, self.end, self.pace], float)

    @property
    def pace(self) -> float:
        """The number that sets how fast the value changes."""
        raise NotImplementedError("use Linear, Exponential or Visits")


@dataclass(frozen=True, repr=False)
class Linear(Schedule):
    """A straight line from `start` to `end` over the first `over` episodes (or steps), then `end`."""

    over: int
    unit: str = "episodes"
    shape = LINEAR

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("over", self.over, 1, 10**15)
        checks.choice("unit", self.unit, ["episodes", "steps"])

    @property
    def pace(self) -> float:
        return self.over


@dataclass(frozen=True, repr=False)
class Exponential(Schedule):
    """`start`, multiplied by `decay` after each episode (or step), and never below `end`."""

    end: float = 0.0
    decay: float = 0.99
    unit: str = "episodes"
    shape = EXPONENTIAL

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("decay", self.decay, 0, 1)
        checks.choice("unit", self.unit, ["episodes", "steps"])

    @property
    def pace(self) -> float:
        return self.decay


@dataclass(frozen=True, repr=False)
class Visits(Schedule):
    """`start / N ** power` at the N-th visit, and never below `end`.

    For alpha, N counts visits to the state-action pair (to the state, in prediction); for epsilon and the
    temperature, to the state. A power above 0.5 and up to 1 meets the conditions for convergence
    (Sutton & Barto, equation 2.7).
    """

    start: float = 1.0
    end: float = 0.0
    power: float = 1.0
    unit: ClassVar[str] = "visits"
    shape = INVERSE

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("power", self.power, 0, 10)

    @property
    def pace(self) -> float:
        return self.power


SCHEDULES: dict[str, type[Schedule]] = {"linear": Linear, "exponential": Exponential, "visits": Visits}


def unit_of(value: Any) -> str | None:
    """What a setting counts: "episodes", "steps" or "visits", or None if it is constant."""
    return getattr(value, "unit", None)


def plan_of(value: Any) -> NDArray[np.float64]:
    """The plan of a setting. A constant's is never read."""
    return value.plan if isinstance(value, Schedule) else np.zeros(0)
