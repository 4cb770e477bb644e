"""How an algorithm declares its settings, and the tables and variables that a run keeps for it."""

import dataclasses
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gridrl_agents.core.schedules import Schedule
from gridrl_envs import checks

T = TypeVar("T")

STATES = "n_states"
ACTIONS = "n_actions"
ROWS = "n_rows"  # grows as the run goes on; see Algorithm.rows_used


@dataclass(frozen=True)
class Table:
    shape: tuple[int | str, ...]
    dtype: np.dtype[Any]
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
) -> NDArray[Any]:
    """An array that each run has for itself, such as `table(STATES, ACTIONS, fill="q0")`.

    A size is STATES, ACTIONS, ROWS, a number or the name of a whole-number setting; `fill` is a number or a
    setting's name. The table is empty unless the flag named by `when` is true. A `given` table is supplied
    by the training loop and shared between runs.
    """
    if not shape or np.dtype(dtype).kind not in "biuf":
        raise TypeError("a table needs at least one size, and holds floats, ints or bools")
    shape = tuple(size if isinstance(size, str) else checks.integer("a size", size, 0) for size in shape)
    if not isinstance(fill, str | Real):
        raise TypeError(f"fill must be a number or the name of a setting, not {fill!r:.60}")
    return Table(shape, np.dtype(dtype), fill, when, given)  # type: ignore[return-value]


def variable(initial: T) -> T:
    """A float, int or bool that each run has for itself, such as `variable(0.0)`."""
    if not isinstance(initial, int | float | np.uint64):
        raise TypeError(f"a variable starts as a float, an int or a bool, not {initial!r}")
    if type(initial) is int:
        checks.integer("a variable", initial, -(2**62), 2**62)
    return Variable(initial)  # type: ignore[return-value]


def setting(default: Any, about: str, *, low: float = -1e12, high: float = 1e12, choices: Any = ()) -> Any:
    """A setting with a line of help and its valid values. `kappa: float = 0.1` declares one without them."""
    limits = {"about": about, "low": low, "high": high, "choices": tuple(choices)}
    return dataclasses.field(default=default, metadata=limits)


def fields_of(*classes: type) -> dict[str, dataclasses.Field[Any]]:
    """The settings that these classes declare or inherit."""
    return {
        name: field for cls in classes for name, field in getattr(cls, "__dataclass_fields__", {}).items()
    }


def kinds_of(field: dataclasses.Field[Any]) -> set[str]:
    """The names of the types in a setting's annotation, such as {"float", "None"}."""
    annotation = getattr(field.type, "__name__", str(field.type))
    if annotation in ("Optional", "Union"):
        annotation = str(field.type).replace("typing.Optional[", "None|").replace("typing.Union[", "")
    parts = annotation.replace(",", "|").split("|")
    return {part.strip(" ]").rpartition(".")[2] for part in parts}


def checked(field: dataclasses.Field[Any], value: Any) -> Any:
    """The value of a setting in its declared type, or an error that says what is wrong with it."""
    name, kinds = field.name, kinds_of(field)
    low, high = field.metadata.get("low", -1e300), field.metadata.get("high", 1e300)
    if value is None and "None" in kinds:
        return None
    if isinstance(value, Schedule):
        if name not in ("alpha", "epsilon", "temperature"):
            raise TypeError(f"{name} cannot follow a schedule; alpha, epsilon and temperature can")
        checks.number(f"the start of {name}", value.start, low, high)
        checks.number(f"the end of {name}", value.end, low, high)
        return value
    if field.metadata.get("choices"):
        return checks.choice(name, value, field.metadata["choices"])
    if "float" in kinds:
        return checks.number(name, value, low, high)
    if "int" in kinds:
        return checks.integer(name, value, max(low, -(2**62)), min(high, 2**62))
    if "bool" in kinds:
        return checks.flag(name, value)
    if "PolicyTable" in kinds and isinstance(value, str):
        return checks.choice(name, value, ["uniform"])
    if "PolicyTable" in kinds or isinstance(value, np.ndarray):
        frozen = np.array(value, order="C")
        if frozen.dtype.kind not in "biuf" or not frozen.ndim:
            raise TypeError(f"{name} must be a table of numbers, such as run.policy, not {value!r:.60}")
        frozen.flags.writeable = False
        return frozen
    return value
