"""NumPy's reductions and SciPy's softmax, with `axis` and `keepdims`.

Each is written for one *lane*: the row of elements that lie along the axis.
"""

import math
import operator
from collections.abc import Callable

import numpy as np
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.extending import intrinsic, register_jitable
from numba.np.numpy_support import as_dtype

from gridrl_agents.compiler.library.arrays import as_array, fill
from gridrl_agents.compiler.library.defining import by_types, compilable, is_none

type Kind = types.Type | None
BLOCK = 128  # NumPy adds up to this many numbers in eight running sums, and halves a longer row


# ---- Along an axis ----


@intrinsic
def _moved(typing: object, a: types.Array, axis: types.Integer) -> tuple:
    """A view in which an axis has become the last."""
    kind = a.copy(layout="A")

    def lower(context: BaseContext, builder: IRBuilder, call: object, arguments: list[Value]) -> Value:
        view, chosen = context.make_array(kind)(context, builder, arguments[0]), arguments[1]
        for field in ("shape", "strides"):
            old = cgutils.unpack_tuple(builder, getattr(view, field))
            new, last = [], old[-1]
            for k in range(a.ndim - 1):
                new.append(
                    builder.select(builder.icmp_signed(">", chosen, chosen.type(k)), old[k], old[k + 1])
                )
                last = builder.select(builder.icmp_signed("==", chosen, chosen.type(k)), old[k], last)
            setattr(view, field, cgutils.pack_array(builder, [*new, last]))
        context.nrt.incref(builder, kind, view._getvalue())
        return view._getvalue()

    return kind(a, types.intp), lower


