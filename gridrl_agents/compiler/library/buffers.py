"""A `buffer` in compiled code. Its methods are those of rules/buffer.py, but for the access to memory."""

import operator
from collections.abc import Callable

import numba
import numpy as np
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing.templates import Signature
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    overload_attribute,
    overload_method,
    register_model,
)

from gridrl_agents.compiler.library.defining import OPTIONS, as_written, by_types, compilable, is_number
from gridrl_agents.rules.buffer import (
    ADDRESS,
    CAPACITY,
    LENGTH,
    LIMITS,
    N_COUNTS,
    Buffer,
    as_cell,
    reallocate,
)

NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}


class BufferType(types.IterableType):
    """The address of a buffer's counts. `reversed` gives the same address, `backwards`."""

    def __init__(self, columns: tuple[type, ...], backwards: bool = False) -> None:
        self.columns, self.backwards = columns, backwards
        numbers = [NUMBERS[column] for column in columns]
        self.row = types.Tuple(numbers) if len(numbers) > 1 else numbers[0]
        super().__init__(f"buffer({', '.join(column.__name__ for column in columns)}){'[::-1]' * backwards}")

    @property
    def iterator_type(self) -> BufferIterator:
        return BufferIterator(self)


class BufferIterator(types.SimpleIteratorType):
    def __init__(self, source: BufferType) -> None:
        self.source = source
        super().__init__(f"iter({source})", source.row)


register_model(BufferType)(models.OpaqueModel)


@register_model(BufferIterator)
class _IteratorModel(models.StructModel):
    def __init__(self, manager: object, kind: BufferIterator) -> None:
        super().__init__(
            manager, kind, [("source", kind.source), ("next", types.EphemeralPointer(types.intp))]
        )


def _same_address(context: BaseContext, builder: IRBuilder, call: Signature, arguments: list[Value]) -> Value:
    return arguments[0]


@intrinsic
def turned(typing: object, rows: BufferType) -> tuple | None:
    return None if rows.backwards else (BufferType(rows.columns, backwards=True)(rows), _same_address)


@intrinsic
def _pointer(typing: object, address: types.Type) -> tuple:
    def lower(context: BaseContext, builder: IRBuilder, call: Signature, arguments: list[Value]) -> Value:
        is_int = isinstance(address, types.Integer)
        return builder.inttoptr(arguments[0], cgutils.voidptr_t) if is_int else arguments[0]

    return types.voidptr(address), lower


@overload_attribute(BufferType, "_counts", **OPTIONS)
def _counts(self: BufferType) -> Callable:
    return lambda self: numba.carray(_pointer(self), N_COUNTS, np.int64)


@overload_attribute(BufferType, "_width", **OPTIONS)
def _width(self: BufferType) -> Callable:
    width = len(self.columns)
    return lambda self: width


@overload_method(BufferType, "_cells", **OPTIONS)
def _cells(self: BufferType) -> Callable:
    return lambda self: numba.carray(
        _pointer(self._counts[ADDRESS]), self._counts[CAPACITY] * self._width, np.float64
    )


@intrinsic
def _row_at(typing: object, rows: BufferType, cells: types.Array, start: types.Integer) -> tuple:
    def lower(context: BaseContext, builder: IRBuilder, call: Signature, arguments: list[Value]) -> Value:
        first = builder.gep(context.make_array(cells)(context, builder, arguments[1]).data, [arguments[2]])
        row = [
            context.cast(
                builder, builder.load(builder.gep(first, [cgutils.intp_t(i)])), types.float64, NUMBERS[kind]
            )
            for i, kind in enumerate(rows.columns)
        ]
        return context.make_tuple(builder, rows.row, row) if len(row) > 1 else row[0]

    return rows.row(rows, cells, types.intp), lower


@overload_method(BufferType, "_read", **OPTIONS)
def _read(self: BufferType, start: types.Integer) -> Callable:
    return lambda self, start: _row_at(self, self._cells(), start)


