"""`self` for a method that numba compiles: a pointer to one run's record in a Store.

Its tables become ordinary arrays that borrow their memory, so nothing is reference-counted, and a call from
Python passes one integer however many tables there are.
"""

from typing import Any

import numba
from llvmlite.ir import ArrayType, IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, Signature, infer_getattr, signature
from numba.extending import NativeValue, intrinsic, models, register_model, unbox
from numba.np.arrayobj import populate_array

from gridrl_agents.compiler import vectors
from gridrl_agents.compiler.library.buffers import BufferType
from gridrl_agents.compiler.library.draws import RNG
from gridrl_agents.compiler.store import Layout
from gridrl_agents.compiler.view import view_of
from gridrl_agents.core.prefetching import prefetch, prefetch_instruction
from gridrl_agents.rules import action_sets, exponential, linear, scheduling
from gridrl_agents.rules.rng import Rng

# By type name. A type holds only its name, since numba pickles types into its cache. Classes whose records
# are laid out alike have the same type, and this describes the one that is being compiled.
DESCRIPTIONS: dict[str, tuple[Layout, dict[str, Any]]] = {}


class Pointer(types.Type):
    @property
    def layout(self) -> Layout:
        return DESCRIPTIONS[self.name][0]

    @property
    def constants(self) -> dict[str, Any]:
        return DESCRIPTIONS[self.name][1]

    def type_of(self, name: str) -> types.Type | None:
        if name in self.layout.numbers:
            return numba.from_dtype(self.layout.dtype[name])
        if kind := self.layout.tables.get(name):
            return types.Array(numba.from_dtype(kind.dtype), len(kind.sizes), "C", readonly=kind.shared)
        return BufferType(self.layout.buffers[name]) if name in self.layout.buffers else None


@register_model(Pointer)
class PointerModel(models.PrimitiveModel):
    def __init__(self, manager: object, pointer: Pointer) -> None:
        super().__init__(manager, pointer, cgutils.voidptr_t)


@unbox(Pointer)
def _from_address(pointer: Pointer, address: Value, c: numba.core.pythonapi._UnboxContext) -> NativeValue:
    return NativeValue(c.pyapi.long_as_voidptr(address))


@infer_getattr
class Attributes(AttributeTemplate):
    key = Pointer

    def generic_resolve(self, pointer: Pointer, name: str) -> types.Type | None:
        return pointer.type_of(name)


def _field(context: BaseContext, builder: IRBuilder, pointer: Pointer, record: Value, name: str) -> tuple:
    """The type and the address of a field."""
    dtype, offset = pointer.layout.dtype.fields[name][:2]  # type: ignore[index]
    kind = numba.from_dtype(dtype)
    address = builder.gep(record, [cgutils.intp_t(offset)], inbounds=True)
    return kind, builder.bitcast(address, context.get_data_type(kind).as_pointer())


def address_of(context: BaseContext, builder: IRBuilder, pointer: Pointer, record: Value, name: str) -> Value:
    """Where a table or a buffer lies."""
    address = builder.load(_field(context, builder, pointer, record, f"{name}@")[1])
    return builder.inttoptr(address, cgutils.voidptr_t)


@lower_getattr_generic(Pointer)
def _read(context: BaseContext, builder: IRBuilder, pointer: Pointer, record: Value, name: str) -> Value:
    def load(field: str) -> Value:
        return context.unpack_value(builder, *_field(context, builder, pointer, record, field))

    if name in pointer.layout.numbers:
        return load(name)
    if name in pointer.layout.buffers:
        return address_of(context, builder, pointer, record, name)
    kind = pointer.layout.tables[name]
    # A size that is known now lets the compiler unroll loops over a row.
    known = [pointer.constants.get(size) if isinstance(size, str) else size for size in kind.sizes]
    shape = [cgutils.intp_t(size) if size else load(f"{name}#{axis}") for axis, size in enumerate(known)]
    strides = [cgutils.intp_t(kind.dtype.itemsize)]
    for size in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], size))
    array = context.make_array(pointer.type_of(name))(context, builder)
    data = builder.inttoptr(load(f"{name}@"), array.data.type)
    populate_array(array, data=data, shape=shape, strides=strides, itemsize=kind.dtype.itemsize, meminfo=None)
    return array._getvalue()


