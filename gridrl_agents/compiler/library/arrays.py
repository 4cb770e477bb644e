"""Making arrays, and changing them element by element."""

import math
from collections.abc import Callable

import numpy as np
from numba import types

from gridrl_agents.compiler.library.defining import by_types, compilable, is_none, is_number
from gridrl_agents.compiler.library.guards import apart_from, check_fits


@by_types
def as_array(a: types.Type) -> Callable | None:
    """`np.asarray`."""
    if isinstance(a, types.Array):
        return lambda a: a
    if isinstance(a, types.List | types.UniTuple) and isinstance(a.dtype, types.Array):
        return _stack
    if isinstance(a, types.List | types.BaseTuple) or is_number(a):
        return lambda a: np.array(a)
    if isinstance(a, types.IterableType):
        return lambda a: np.array(list(a))
    return None


@by_types
def array(a: types.Type) -> Callable:
    """`np.array`."""
    return (lambda a: a.copy()) if isinstance(a, types.Array) else (lambda a: as_array(a))


@by_types
def stack(arrays: types.Type, axis: types.Type | None = None) -> Callable:
    if axis is None and isinstance(arrays, types.List):
        return lambda arrays: as_array(arrays)
    return lambda arrays, axis=0: np.stack(arrays, axis)


def _stack(a: list[np.ndarray]) -> np.ndarray:
    out = np.empty((len(a),) + a[0].shape, a[0].dtype)  # noqa: RUF005
    for i, part in enumerate(a):
        if part.shape != a[0].shape:
            raise ValueError("the arrays in a list must have one shape to make an array")
        fill(out[i], part)
    return out


@compilable
def assign(target: np.ndarray, values: np.ndarray) -> None:
    """`target[...] = values`. numba's own takes seconds to compile, and is slow for a short row."""
    check_fits(target, values)
    fill(target, apart_from(values, target))


@by_types
def fill(target: types.Array, values: types.Array) -> Callable:
    """`assign`, for values that are known to fit and to lie elsewhere."""

    def row(target: np.ndarray, values: np.ndarray) -> None:
        if len(values) == 1:
            target[:] = values[0]
        else:
            for i in range(len(target)):
                target[i] = values[i]

    def row_by_row(target: np.ndarray, values: np.ndarray) -> None:
        for i in range(len(target)):
            fill(target[i], values[i if len(values) > 1 else 0])

    def every_row(target: np.ndarray, values: np.ndarray) -> None:
        for i in range(len(target)):
            fill(target[i], values)

    return row if target.ndim == 1 else row_by_row if target.ndim == values.ndim else every_row


@compilable
def unit_vector(size: int, i: int) -> np.ndarray:
    row = np.zeros(size)
    row[_checked(i, size)] = 1
    return row


