"""The two loops of a linear method, four numbers at a time.

Left to itself, the compiler may not reorder a sum, so it would add one product after another. These keep the
order that `rules/linear.py` spells out, and so give the same bits on every processor and under `debug=True`.
"""

from collections.abc import Iterator

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing.templates import Signature
from numba.extending import intrinsic

LANES = 4
FLOAT, PLACE = ir.DoubleType(), ir.IntType(32)
VECTOR = ir.VectorType(FLOAT, LANES)


def _pieces(builder: ir.IRBuilder, n: ir.Value) -> Iterator[tuple[ir.Value, ir.Type]]:
    """Opens a loop over the whole vectors, and then one over the single numbers that are left."""
    whole = builder.and_(n, n.type(-LANES))
    for first, end, step, kind in ((n.type(0), whole, LANES, VECTOR), (whole, n, 1, FLOAT)):
        with cgutils.for_range_slice(builder, first, end, n.type(step)) as (index, _):
            yield index, kind


def _address(builder: ir.IRBuilder, data: ir.Value, index: ir.Value, kind: ir.Type) -> ir.Value:
    return builder.bitcast(builder.gep(data, [index]), kind.as_pointer())


def _data(context: BaseContext, builder: ir.IRBuilder, call: Signature, arguments: list) -> list[ir.Value]:
    return [context.make_array(call.args[i])(context, builder, arguments[i]).data for i in (0, 1)]


@intrinsic
def dot(typing: object, w: types.Array, x: types.Array, n: types.Integer) -> tuple:
    def lower(context: BaseContext, builder: ir.IRBuilder, call: Signature, arguments: list) -> ir.Value:
        rows = _data(context, builder, call, arguments)
        sums = {
            zero.type: cgutils.alloca_once_value(builder, zero)
            for zero in (VECTOR([-0.0] * LANES), FLOAT(-0.0))
        }
        for index, kind in _pieces(builder, arguments[2]):
            product = builder.fmul(
                *(builder.load(_address(builder, row, index, kind), align=8) for row in rows)
            )
            builder.store(builder.fadd(builder.load(sums[kind]), product), sums[kind])
        a, b, c, d = (builder.extract_element(builder.load(sums[VECTOR]), PLACE(i)) for i in range(LANES))
        return builder.fadd(builder.fadd(builder.fadd(a, c), builder.fadd(b, d)), builder.load(sums[FLOAT]))

    return types.float64(w, x, types.intp), lower


@intrinsic
def add_scaled(
    typing: object, w: types.Array, x: types.Array, n: types.Integer, amount: types.Float
) -> tuple:
    def lower(context: BaseContext, builder: ir.IRBuilder, call: Signature, arguments: list) -> ir.Value:
        rows, amounts = _data(context, builder, call, arguments), {FLOAT: arguments[3], VECTOR: VECTOR(None)}
        for lane in range(LANES):
            amounts[VECTOR] = builder.insert_element(amounts[VECTOR], arguments[3], PLACE(lane))
        for index, kind in _pieces(builder, arguments[2]):
            to, source = (_address(builder, row, index, kind) for row in rows)
            change = builder.fmul(amounts[kind], builder.load(source, align=8))
            builder.store(builder.fadd(builder.load(to, align=8), change), to, align=8)
        return context.get_dummy_value()

    return types.none(w, x, types.intp, types.float64), lower