@lower_setattr_generic(Pointer)
def _write(
    context: BaseContext, builder: IRBuilder, call: Signature, arguments: list[Value], name: str
) -> None:
    (pointer, given), (record, value) = call.args, arguments
    if name in pointer.layout.tables:  # as in `self.z *= decay`

        def fill(table: types.Array, values: types.Type) -> None:
            table[...] = values

        table = _read(context, builder, pointer, record, name)
        context.compile_internal(
            builder, fill, signature(types.none, pointer.type_of(name), given), [table, value]
        )
        return
    kind, address = _field(context, builder, pointer, record, name)
    if not pointer.layout.is_writable(name):
        raise numba.TypingError(f"self.{name} cannot be given this value")
    context.pack_value(builder, kind, context.cast(builder, value, given, kind), address)


@intrinsic
def unsigned(typing: object, index: types.Type) -> tuple:
    """An index, or a tuple of them, as unsigned numbers."""
    several = isinstance(index, types.BaseTuple)
    kind = types.UniTuple(types.uint64, len(index)) if several else types.uint64

    def lower(context: BaseContext, builder: IRBuilder, call: Signature, arguments: list[Value]) -> Value:
        return context.cast(builder, arguments[0], index, kind)

    return kind(index), lower


@intrinsic
def _assign_scheduled(typing: object, pointer: Pointer, which: types.Integer, value: types.Float) -> tuple:
    """`setattr` for the scheduled setting with this number."""

    def lower(context: BaseContext, builder: IRBuilder, call: Signature, arguments: list[Value]) -> Value:
        record, chosen, number = arguments
        for place, name in enumerate(pointer.constants["_scheduled"]):
            with builder.if_then(builder.icmp_signed("==", chosen, cgutils.intp_t(place))):
                builder.store(number, _field(context, builder, pointer, record, name)[1])
        return context.get_dummy_value()

    return types.none(pointer, types.intp, types.float64), lower


@intrinsic
def _rng_of(typing: object, pointer: Pointer) -> tuple:
    """`Rng(self)`: the address of the run's stream."""

    def lower(context: BaseContext, builder: IRBuilder, call: Signature, arguments: list[Value]) -> Value:
        return builder.bitcast(
            _field(context, builder, pointer, arguments[0], "_stream")[1], cgutils.voidptr_t
        )

    return RNG(pointer), lower


def _copy_record(
    builder: IRBuilder, pointer: Pointer, records: Value, run: Value, copy: Value, back: bool
) -> None:
    size = pointer.layout.dtype.itemsize
    record = builder.gep(records, [builder.mul(run, cgutils.intp_t(size))])
    cgutils.raw_memcpy(builder, *((record, copy) if back else (copy, record)), cgutils.intp_t(size), 1)


@intrinsic
def _check_out(typing: object, pointer: Pointer, run: types.Integer) -> tuple:
    """A copy of one run's record on the stack, whose fields the compiler can keep in registers."""

    def lower(context: BaseContext, builder: IRBuilder, call: Signature, arguments: list[Value]) -> Value:
        words = ArrayType(cgutils.intp_t, pointer.layout.dtype.itemsize // 8)
        copy = builder.bitcast(cgutils.alloca_once(builder, words), cgutils.voidptr_t)
        _copy_record(builder, pointer, arguments[0], arguments[1], copy, back=False)
        return copy

    return pointer(pointer, types.intp), lower


@intrinsic
def _check_in(typing: object, pointer: Pointer, run: types.Integer, copy: Pointer) -> tuple:
    """Write back what `check_out` gave."""

    def lower(context: BaseContext, builder: IRBuilder, call: Signature, arguments: list[Value]) -> Value:
        _copy_record(builder, pointer, arguments[0], arguments[1], arguments[2], back=True)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, pointer), lower


def check_out(view: Any, run: int) -> Any:
    """`self` for another run of the same Store. Compiled code works on a copy, until `check_in`."""
    return view_of(view._store, run)


def check_in(view: object, run: int, copy: object) -> None:
    """Keep the changes to what `check_out` gave."""


# What compiled code does in place of these Python functions.
INSTRUCTIONS = {
    check_out: _check_out,
    check_in: _check_in,
    prefetch: prefetch_instruction(),
    exponential.odds: vectors.odds,
    action_sets.valued_at: vectors.valued_at,
    linear.dots: vectors.dots,
    linear.dot: vectors.dot,
    linear.add_scaled: vectors.add_scaled,
    scheduling.assign: _assign_scheduled,
    Rng: _rng_of,
}
