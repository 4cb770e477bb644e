"""Python's built-in functions of a sequence."""

from collections.abc import Callable, Iterable

import numpy as np
from numba import types

from gridrl_agents.compiler.library.buffers import BufferType, turned
from gridrl_agents.compiler.library.defining import by_types, compilable, is_number
from gridrl_agents.compiler.library.guards import add_whole


@by_types
def backwards(sequence: types.Type) -> Callable | None:
    """`reversed`."""
    if isinstance(sequence, types.RangeType):
        return _range_backwards
    if isinstance(sequence, BufferType):
        return lambda sequence: turned(sequence)
    if isinstance(sequence, types.Array | types.List | types.BaseTuple):
        return lambda sequence: sequence[::-1]
    return None


def _range_backwards(sequence: range) -> range:
    start, step = sequence.start, sequence.step
    return range(start + (len(sequence) - 1) * step, start - step, -step)


@by_types
def total(items: types.Type, start: types.Type | None = None) -> Callable | None:
    """`sum`."""
    if isinstance(items, types.Tuple):  # of mixed numbers
        return lambda items, start=0: total(np.array(items), start)
    if not isinstance(items, types.IterableType):
        return None

    def of_numbers(items: Iterable[float], start: float = 0) -> float:
        result = start
        for item in items:
            result = _add(result, item)
        return result

    def of_arrays(items: list[np.ndarray], start: float = 0) -> np.ndarray:
        if not len(items):
            raise ValueError("compiled code cannot sum no arrays at all")
        result = start + items[0]
        for i in range(1, len(items)):
            result = result + items[i]
        return result

    item = items.iterator_type.yield_type
    if isinstance(getattr(item, "dtype", item), types.Integer) and getattr(item, "dtype", item).bitwidth < 64:
        return None  # NumPy's small ints would wrap around
    return of_numbers if is_number(item) else of_arrays


@by_types
def _add(a: types.Type, b: types.Type) -> Callable:
    if isinstance(a, types.Integer) and isinstance(b, types.Integer):
        return lambda a, b: add_whole(a, b)
    return lambda a, b: a + b


@compilable
def any_of(items: Iterable[object]) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@compilable
def all_of(items: Iterable[object]) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


# The next two are pasted into the rule, where `key` can be a lambda that reads the rule's variables.


def max_by(items: Iterable[object], key: Callable) -> object:
    pool = list(items)
    if len(pool) == 0:
        raise ValueError("max() was given an empty sequence")
    best, top = pool[0], key(pool[0])
    for i in range(1, len(pool)):
        value = key(pool[i])
        if value > top:
            best, top = pool[i], value
    return best


def min_by(items: Iterable[object], key: Callable) -> object:
    pool = list(items)
    if len(pool) == 0:
        raise ValueError("min() was given an empty sequence")
    best, least = pool[0], key(pool[0])
    for i in range(1, len(pool)):
        value = key(pool[i])
        if value < least:
            best, least = pool[i], value
    return best
