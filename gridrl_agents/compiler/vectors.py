"""The loops of a linear method and of its softmax, four numbers at a time.

Left to itself, the compiler may not reorder a sum, so it would add one product after another. These keep the
order that `rules/linear.py` spells out, and so give the same bits on every processor and under `debug=True`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing.templates import Signature
from numba.extending import intrinsic

from gridrl_agents.rules import exponential

LANES = 4
FLOAT, PLACE = ir.DoubleType(), ir.IntType(32)
VECTOR = ir.VectorType(FLOAT, LANES)


def _pieces(builder: ir.IRBuilder, n: ir.Value) -> Iterator[tuple[ir.Value, ir.Type]]:
    """Opens a loop over the whole vectors, and then one over the single numbers that are left."""
    whole = builder.and_(n, n.type(-LANES))
    for first, end, step, kind in ((n.type(0), whole, LANES, VECTOR), (whole, n, 1, FLOAT)):
        with cgutils.for_range_slice(builder, first, end, n.type(step)) as (index, _):
            yield index, kind


def _places(builder: ir.IRBuilder, first: ir.Value, kind: ir.Type) -> list[ir.Value]:
    return [builder.add(first, first.type(i)) for i in range(LANES if kind is VECTOR else 1)]


def _address(builder: ir.IRBuilder, data: ir.Value, index: ir.Value, kind: ir.Type) -> ir.Value:
    return builder.bitcast(builder.gep(data, [index]), kind.as_pointer())


def _data(context: BaseContext, builder: ir.IRBuilder, call: Signature, arguments: list) -> list[ir.Value]:
    return [context.make_array(call.args[i])(context, builder, arguments[i]).data for i in (0, 1)]


def _sums(
    builder: ir.IRBuilder, n: ir.Value, count: int, terms: Callable[[ir.Value, ir.Type], list[ir.Value]]
) -> list[ir.Value]:
    """`count` sums of n terms each, in the order of `linear.dot`."""
    running = {
        kind: [cgutils.alloca_once_value(builder, _constant(kind, -0.0)) for _ in range(count)]
        for kind in (VECTOR, FLOAT)
    }
    for index, kind in _pieces(builder, n):
        for total, term in zip(running[kind], terms(index, kind), strict=True):
            builder.store(builder.fadd(builder.load(total), term), total)
    totals, pair = [], ir.VectorType(PLACE, 2)
    for four, rest in zip(map(builder.load, running[VECTOR]), running[FLOAT], strict=True):
        two = builder.fadd(*(builder.shuffle_vector(four, four, pair(half)) for half in ([0, 1], [2, 3])))
        one = builder.fadd(*(builder.extract_element(two, PLACE(i)) for i in (0, 1)))
        totals.append(builder.fadd(one, builder.load(rest)))
    return totals


def _dots(builder: ir.IRBuilder, rows: list[ir.Value], x: ir.Value, n: ir.Value) -> list[ir.Value]:
    """Each row's dot product with x, which is read only once."""

    def products(index: ir.Value, kind: ir.Type) -> list[ir.Value]:
        of_x, *of_rows = (builder.load(_address(builder, row, index, kind), align=8) for row in (x, *rows))
        return [builder.fmul(numbers, of_x) for numbers in of_rows]

    return _sums(builder, n, len(rows), products)


def _vector_of(builder: ir.IRBuilder, numbers: list[ir.Value]) -> ir.Value:
    vector = ir.VectorType(FLOAT, len(numbers))(None)
    for lane, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, PLACE(lane))
    return vector


def _repeated(builder: ir.IRBuilder, number: ir.Value, kind: ir.Type) -> ir.Value:
    return _vector_of(builder, [number] * LANES) if kind is VECTOR else number


@intrinsic
def dot(typing: object, w: types.Array, x: types.Array, n: types.Integer) -> tuple:
    def lower(context: BaseContext, builder: ir.IRBuilder, call: Signature, arguments: list) -> ir.Value:
        row, x = _data(context, builder, call, arguments)
        return _dots(builder, [row], x, arguments[2])[0]

    return types.float64(w, x, types.intp), lower


@intrinsic
def dots(typing: object, w: types.Array, x: types.Array, n: types.Integer, out: types.Array) -> tuple:
    def lower(context: BaseContext, builder: ir.IRBuilder, call: Signature, arguments: list) -> ir.Value:
        (table, x), n = _data(context, builder, call, arguments), arguments[2]
        results = context.make_array(out)(context, builder, arguments[3])
        for first, kind in _pieces(builder, results.nitems):
            places = _places(builder, first, kind)
            rows = [builder.gep(table, [builder.mul(place, n)]) for place in places]
            for place, total in zip(places, _dots(builder, rows, x, n), strict=True):
                builder.store(total, builder.gep(results.data, [place]))
        return context.get_dummy_value()

    return types.none(w, x, types.intp, out), lower