@overload_method(BufferType, "_numbers", **OPTIONS)
def _numbers(self: BufferType, row: types.Type) -> Callable | None:
    limits = tuple(LIMITS[column] for column in self.columns)
    if len(limits) == 1:
        return (lambda self, row: _as_cells((row,), limits)) if is_number(row) else None
    fits = isinstance(row, types.BaseTuple) and len(row) == len(limits) and all(map(is_number, row))
    return (lambda self, row: _as_cells(row, limits)) if fits else None


@by_types
def _as_cells(row: types.BaseTuple, limits: types.BaseTuple) -> Callable:
    if len(row) == 1:
        return lambda row, limits: (as_cell(np.float64(row[0]), limits[0]),)
    return lambda row, limits: _as_cells(row[:1], limits[:1]) + _as_cells(row[1:], limits[1:])


_realloc = types.ExternalFunction("PyMem_RawRealloc", types.intp(types.intp, types.intp))
overload(reallocate, **OPTIONS)(lambda address, size: lambda address, size: _realloc(address, size))
compilable(as_cell)
for _name in ("append", "clear", "pop", "popleft", "_start", "_write", "_grow"):
    overload_method(BufferType, _name, **OPTIONS)(as_written(getattr(Buffer, _name)))


@overload(len, **OPTIONS)
def _length(rows: types.Type) -> Callable | None:
    return (lambda rows: rows._counts[LENGTH]) if isinstance(rows, BufferType) else None


@lower_builtin(bool, BufferType)
def _as_bool(context: BaseContext, builder: IRBuilder, call: Signature, arguments: list[Value]) -> Value:
    return context.compile_internal(builder, lambda rows: len(rows) > 0, call, arguments)


@overload(operator.truth, **OPTIONS)
def _has_rows(rows: types.Type) -> Callable | None:
    return (lambda rows: len(rows) > 0) if isinstance(rows, BufferType) else None


@overload(operator.not_, **OPTIONS)
def _is_empty(rows: types.Type) -> Callable | None:
    return (lambda rows: len(rows) == 0) if isinstance(rows, BufferType) else None


@overload(operator.getitem, **OPTIONS)
def _get(rows: types.Type, i: types.Type) -> Callable | None:
    if not isinstance(rows, BufferType) or rows.backwards:
        return None
    if isinstance(i, types.SliceType):
        return lambda rows, i: [rows[k] for k in range(*i.indices(len(rows)))]
    return (lambda rows, i: rows._read(rows._start(i))) if isinstance(i, types.Integer) else None


@overload(operator.setitem, **OPTIONS)
def _set(rows: types.Type, i: types.Type, row: types.Type) -> Callable | None:
    if isinstance(rows, BufferType) and isinstance(i, types.Integer):
        return lambda rows, i, row: rows._write(rows._start(i), rows._numbers(row))
    return None


# ---- `for row in buffer` goes by index, as it does for a list ----


@lower_builtin("getiter", BufferType)
def _begin(context: BaseContext, builder: IRBuilder, call: Signature, arguments: list[Value]) -> Value:
    (rows,), iterator = call.args, context.make_helper(builder, call.return_type)
    first = cgutils.intp_t(0)
    if rows.backwards:
        first = context.compile_internal(builder, lambda rows: len(rows) - 1, types.intp(rows), arguments)
    iterator.source, iterator.next = arguments[0], cgutils.alloca_once_value(builder, first)
    return iterator._getvalue()


@lower_builtin("iternext", BufferIterator)
@iternext_impl(RefType.UNTRACKED)
def _advance(
    context: BaseContext, builder: IRBuilder, call: Signature, arguments: list[Value], result: Value
) -> None:
    rows, iterator = call.args[0].source, context.make_helper(builder, call.args[0], arguments[0])
    i = builder.load(iterator.next)

    def evaluate(function: Callable, kind: types.Type) -> Value:
        return context.compile_internal(builder, function, kind(rows, types.intp), [iterator.source, i])

    more = evaluate(lambda rows, i: 0 <= i < len(rows), types.boolean)
    result.set_valid(more)
    with builder.if_then(more):
        result.yield_(evaluate(lambda rows, i: rows._read(rows._start(i)), rows.row))
        builder.store(builder.add(i, cgutils.intp_t(-1 if rows.backwards else 1)), iterator.next)
