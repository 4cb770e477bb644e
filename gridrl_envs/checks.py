"""Checks for arguments. Each returns the clean value, or raises an error that names the argument."""

import difflib
import math
import numbers
from collections.abc import Collection, Iterable

import numpy as np


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r:.60}")
    real = value if isinstance(value, int) else float(value)  # a huge int would overflow a float
    if not (low <= real <= high and abs(real) <= 1e308):
        raise ValueError(f"{name} must be a finite number{_between(low, high)}, not {value!s:.60}")
    return float(value)


def integer(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> int:
    """A whole number from `low` to `high`. A float such as 1e6 counts."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r:.60}")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number{_between(low, high)}, not {value!s:.60}")
    return int(value)


def flag(name: str, value: object) -> bool:
    """True or False, and nothing that merely looks true, such as the text "False"."""
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r:.60}")
    return bool(value)


def choice(name: str, value: object, choices: Iterable[str]) -> str:
    """One of `choices`."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {name} {value!r:.60}. {suggest(value, choices)}")
    return value


def keywords(owner: str, given: Iterable[str], known: Collection[str]) -> None:
    """Refuse a misspelt keyword with advice. It uses Python's own words, which some frameworks look for."""
    for key in given:
        if key not in known:
            raise TypeError(f"{owner} got an unexpected keyword argument {key!r}. {suggest(key, known)}")


def suggest(typed: object, choices: Iterable[str]) -> str:
    """A sentence with the nearest valid choice, if one is near, and the list of them all."""
    choices = list(dict.fromkeys(choices))
    return f"{did_you_mean(typed, choices)}Choose from: {', '.join(choices)}"


def did_you_mean(typed: object, choices: Iterable[str]) -> str:
    """A question that names the nearest choice and ends in a space, or "" if no choice is near."""
    by_lower_case = {option.lower(): option for option in choices}
    near = difflib.get_close_matches(str(typed)[:100].lower(), by_lower_case, n=1)
    return f"Did you mean {by_lower_case[near[0]]!r}? " if near else ""


def _between(low: float, high: float) -> str:
    least, most = (f"{end:,}" if isinstance(end, int) else f"{end:g}" for end in (low, high))
    if high == math.inf:
        return "" if low == -math.inf else f" of at least {least}"
    return f" from {least} to {most}"