@intrinsic
def add_scaled(
    typing: object, w: types.Array, x: types.Array, n: types.Integer, amount: types.Float
) -> tuple:
    def lower(context: BaseContext, builder: ir.IRBuilder, call: Signature, arguments: list) -> ir.Value:
        rows = _data(context, builder, call, arguments)
        for index, kind in _pieces(builder, arguments[2]):
            to, source = (_address(builder, row, index, kind) for row in rows)
            change = builder.fmul(_repeated(builder, arguments[3], kind), builder.load(source, align=8))
            builder.store(builder.fadd(builder.load(to, align=8), change), to, align=8)
        return context.get_dummy_value()

    return types.none(w, x, types.intp, types.float64), lower


@dataclass(frozen=True)
class Lanes:
    """One number or four, on which Python's +, - and * write instructions."""

    builder: ir.IRBuilder
    value: ir.Value

    def operand(self, other: Lanes | float) -> ir.Value:
        return other.value if isinstance(other, Lanes) else _from_memory(self.builder, self.value.type, other)

    def __add__(self, other: Lanes | float) -> Lanes:
        return Lanes(self.builder, self.builder.fadd(self.value, self.operand(other)))

    def __sub__(self, other: Lanes | float) -> Lanes:
        return Lanes(self.builder, self.builder.fsub(self.value, self.operand(other)))

    def __mul__(self, other: Lanes | float) -> Lanes:
        return Lanes(self.builder, self.builder.fmul(self.value, self.operand(other)))


def _constant(kind: ir.Type, number: float) -> ir.Value:
    return kind([number] * LANES if isinstance(kind, ir.VectorType) else number)


def _from_memory(builder: ir.IRBuilder, kind: ir.Type, number: float) -> ir.Value:
    """A constant kept in memory four times over. An ordinary one takes two more instructions at each use."""
    name = f"gridrl.{number!r}"
    if (stored := builder.module.globals.get(name)) is None:
        stored = cgutils.add_global_variable(builder.module, VECTOR, name)
        stored.initializer = _constant(VECTOR, number)
        stored.linkage, stored.storage_class = "internal", "externally_initialized"  # so it is not folded
    return builder.load(builder.bitcast(stored, kind.as_pointer()))


def _exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    near_one, shifted = exponential.split(Lanes(builder, x))
    # A float's 11 bits above the lowest 52 hold its power of two, plus 1023.
    whole = ir.VectorType(ir.IntType(64), LANES) if x.type == VECTOR else ir.IntType(64)
    power = builder.add(builder.bitcast(shifted.value, whole), _constant(whole, 1023))
    scale = builder.bitcast(builder.shl(power, _constant(whole, 52)), x.type)
    is_zero = builder.fcmp_ordered("<", x, _constant(x.type, exponential.LOWEST))
    return builder.select(is_zero, _constant(x.type, 0.0), builder.fmul(near_one.value, scale))


@intrinsic
def odds(typing: object, pi: types.Array, n: types.Integer, best: types.Float) -> tuple:
    def lower(context: BaseContext, builder: ir.IRBuilder, call: Signature, arguments: list) -> ir.Value:
        row, (n, best) = context.make_array(pi)(context, builder, arguments[0]).data, arguments[1:]

        def weight(index: ir.Value, kind: ir.Type) -> list[ir.Value]:
            # One read of four numbers would have to wait for the four stores that have just written them.
            numbers = [builder.load(builder.gep(row, [place])) for place in _places(builder, index, kind)]
            value = _vector_of(builder, numbers) if kind is VECTOR else numbers[0]
            result = _exp(builder, builder.fsub(value, _repeated(builder, best, kind)))
            builder.store(result, _address(builder, row, index, kind), align=8)
            return [result]

        return _sums(builder, n, 1, weight)[0]

    return types.float64(pi, types.intp, types.float64), lower


@intrinsic
def valued_at(typing: object, agent: types.Type, values: types.Array, value: types.Float) -> tuple:
    n = agent.constants["n_actions"]

    def lower(context: BaseContext, builder: ir.IRBuilder, call: Signature, arguments: list) -> ir.Value:
        data = context.make_array(values)(context, builder, arguments[1]).data
        row = builder.load(_address(builder, data, PLACE(0), ir.VectorType(FLOAT, n)), align=8)
        equal = builder.fcmp_ordered("==", row, _vector_of(builder, [arguments[2]] * n))
        return builder.zext(builder.bitcast(equal, ir.IntType(n)), cgutils.intp_t)

    return types.intp(agent, values, types.float64), lower