@compilable
def _counted(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise ValueError("the array has no such axis")
    return axis + ndim if axis < 0 else axis


@by_types
def _lanes(a: types.Array, axis: Kind) -> Callable | None:
    """The array, with what is to be reduced as its last axis."""
    if is_none(axis):
        return (lambda a, axis: a) if a.ndim == 1 else (lambda a, axis: a.ravel())
    if isinstance(axis, types.Integer):
        return lambda a, axis: _moved(a, _counted(axis, a.ndim))

    def two_axes(a: np.ndarray, axis: tuple[int, int]) -> np.ndarray:
        i, j = _counted(axis[0], a.ndim), _counted(axis[1], a.ndim)
        if i == j:
            raise ValueError("an axis is given twice")
        moved = _moved(_moved(a, min(i, j)), max(i, j) - 1).copy()
        return moved.reshape(moved.shape[:-2] + (moved.shape[-2] * moved.shape[-1],))  # noqa: RUF005

    return two_axes if isinstance(axis, types.BaseTuple) and len(axis) == 2 else None


@by_types
def _with_dims(result: types.Type, a: types.Array, axis: Kind) -> Callable:
    """The result, with the axes that were reduced put back as axes of size 1."""
    ones = (1,) * a.ndim
    if not isinstance(result, types.Array):
        return lambda result, a, axis: np.full(ones, result)
    if isinstance(axis, types.Integer):
        return lambda result, a, axis: np.expand_dims(result, _counted(axis, a.ndim))

    def two_axes(result: np.ndarray, a: np.ndarray, axis: tuple[int, int]) -> np.ndarray:
        i, j = _counted(axis[0], a.ndim), _counted(axis[1], a.ndim)
        return np.expand_dims(np.expand_dims(result, min(i, j)), max(i, j))

    return two_axes


def _dtype(like: Callable, a: types.Array) -> type:
    """The type of number that NumPy gives."""
    return like(np.ones(2, as_dtype(a.dtype))).dtype.type


def _reduction(of_lane: Callable, like: Callable, beats: Callable | None = None) -> Callable:
    """The reduction by `of_lane(lane, zero, ddof)`. It gives the type of number that `like` does.

    With `beats`, it picks the element that beats the others, which can be done for all columns at once.
    """
    of_lane = compilable(of_lane)

    @by_types
    def each(lanes: types.Array, ddof: types.Type) -> Callable:
        dtype = _dtype(like, lanes)

        def loop(lanes: np.ndarray, ddof: int) -> np.ndarray:
            out: np.ndarray = np.empty(lanes.shape[:-1], dtype)
            for index in np.ndindex(out.shape):
                out[index] = of_lane(lanes[index], dtype(0), ddof)
            return out

        def side_by_side(lanes: np.ndarray, ddof: int) -> np.ndarray:
            out: np.ndarray = np.empty(len(lanes), dtype)
            is_done = lanes.shape[1] > 0 and lanes.strides[0] == lanes.itemsize  # they are columns
            if is_done:
                for i in range(len(out)):
                    out[i] = lanes[i, 0]
                for k in range(1, lanes.shape[1]):
                    for i in range(len(out)):
                        x = lanes[i, k]
                        out[i] = x if beats(x, out[i]) | (x != x) else out[i]  # type: ignore[misc]
            for i in range(0 if is_done else len(out)):
                out[i] = of_lane(lanes[i], dtype(0), ddof)
            return out

        if beats and lanes.ndim == 2:
            return side_by_side
        return loop if lanes.ndim > 1 else lambda lanes, ddof: dtype(of_lane(lanes, dtype(0), ddof))

    def choose(a: types.Type, axis: Kind = None, keepdims: Kind = None, ddof: Kind = None) -> Callable | None:
        def reduced(a: np.ndarray, axis: None = None, keepdims: bool = False, ddof: int = 0) -> np.ndarray:
            return each(_lanes(as_array(a), axis), ddof)

        def kept(a: np.ndarray, axis: None = None, keepdims: bool = False, ddof: int = 0) -> np.ndarray:
            return _with_dims(each(_lanes(as_array(a), axis), ddof), as_array(a), axis)

        if keepdims is None or isinstance(keepdims, types.Omitted):
            return reduced
        return (kept if keepdims.literal_value else reduced) if isinstance(keepdims, types.Literal) else None

    return by_types(choose, literally=True)


def _mapping(of_lane: Callable, like: Callable, default: int | None, *, flattens: bool = True) -> Callable:
    """The function that replaces each lane with `of_lane(lane)`."""
    of_lane = compilable(of_lane)

    @by_types
    def each(a: types.Array, axis: Kind) -> Callable | None:
        dtype = _dtype(like, a)
        if is_none(axis):
            if flattens or a.ndim == 1:
                return lambda a, axis: of_lane(_lanes(a, None), dtype)
            return lambda a, axis: of_lane(_lanes(a, None), dtype).reshape(a.shape)

        def loop(a: np.ndarray, axis: int) -> np.ndarray:
            out: np.ndarray = np.empty(a.shape, dtype)
            lanes, out_lanes = _lanes(a, axis), _lanes(out, axis)
            for index in np.ndindex(lanes.shape[:-1]):
                fill(out_lanes[index], of_lane(lanes[index], dtype))
            return out

        if not isinstance(axis, types.Integer):
            return None
        return loop if a.ndim > 1 else lambda a, axis: of_lane(_lanes(a, axis), dtype)

    return compilable(lambda a, axis=default: each(as_array(a), axis))


# ---- One lane ----


@by_types
def _sum(lane: types.Array, zero: types.Number) -> Callable:
    def count(lane: np.ndarray, zero: float) -> float:
        total = 0
        for i in range(len(lane)):
            total += lane[i]
        return zero + total

    if lane.dtype == types.boolean:
        return count
    # In NumPy's order, so that the rounding is the same.
    return lambda lane, zero: _sum_block(lane, zero) if len(lane) <= BLOCK else _sum_halves(lane, zero)


@compilable
def _sum_block(lane: np.ndarray, zero: float) -> float:
    total, whole = zero, len(lane) & ~7
    if whole:
        a = b = c = d = e = f = g = h = zero
        for i in range(0, whole, 8):
            a, b, c, d = a + lane[i], b + lane[i + 1], c + lane[i + 2], d + lane[i + 3]
            e, f, g, h = e + lane[i + 4], f + lane[i + 5], g + lane[i + 6], h + lane[i + 7]
        total = ((a + b) + (c + d)) + ((e + f) + (g + h))
    for i in range(whole, len(lane)):
        total += lane[i]
    return total


@register_jitable(forceinline=False)
def _sum_halves(lane: np.ndarray, zero: float) -> float:
    # Lengths still to be added, the next one last. A 0 joins the two latest sums.
    pending, sums, start = [len(lane)], [zero], 0
    while pending:
        length = pending.pop()
        if length > BLOCK:
            half = length // 2 & ~7
            pending.extend((0, length - half, half))
        elif length:
            sums.append(_sum_block(lane[start : start + length], zero))
            start += length
        else:
            sums.append(sums.pop() + sums.pop())
    return sums[-1]


@compilable
def _mean(lane: np.ndarray, zero: float) -> float:
    return _sum(lane, zero) / len(lane)


@compilable
def _var(lane: np.ndarray, zero: float, ddof: int) -> float:
    return _sum((lane - _mean(lane, zero)) ** 2, zero) / max(len(lane) - ddof, 0)


def _extreme(beats: Callable) -> tuple[Callable, Callable]:
    """The functions that give a lane's best value, and its first place. As in NumPy, NaN beats all."""

    @compilable
    def value(lane: np.ndarray) -> float:
        if not len(lane):
            raise ValueError("an empty array has no largest or smallest element")
        best, broken = lane[0], False
        for i in range(1, len(lane)):
            best = lane[i] if beats(lane[i], best) else best
            broken |= lane[i] != lane[i]
        if broken:
            for x in lane:
                best = x if x != x else best
        return best

    def place(lane: np.ndarray, zero: float, ddof: int) -> int:
        best, first = value(lane), 0
        for i in range(len(lane) - 1, -1, -1):
            first = i if (lane[i] == best) | (lane[i] != lane[i]) else first
        return first

    return value, place


_max, _argmax = _extreme(operator.gt)
_min, _argmin = _extreme(operator.lt)


@compilable
def _logsumexp(lane: np.ndarray) -> float:
    top, total = _max(lane), 0.0
    top = top if math.isfinite(top) else 0.0
    for x in lane:
        total += math.exp(x - top)
    return math.log(total) + top


def _softmax(lane: np.ndarray, dtype: type) -> np.ndarray:
    out: np.ndarray = np.empty(len(lane), dtype)
    top = _max(lane)
    for i in range(len(lane)):
        out[i] = math.exp(lane[i] - top)
    total = _sum(out, dtype(0))
    for i in range(len(lane)):
        out[i] /= total
    return out


def _median(lane: np.ndarray, zero: float, ddof: int) -> float:
    return np.median(lane) if len(lane) and not np.isnan(_max(lane)) else np.nan


def _real(a: np.ndarray) -> np.ndarray:
    return a / 1


METHODS = ("sum", "prod", "mean", "var", "std", "max", "min", "argmax", "argmin", "any", "all")
REDUCTIONS = {
    name: _reduction(of_lane, getattr(np, name), {"max": operator.gt, "min": operator.lt}.get(name))
    for name, of_lane in {
        "sum": lambda lane, zero, ddof: _sum(lane, zero),
        "prod": lambda lane, zero, ddof: np.prod(lane),
        "mean": lambda lane, zero, ddof: _mean(lane, zero),
        "var": lambda lane, zero, ddof: _var(lane, zero, ddof),
        "std": lambda lane, zero, ddof: math.sqrt(_var(lane, zero, ddof)),
        "max": lambda lane, zero, ddof: _max(lane),
        "min": lambda lane, zero, ddof: _min(lane),
        "ptp": lambda lane, zero, ddof: _max(lane) - _min(lane),
        "argmax": _argmax,
        "argmin": _argmin,
        "any": lambda lane, zero, ddof: np.any(lane),
        "all": lambda lane, zero, ddof: np.all(lane),
        "median": _median,
    }.items()
}
REDUCTIONS |= {"amax": REDUCTIONS["max"], "amin": REDUCTIONS["min"]}
REDUCTIONS["count_nonzero"] = _reduction(lambda lane, zero, ddof: np.count_nonzero(lane), np.argmax)
logsumexp = _reduction(lambda lane, zero, ddof: _logsumexp(lane), _real)


def _along_first_axis(reduction: Callable) -> Callable:
    return compilable(lambda array, axis=0: reduction(array, axis))


UFUNC_REDUCTIONS: dict[object, Callable] = {  # `ufunc.reduce`, which by default reduces only the first axis
    ufunc.reduce: _along_first_axis(reduction)
    for ufunc, reduction in {
        np.add: REDUCTIONS["sum"],
        np.multiply: REDUCTIONS["prod"],
        np.maximum: REDUCTIONS["max"],
        np.minimum: REDUCTIONS["min"],
        np.logaddexp: logsumexp,
    }.items()
}
cumsum = _mapping(lambda lane, dtype: np.cumsum(lane), np.cumsum, None)
cumprod = _mapping(lambda lane, dtype: np.cumprod(lane), np.cumprod, None)
sort = _mapping(lambda lane, dtype: np.sort(lane), np.sort, -1)
argsort = _mapping(lambda lane, dtype: np.argsort(lane, kind="mergesort"), np.argsort, -1)
softmax = _mapping(_softmax, _real, None, flattens=False)
log_softmax = _mapping(lambda lane, dtype: lane - _logsumexp(lane), _real, None, flattens=False)


@by_types
def roll(a: types.Array, shift: types.Integer, axis: Kind = None) -> Callable:
    def along(a: np.ndarray, shift: int, axis: int) -> np.ndarray:
        out = np.empty(a.shape, a.dtype)
        lanes, out_lanes = _lanes(a, axis), _lanes(out, axis)
        for index in np.ndindex(lanes.shape):
            out_lanes[index[:-1]][(index[-1] + shift) % lanes.shape[-1]] = lanes[index]
        return out

    return (lambda a, shift, axis=None: np.roll(a, shift)) if is_none(axis) else along


_length = _reduction(lambda lane, zero, ddof: math.sqrt(_sum(lane * lane, zero)), _real)


def _norm(x: types.Type, ord: Kind = None, axis: Kind = None, keepdims: Kind = None) -> Callable | None:
    if not is_none(ord):
        return (lambda x, ord: np.linalg.norm(x, ord)) if axis is None and keepdims is None else None
    if getattr(keepdims, "literal_value", False):
        return lambda x, ord=None, axis=None, keepdims=False: _length(x, axis, keepdims=True)
    if keepdims is None or isinstance(keepdims, types.Literal):
        return lambda x, ord=None, axis=None, keepdims=False: _length(x, axis)
    return None


norm = by_types(_norm, literally=True)
