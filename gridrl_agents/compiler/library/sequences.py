"""Python's built-in functions of a sequence."""

from collections.abc import Callable, Iterable
from functools import cache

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


def _with_default(extreme: Callable) -> Callable:
    return compilable(lambda items, default: extreme(items) if len(items) else default)


WITH_DEFAULT = {max: _with_default(max), min: _with_default(min)}


@by_types
def columns(rows: types.IterableType) -> Callable | None:
    """`zip(*rows)`."""
    row = rows.iterator_type.yield_type
    if not isinstance(row, types.BaseTuple):
        return None

    def transposed(rows: list[tuple]) -> tuple:
        if not len(rows):
            raise ValueError("there are no rows to take apart")
        return _columns(rows, rows[0])

    return transposed


@by_types
def _columns(rows: types.IterableType, wanted: types.BaseTuple) -> Callable:
    """The last columns, as many as `wanted` has items."""
    place = len(rows.iterator_type.yield_type) - len(wanted)
    if len(wanted) == 1:
        return lambda rows, wanted: ([row[place] for row in rows],)
    return lambda rows, wanted: ([row[place] for row in rows],) + _columns(rows, wanted[1:])  # noqa: RUF005


@by_types
def map_tuple(function: types.Function, items: types.BaseTuple) -> Callable:
    """`map` over a tuple, whose items may differ in type."""
    if len(items) == 1:
        return lambda function, items: (function(items[0]),)
    return lambda function, items: (function(items[0]),) + map_tuple(function, items[1:])  # noqa: RUF005


@cache
def splitter(before: int, after: int) -> Callable:
    """The function that gives the parts for `first, *middle, last = items`."""

    @by_types
    def split(items: types.Type) -> Callable | None:
        if not isinstance(items, types.BaseTuple) or len(items) < before + after:
            return None
        end = len(items) - after
        return lambda items: items[:before] + (items[before:end],) + items[end:]  # noqa: RUF005

    return split


def extreme_by(items: Iterable[object], largest: bool, key: Callable) -> object:
    """`max` or `min` with a key. This is pasted into the rule, where `key` can read the rule's variables."""
    pool = list(items)
    if len(pool) == 0:
        raise ValueError("max() or min() was given an empty sequence")
    best, record = pool[0], key(pool[0])
    for i in range(1, len(pool)):
        value = key(pool[i])
        if value > record if largest else value < record:
            best, record = pool[i], value
    return best
