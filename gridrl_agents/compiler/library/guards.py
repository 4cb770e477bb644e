"""Arithmetic and checks that raise where the processor would give a number that Python does not."""

import math
from collections.abc import Callable

import numpy as np
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core.base import BaseContext
from numba.extending import intrinsic

from gridrl_agents.compiler.library.defining import by_types, compilable

TOO_LARGE = "a whole number outgrew 64 bits, which compiled code cannot hold; use a float, as in 2.0 ** n"
SMALLEST = -(2**63)


def _checked(instruction: str) -> Callable:
    @intrinsic
    def with_overflow(typing: object, a: types.Type, b: types.Type) -> tuple:
        kind = types.Tuple((types.int64, types.boolean))

        def lower(context: BaseContext, builder: IRBuilder, call: object, arguments: list[Value]) -> Value:
            pair = getattr(builder, instruction)(*arguments)
            return context.make_tuple(builder, kind, [builder.extract_value(pair, i) for i in (0, 1)])

        return kind(types.int64, types.int64), lower

    @compilable
    def operate(a: int, b: int) -> int:
        result, overflowed = with_overflow(a, b)
        if overflowed:
            raise OverflowError(TOO_LARGE)
        return result

    return operate


add_whole = _checked("sadd_with_overflow")
subtract_whole = _checked("ssub_with_overflow")
multiply_whole = _checked("smul_with_overflow")


@compilable
def whole_power(base: int, exponent: int) -> int:
    check_exponent(exponent)
    result = 1
    while exponent:
        if exponent & 1:
            result = multiply_whole(result, base)
        exponent >>= 1
        if exponent:
            base = multiply_whole(base, base)
    return result


@compilable
def real_power(base: float, exponent: float) -> float:
    """numba's own `**` multiplies repeatedly, and so rounds differently."""
    return math.pow(np.float64(base), np.float64(exponent))


@by_types
def check_exponent(exponent: types.Type) -> Callable:
    def number(exponent: int) -> None:
        if exponent < 0:
            raise ValueError("a whole number was raised to a negative whole power; make one of them a float")

    def array(exponent: np.ndarray) -> None:
        for element in exponent.flat:
            check_exponent(element)

    return array if isinstance(exponent, types.Array) else number


@compilable
def check_power(result: float, base: float, exponent: float) -> None:
    if not math.isfinite(result) and math.isfinite(base) and math.isfinite(exponent):
        if base == 0:
            raise ZeroDivisionError("0.0 cannot be raised to a negative power")
        if math.isnan(result):
            raise ValueError("a negative number was raised to a fractional power")
        raise OverflowError("the result of ** is too large for a float")


@compilable
def check_zero_power(base: int, exponent: int) -> None:
    if base == 0 and exponent < 0:
        raise ZeroDivisionError("0 cannot be raised to a negative power")


@compilable
def check_stand_in(x: float, may_be_infinite: bool) -> None:
    """Checks a float that stands in for a large whole number."""
    if math.isnan(x) or (math.isinf(x) and not may_be_infinite):
        raise OverflowError("a whole number is too large to convert to a float")


@compilable
def check_divisor(divisor: float) -> None:
    if divisor == 0:
        raise ZeroDivisionError("division by zero")


@compilable
def check_quotient(a: int, b: int) -> None:
    if a == SMALLEST and b == -1:
        raise OverflowError(TOO_LARGE)


@compilable
def check_shift(a: int, places: int, left: bool) -> None:
    if places < 0:
        raise ValueError("negative shift count")
    if places > 63 or (left and (a << places) >> places != a):
        raise OverflowError(TOO_LARGE)


@compilable
def check_math(result: float, x: float, y: float, has_pole: bool) -> None:
    """Python's `math` raises where C's gives NaN or infinity."""
    if not math.isfinite(result):
        if math.isnan(result):
            if not (math.isnan(x) or math.isnan(y)):
                raise ValueError("math domain error")
        elif math.isfinite(x) and math.isfinite(y):
            if has_pole or x == 0:
                raise ValueError("math domain error")
            raise OverflowError("math range error")


@compilable
def check_whole(x: float) -> None:
    """Checks a float that is about to become an int."""
    if not abs(x) < 2.0**63:
        if math.isnan(x):
            raise ValueError("cannot convert float NaN to integer")
        raise OverflowError("the float is infinite, or too large to convert to an integer")


@compilable
def check_flag(x: float) -> None:
    if x != 0 and x != 1:
        raise TypeError("this variable holds True or False; for a number declare it as variable(0.0)")


@by_types
def check_within(x: types.Type, low: types.Integer, high: types.Integer) -> Callable:
    """Checks a result that NumPy would keep in a small type of int."""

    def number(x: int, low: int, high: int) -> None:
        if not low <= x <= high:
            raise OverflowError("a number does not fit the small dtype of its array; use dtype=int")

    def array(x: np.ndarray, low: int, high: int) -> None:
        for element in x.flat:
            check_within(element, low, high)

    return array if isinstance(x, types.Array) else number


# ---- Arrays that share memory ----


@compilable
def _extent(a: np.ndarray) -> tuple[int, int]:
    low = high = int(np.int64(a.ctypes.data))
    for axis in range(a.ndim):
        span = (a.shape[axis] - 1) * a.strides[axis]
        low, high = low + min(span, 0), high + max(span, 0)
    return low, high


@compilable
def overlap(a: np.ndarray, b: np.ndarray) -> bool:
    (a_low, a_high), (b_low, b_high) = _extent(a), _extent(b)
    return a_low <= b_high and b_low <= a_high


@compilable
def apart_from(a: np.ndarray, other: np.ndarray) -> np.ndarray:
    """`a`, or a copy if a write to `other` could change it."""
    return a.copy() if overlap(a, other) else a


@compilable
def check_apart(a: np.ndarray, table: np.ndarray) -> None:
    if overlap(a, table):
        raise ValueError(
            "this call may replace a table while a variable here still holds part of it; "
            "keep a .copy() in the variable, or assign to the table's elements, as in self.q[:] = ..."
        )


@compilable
def check_fits(target: np.ndarray, operand: np.ndarray) -> None:
    """Checks the shapes of `target += operand`."""
    for axis in range(1, operand.ndim + 1):
        size = operand.shape[operand.ndim - axis]
        if size != 1 and size != target.shape[target.ndim - axis]:
            raise ValueError("operands could not be broadcast together")


@compilable
def check_assigned(assigned: bool) -> None:
    if not assigned:
        raise UnboundLocalError("a local variable is read here before it has been given a value")
