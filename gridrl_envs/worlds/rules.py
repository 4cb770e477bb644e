"""The rules that a world may state, and their checks."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeGuard

import numpy as np

from gridrl_envs import checks
from gridrl_envs.models import MAX_REWARD

MOVES = {
    "up": (0, -1),
    "right": (1, 0),
    "down": (0, 1),
    "left": (-1, 0),
    "up-right": (1, -1),
    "down-right": (1, 1),
    "down-left": (-1, 1),
    "up-left": (-1, -1),
    "stay": (0, 0),
}
_NAMES = tuple(MOVES)
_ACTION_SETS = {4: _NAMES[:4], 5: (*_NAMES[:4], "stay"), 8: _NAMES[:8], 9: _NAMES}

DEFAULT_REWARDS = {"step": -1.0, "goal": 0.0, "forbidden": -10.0, "cliff": -100.0}
MAX_WIND = 1000


def reward(name: str, value: object) -> float:
    """One reward."""
    return checks.number(name, value, -MAX_REWARD, MAX_REWARD)


def rewards(given: object) -> dict[str, float]:
    """The default rewards with these in their place. `bump` is left out while it follows `step`."""
    given = table("rewards", {} if given is None else given, [*DEFAULT_REWARDS, "bump"])
    return DEFAULT_REWARDS | {name: reward(f"rewards[{name!r}]", value) for name, value in given.items()}


def actions(given: object) -> tuple[str, ...]:
    """Action names, from a list of them or from the size of a usual set."""
    if not is_list(given):
        if not isinstance(given, int | np.integer) or given not in _ACTION_SETS:
            raise ValueError(f"actions must be 4, 5, 8, 9 or a list of action names, not {given!r:.60}")
        return _ACTION_SETS[int(given)]
    names = tuple(str(checks.choice("action", name, MOVES)) for name in given)
    if not names or len(set(names)) < len(names):
        raise ValueError(f"actions must name at least one action, and none twice, not {given!r:.100}")
    return names


def wind(given: object, width: int) -> tuple[int, ...]:
    """The wind of each column."""
    if given is None:
        return (0,) * width
    if not is_list(given) or len(given) != width:
        raise ValueError(f"wind must list one strength for each of the {width} columns, not {given!r:.60}")
    return tuple(checks.integer(f"wind[{x}]", push, -MAX_WIND, MAX_WIND) for x, push in enumerate(given))


def position(name: str, given: object, width: int, height: int) -> tuple[int, int]:
    """An [x, y] on a map of this size."""
    if not is_list(given) or len(given) != 2:
        raise ValueError(f"{name} must be a position [x, y], not {given!r:.60}")
    x, y = (checks.integer(f"each part of {name}", part) for part in given)
    if not (0 <= x < width and 0 <= y < height):
        raise ValueError(f"{name} [{x}, {y}] is off the map: x is 0 to {width - 1}, y is 0 to {height - 1}")
    return x, y


def table(name: str, given: object, keys: Collection[str]) -> Mapping[str, object]:
    """A dict with none but these keys."""
    if not isinstance(given, Mapping):
        raise TypeError(f"{name} must be a dict (in a file, a table), not {given!r:.60}")
    for key in given:
        if key not in keys:
            raise ValueError(f"unknown key {key!r:.60} in {name}. {checks.suggest(key, keys)}")
    return given


def is_list(value: object) -> TypeGuard[Sequence[object]]:
    """Whether this is a list, or what people use for one."""
    return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim > 0)
