"""Turning what a caller gives into arrays that compiled code may trust."""

import numpy as np

MAX_OUTCOMES = 120_000_000
MAX_REWARD = 1e12

_ACCEPTED = {"f": ("biuf", "numbers"), "i": ("iuf", "whole numbers"), "b": ("biuf", "True or False")}


class HandedOver(np.ndarray):
    """`array.view(HandedOver)` promises that nobody else keeps the array, which spares copying it."""


def sealed(array: np.ndarray) -> np.ndarray:
    """A read-only view of an array that nobody else keeps."""
    array.flags.writeable = False
    return array.view()


def checked_copy(name: str, value: object, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    """A contiguous read-only copy of `value`, which must have this shape and lose nothing as `dtype`."""
    given = numeric(name, value, np.dtype(dtype).kind)
    if given.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {given.shape}")
    with np.errstate(invalid="ignore", over="ignore"):
        array: np.ndarray = given.astype(dtype, order="C", copy=not isinstance(value, HandedOver))
    if array.dtype.kind != "f" and array.dtype != given.dtype and (wrong := array != given).any():
        raise ValueError(f"{name} cannot hold {given[wrong][0]}: it takes {_ACCEPTED[array.dtype.kind][1]}")
    return sealed(array)


def numeric(name: str, value: object, kind: str = "f") -> np.ndarray:
    """`value` as an array of numbers, without copying it."""
    kinds, words = _ACCEPTED[kind]
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be an array of {words}, but its rows differ in length") from None
    if array.dtype.kind not in kinds:
        raise TypeError(f"{name} must be an array of {words}, not {value!r:.60}")
    return array


def first_outside(array: np.ndarray, low: float, high: float) -> int | None:
    """The index of the first entry that is NaN or not from `low` to `high`, if there is one."""
    if array.size == 0 or (array.min() >= low and array.max() <= high):
        return None
    return int(np.argmin((array >= low) & (array <= high)))


def running_sums(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Cumulative sums that begin anew at each offset. Differences of one long sum would be less exact."""
    if len(values) == len(offsets) - 1:
        return values
    firsts, counts = offsets[:-1], offsets[1:] - offsets[:-1]
    if (counts == counts[0]).all():
        return values.reshape(len(counts), -1).cumsum(axis=1).ravel()
    sums = values.copy()
    for count in np.unique(counts[counts > 1]):
        places = firsts[counts == count, None] + np.arange(count)
        sums[places] = values[places].cumsum(axis=1)
    return sums


def check_outcome_count(count: int, advice: str = "") -> None:
    """Refuse a model that is too large, before it is allocated."""
    if count > MAX_OUTCOMES:
        raise ValueError(f"the model would have {count:,} outcomes; the limit is {MAX_OUTCOMES:,}{advice}")
