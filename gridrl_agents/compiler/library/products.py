"""`@`, `np.einsum` and NumPy's other products, for any mixture of floats and ints, and least squares."""

from collections.abc import Callable

import numpy as np
from numba import types
from numba.np.numpy_support import as_dtype

from gridrl_agents.compiler.library.arrays import as_array, fill
from gridrl_agents.compiler.library.defining import by_types, compilable, is_none, is_number

WORTH_BLAS = 128  # elements of a matrix; for fewer, the call costs more than the arithmetic


@by_types
def dot(a: types.Type, b: types.Type) -> Callable | None:
    if is_number(a) or is_number(b):
        return lambda a, b: a * b
    return (lambda a, b: matmul(a, b)) if getattr(b, "ndim", 1) <= 2 else None


@by_types
def matmul(a: types.Type, b: types.Type) -> Callable | None:
    if not (isinstance(a, types.Array) and isinstance(b, types.Array) and a.ndim and b.ndim):
        return None
    kind = np.result_type(as_dtype(a.dtype), as_dtype(b.dtype))
    if kind.kind != "f" and kind != np.int64:
        return None
    dtype = kind.type
    blas = kind.kind == "f" and a.dtype == b.dtype and {a.layout, b.layout} <= {"C", "F"}

    def vectors(a: np.ndarray, b: np.ndarray) -> float:
        _match(len(a), len(b))
        if blas and len(a) >= WORTH_BLAS:
            return np.dot(a, b)
        return _inner(a, b, dtype(0))

    def matrix_vector(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        _match(a.shape[1], len(b))
        if blas and a.size >= WORTH_BLAS:
            return np.dot(a, b)
        out = np.empty(len(a), dtype)
        for i in range(len(a)):
            out[i] = _inner(a[i], b, dtype(0))
        return out

    def matrices(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        _match(a.shape[1], len(b))
        if blas:
            return np.dot(a, b)
        out = np.empty((len(a), b.shape[1]), dtype)
        for i in range(len(a)):
            fill(out[i], matmul(b.T, a[i]))
        return out

    rows = a.ndim - 1

    def each_of_a(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        out = np.empty(a.shape[:rows] + b.shape[1:], dtype)
        for i in range(len(a)):
            fill(out[i], matmul(a[i], b))
        return out

    def each_of_b(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        out = np.empty((len(b),) + a.shape[:rows] + b.shape[2:], dtype)  # noqa: RUF005
        for i in range(len(b)):
            fill(out[i], matmul(a, b[i]))
        return out

    def pairs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        count = np.broadcast_shapes(a.shape[:1], b.shape[:1])[0]
        out = np.empty((count, a.shape[1], b.shape[2]), dtype)
        for i in range(count):
            fill(out[i], matmul(a[i % len(a)], b[i % len(b)]))
        return out

    if a.ndim > 2 and b.ndim <= 2:
        return each_of_a
    code: dict[tuple[int, int], Callable] = {
        (1, 1): vectors,
        (2, 1): matrix_vector,
        (1, 2): lambda a, b: matmul(b.T, a),
        (2, 2): matrices,
        (1, 3): each_of_b,
        (2, 3): each_of_b,
        (3, 3): pairs,
    }
    return code.get((a.ndim, b.ndim))


@compilable
def vdot(a: np.ndarray, b: np.ndarray) -> float:
    return matmul(as_array(a).ravel(), as_array(b).ravel())


def _tensordot(a: types.Type, b: types.Type, axes: types.Type | None = None) -> Callable | None:
    """The sum over the last `axes` axes of `a` and the first of `b`, where `axes` is written in place."""
    count = 2 if axes is None else getattr(axes, "literal_value", -1)
    if not 0 < count <= min(getattr(a, "ndim", 0), getattr(b, "ndim", 0)):
        return None
    kept, is_one_number = a.ndim - count, a.ndim == b.ndim == count

    def product(a: np.ndarray, b: np.ndarray, axes: int = 2) -> np.ndarray:
        size = 1
        for axis in range(count):
            _match(a.shape[kept + axis], b.shape[axis])
            size *= b.shape[axis]
        flat = matmul(a.ravel().reshape((-1, size)), b.ravel().reshape((size, -1)))
        return flat[0, 0] if is_one_number else flat.reshape(a.shape[:kept] + b.shape[count:])

    return product


tensordot = by_types(_tensordot, literally=True)


@by_types
def lstsq(a: types.Type, b: types.Type, rcond: types.Type | None = None) -> Callable:
    """By default NumPy takes more of the small singular values for 0 than numba's own does."""
    if is_none(rcond):
        return lambda a, b, rcond=None: lstsq(a, b, np.finfo(np.float64).eps * max(a.shape))
    return lambda a, b, rcond=None: np.linalg.lstsq(a / 1, b / 1, rcond)


def _einsum(subscripts: types.Type, *operands: types.Type) -> Callable | None:
    """Writes out the loops that the subscripts stand for."""
    text = getattr(subscripts, "literal_value", "...").replace(" ", "")
    given, arrow, kept = text.partition("->")
    terms, letters = given.split(","), given.replace(",", "")
    kept = kept if arrow else "".join(sorted(x for x in letters if letters.count(x) == 1))
    if [len(term) for term in terms] != [getattr(kind, "ndim", -1) for kind in operands]:
        return None
    dtype = np.result_type(*(as_dtype(kind.dtype) for kind in operands))
    is_plain = letters.isascii() and letters.isalpha() and len(set(kept) & set(letters)) == len(kept)
    if not is_plain or not all(terms) or (dtype.kind != "f" and dtype != np.int64):
        return None
    sizes = [(x, f"arrays[{k}].shape[{axis}]") for k, term in enumerate(terms) for axis, x in enumerate(term)]
    order = list(dict.fromkeys(kept + letters))
    lines = [f"n_{x} = {size}" for x, size in sizes] + [f"match(n_{x}, {size})" for x, size in sizes]
    lines.append(f"out = np.zeros(({''.join(f'n_{x},' for x in kept)}), dtype)" if kept else "out = dtype(0)")
    lines += [f"{' ' * depth}for {x} in range(n_{x}):" for depth, x in enumerate(order)]
    product = " * ".join(f"arrays[{k}][{', '.join(term)}]" for k, term in enumerate(terms))
    target = f"out[{', '.join(kept)}]" if kept else "out"
    lines += [f"{' ' * len(order)}{target} += {product}", "return out"]
    names: dict = {"np": np, "dtype": dtype.type, "match": _match}
    exec("\n ".join(["def loops(subscripts, *arrays):", *lines]), names)
    return names["loops"]


einsum = by_types(_einsum, literally=True)


@compilable
def _match(columns: int, rows: int) -> None:
    if columns != rows:
        raise ValueError("the sizes of the sides of a product do not match")


@compilable
def _inner(a: np.ndarray, b: np.ndarray, zero: float) -> float:
    w = x = y = z = zero  # four sums, which the processor works on at once
    whole = len(a) & ~3
    for i in range(0, whole, 4):
        w += a[i] * b[i]
        x += a[i + 1] * b[i + 1]
        y += a[i + 2] * b[i + 2]
        z += a[i + 3] * b[i + 3]
    total = (w + y) + (x + z)
    for i in range(whole, len(a)):
        total += a[i] * b[i]
    return total
