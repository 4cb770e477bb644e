"""How an algorithm declares its settings, and the tables and variables that a run keeps for it."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from gridrl_envs import checks

STATES = "n_states"
ACTIONS = "n_actions"
ROWS = "n_rows"  # grows as the run goes on; see Algorithm.rows_used
FEATURES = "_n_features"  # without features, each state counts as one

# The caller may give a schedule or None, but inside a rule the setting is always a plain number.
if TYPE_CHECKING:
    type Scheduled = Any
    type FloatOrNone = Any
else:
    Scheduled, FloatOrNone = float, float | None
type PolicyTable = str | np.ndarray  # "uniform", an action for each state, or probabilities
type StartValues = float | np.ndarray  # one for all entries of a table, or a table of them


@dataclass(frozen=True)
class Table:
    shape: tuple[int | str, ...]
    dtype: np.dtype
    fill: float | str
    when: str | None
    given: bool


@dataclass(frozen=True)
class Variable:
    initial: Any


def table(
    *shape: int | str,
    dtype: DTypeLike = float,
    fill: float | str = 0,
    when: str | None = None,
    given: bool = False,
) -> np.ndarray:
    """An array that each run has for itself, such as `table(STATES, ACTIONS, fill="q0")`.

    A size is STATES, ACTIONS, ROWS, a number or the name of a whole-number setting; `fill` is a number or a
    setting's name. The table is empty unless the flag named by `when` is true. A `given` table is supplied
    by the training loop and shared between runs.
    """
    if not shape or np.dtype(dtype).kind not in "biuf":
        raise TypeError("a table needs at least one size, and holds floats, ints or bools")
    shape = tuple(size if isinstance(size, str) else checks.integer("a size", size, 0) for size in shape)
    if not isinstance(fill, str | Real):
        raise TypeError(
            f"fill must be a number or the name of a setting, not {fill!r:.60}. "
            "For other starting values, fill the table in start_run(self)"
        )
    return Table(shape, np.dtype(dtype), fill, when, given)  # type: ignore[return-value]


def variable[T](initial: T) -> T:
    """A float, int or bool that each run has for itself, such as `variable(0.0)`."""
    if not isinstance(initial, int | float | np.uint64):
        raise TypeError(f"a variable starts as a float, an int or a bool, not {initial!r}")
    if type(initial) is int:
        checks.integer("a variable", initial, -(2**62), 2**62)
    return Variable(initial)  # type: ignore[return-value]


def setting(
    default: object, about: str, *, low: float = -1e12, high: float = 1e12, choices: Iterable[str] = ()
) -> Any:
    """A setting with a line of help and its valid values. `kappa: float = 0.1` declares one without them."""
    limits = {"about": about, "low": low, "high": high, "choices": tuple(choices)}
    return dataclasses.field(default=default, metadata=limits)


def fields_of(*classes: type) -> dict[str, dataclasses.Field]:
    """The settings that these classes declare or inherit."""
    return {f.name: f for cls in classes if dataclasses.is_dataclass(cls) for f in dataclasses.fields(cls)}