@compilable
def masked(a: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`a[mask]`, for a mask with as many axes as the array."""
    if a.shape != mask.shape:
        raise IndexError("a mask must have the shape of its array")
    return a.ravel()[mask.ravel()]


@compilable
def put_masked(a: np.ndarray, mask: np.ndarray, values: np.ndarray) -> None:
    if a.shape != mask.shape:
        raise IndexError("a mask must have the shape of its array")
    given, k = as_array(values).flatten(), 0
    if len(given) != 1 and len(given) != np.count_nonzero(mask):
        raise ValueError("there must be one value, or one for each element that the mask picks")
    for index in np.ndindex(a.shape):
        if mask[index]:
            a[index] = given[k]
            k += len(given) > 1


@by_types
def clip(a: types.Type, a_min: types.Type | None = None, a_max: types.Type | None = None) -> Callable:
    if is_none(a_min):
        return lambda a, a_min=None, a_max=None: np.minimum(a, a_max)
    if is_none(a_max):
        return lambda a, a_min=None, a_max=None: np.maximum(a, a_min)
    return lambda a, a_min=None, a_max=None: np.minimum(np.maximum(a, a_min), a_max)


@by_types
def log(x: types.Type, base: types.Type | None = None) -> Callable:
    if is_none(base):
        return lambda x, base=None: math.log(x)
    return lambda x, base=None: math.log(x) / math.log(base)


@compilable
def expit(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def at(ufunc: np.ufunc) -> Callable:
    """`ufunc.at`, for indexes and values that are each one number or a row of them."""

    @by_types
    def choose(a: types.Type, indices: types.Type, b: types.Type) -> Callable | None:
        index = tuple(indices) if isinstance(indices, types.BaseTuple) else (indices,)
        rows = (types.Array, types.List)
        whole = all(isinstance(k.dtype if isinstance(k, rows) else k, types.Integer) for k in index)
        flat = all(getattr(kind, "ndim", 1) == 1 for kind in (*index, b))
        if not (isinstance(a, types.Array) and a.ndim == len(index) and whole and flat):
            return None

        def apply(a: np.ndarray, indices: tuple, b: np.ndarray) -> None:
            count = _count(indices)
            if _count(b) not in (1, count):
                raise ValueError("the values do not have the length of the indexes")
            for k in range(count):
                index = _inside(_nth(indices, k), a.shape)
                a[index] = ufunc(a[index], _nth(b, k))

        return apply

    return choose


@by_types
def _count(x: types.Type) -> Callable:
    """How many elements a number, a row or a tuple of them stands for."""
    if not isinstance(x, types.BaseTuple):
        return (lambda x: 1) if is_number(x) else (lambda x: len(x))
    if len(x) == 1:
        return lambda x: _count(x[0])

    def common(x: tuple) -> int:
        first, rest = _count(x[0]), _count(x[1:])
        if first != rest and first != 1 and rest != 1:
            raise IndexError("the indexes have different lengths")
        return rest if first == 1 else first

    return common


@by_types
def _nth(x: types.Type, k: types.Integer) -> Callable:
    if not isinstance(x, types.BaseTuple):
        return (lambda x, k: x) if is_number(x) else (lambda x, k: x[k if len(x) > 1 else 0])
    if len(x) == 1:
        return lambda x, k: (_nth(x[0], k),)
    return lambda x, k: (_nth(x[0], k),) + _nth(x[1:], k)  # noqa: RUF005


@by_types
def _inside(index: types.Type, shape: types.UniTuple) -> Callable:
    if not isinstance(index, types.BaseTuple):
        return lambda index, shape: _checked(index, shape[0])
    if len(index) == 1:
        return lambda index, shape: (_checked(index[0], shape[0]),)
    return lambda index, shape: (_checked(index[0], shape[0]),) + _inside(index[1:], shape[1:])  # noqa: RUF005


@compilable
def _checked(i: int, size: int) -> int:
    if not -size <= i < size:
        raise IndexError("index is out of bounds")
    return i


@by_types
def ravel_multi_index(multi_index: types.Type, dims: types.Type) -> Callable | None:
    def number(multi_index: tuple[int, ...], dims: tuple[int, ...]) -> int:
        place, index = 0, np.array(multi_index)
        for axis in range(len(dims)):
            if not 0 <= index[axis] < dims[axis]:
                raise ValueError("an index is outside the shape")
            place = place * dims[axis] + index[axis]
        return place

    return number if _are_whole(multi_index) and _are_whole(dims) and len(multi_index) == len(dims) else None


@by_types
def unravel_index(indices: types.Type, shape: types.Type) -> Callable | None:
    if not (isinstance(indices, types.Integer) and _are_whole(shape)):
        return None

    def one_axis(indices: int, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (ravel_multi_index((indices,), shape),)

    def several_axes(indices: int, shape: tuple[int, ...]) -> tuple[int, ...]:
        rest, last = divmod(indices, shape[-1])
        return unravel_index(rest, shape[:-1]) + (last,)  # noqa: RUF005

    return one_axis if len(shape) == 1 else several_axes


def _are_whole(parts: types.Type) -> bool:
    return isinstance(parts, types.BaseTuple) and all(isinstance(part, types.Integer) for part in parts)


# ---- A variable that is a number on one path and an array on another ----


@by_types
def one_element(number: types.Type, dtype: types.NumberClass, shape: types.UniTuple) -> Callable:
    """The number as an array, which broadcasts just as the number would."""
    return lambda number, dtype, shape: np.full(shape, number, dtype)


@compilable
def room_for(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """What `a += b` adds to, if `a` may stand for a number."""
    if a.size == 1 and b.size != 1:
        return np.full(np.broadcast_shapes(a.shape, b.shape), a.item(), a.dtype)
    return a
