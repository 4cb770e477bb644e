"""Rewrites what Python and NumPy allow and numba's types do not, in a user's function."""

import numpy as np
from numba import types
from numba.core import ir
from numba.core.compiler import StateDict
from numba.core.inline_closurecall import inline_closure_call
from numba.np.numpy_support import as_dtype

from gridrl_agents.compiler.body import Body, operation
from gridrl_agents.compiler.library import arrays, sequences
from gridrl_agents.compiler.library.defining import is_number
from gridrl_agents.compiler.powers import mend_powers

MOST_ROUNDS = 50
DTYPES = {float: np.float64, bool: np.bool_}


def disguise_starred_names(state: StateDict) -> None:
    """numba cannot read `first, *rest = row`. It reads a plain unpacking, which `split_starred` corrects."""
    state.starred = {}
    for offset, instruction in state.bc.table.items():
        if instruction.opname == "UNPACK_EX":
            after, before = divmod(instruction.arg, 256)
            instruction.opname, instruction.arg = "UNPACK_SEQUENCE", before + 1 + after
            state.starred[f"${offset}unpack_sequence"] = sequences.splitter(before, after)
            state.typingctx.refresh()


def restore_named_conditions(body: Body) -> None:
    """In `if k := f():`, numba drops the temporary that held the value, and still tests it. Test `k`."""
    for block in body.blocks.values():
        if isinstance(block.terminator, ir.Branch) and len(block.body) >= 4:
            named, _, tested, _ = block.body[-4:]
            call = operation(tested, "call")
            if call and body.constant(call.func) is bool and isinstance(named, ir.Assign):
                value = call.args[0]
                if value.is_temp and not body.definitions.get(value.name):
                    call.args = [named.target]


def split_starred(body: Body) -> None:
    def edit(statement: ir.Stmt) -> None:
        unpacking = operation(statement, "exhaust_iter")
        if unpacking and (split := body.state.starred.get(statement.target.name.partition(".")[0])):
            unpacking.value = body.run(ir.Global("*", split, statement.loc), unpacking.value)

    body.rewrite(edit)


def paste_keyed_extremes(body: Body) -> None:
    """Replace `max(items, key=f)` with a loop, into which numba can paste a lambda."""
    found = []

    def edit(statement: ir.Stmt) -> None:
        call = operation(statement, "call")
        if call and len(call.args) == 1 and [name for name, _ in call.kws] == ["key"]:
            function = body.constant(call.func)
            if function is max or function is min:
                call.args = [*call.args, body.emit(function is max)]
                found.append(statement)

    body.rewrite(edit)
    for statement in found:
        block, place = next(
            (b, i) for b in body.blocks.values() for i, s in enumerate(b.body) if s is statement
        )
        inline_closure_call(body.state.func_ir, {}, block, place, sequences.extreme_by)


def hide_np_array(body: Body) -> None:
    """numba fuses `np.array([... for ...])` into one loop, which fails if the items are arrays."""

    def edit(statement: ir.Stmt) -> None:
        if (call := operation(statement, "call")) and len(call.args) == 1 and not call.kws:
            callee = body.source(call.func, "getattr")
            if callee and callee.attr == "array" and body.constant(callee.value) is np:
                call.func = body.emit(ir.Global("np.array", arrays.array, statement.loc))

    body.rewrite(edit)


def mend(body: Body) -> None:
    """Mend what can be mended. Each mend can reveal the types of later statements, so this takes rounds."""
    mender = _Mender(body)
    for _ in range(MOST_ROUNDS):
        body.infer()
        if not (
            mender.pick_unit_vectors()
            or mender.apply_masks()
            or mender.widen_numbers()
            or mend_powers(body)
            or mender.convert_operands()
        ):
            return


class _Mender:
    def __init__(self, body: Body) -> None:
        self.body = body
        self.tried: dict[int, ir.Stmt] = {}

    def pick_unit_vectors(self) -> bool:
        """`np.eye(n)[i]` needs only one row, and the whole matrix would cost n times as much."""
        body, found = self.body, []

        def edit(statement: ir.Stmt) -> None:
            if (read := operation(statement, "getitem")) and read.value.is_temp:
                made = body.source(read.value, "call")
                if not (made and body.constant(made.func) is np.eye and len(made.args) == 1 and not made.kws):
                    return
                if isinstance(body.type_of(read.index), types.Integer):
                    statement.value = body.call(arrays.unit_vector, made.args[0], read.index)
                    found.append(made)

        def drop_matrix(statement: ir.Stmt) -> None:
            if any(operation(statement, "call") is made for made in found):
                body.drop()

        body.rewrite(edit)
        body.rewrite(drop_matrix)
        return bool(found)

    def apply_masks(self) -> bool:
        """numba has only masks of one axis, and not `self.z[self.z < 0.01] = 0`."""
        body, found = self.body, []

        def is_masked(array: ir.Var, index: ir.Var) -> bool:
            a, mask = body.type_of(array), body.type_of(index)
            if isinstance(a, types.Array) and isinstance(mask, types.Array) and mask.dtype == types.boolean:
                return a.ndim == mask.ndim > 1
            return False

        def edit(statement: ir.Stmt) -> None:
            if (read := operation(statement, "getitem")) and is_masked(read.value, read.index):
                statement.value = body.call(
                    ir.Global("a mask", arrays.masked, statement.loc), read.value, read.index
                )
                found.append(statement)
            elif isinstance(statement, ir.SetItem) and is_masked(statement.target, statement.index):
                put = ir.Global("a mask", arrays.put_masked, statement.loc)
                body.run(put, statement.target, statement.index, statement.value)
                body.drop()
                found.append(statement)

        body.rewrite(edit)
        return bool(found)

    def widen_numbers(self) -> bool:
        """Where a number meets an array, as in `0.0 if terminated else row`, make it a one-element array."""
        body, pending = self.body, []
        for statement in body:
            if phi := operation(statement, "phi"):
                for i, like in self._numbers_among_arrays(phi.incoming_values):
                    pending.append((phi.incoming_blocks[i], phi.incoming_values, i, like))
        returns = [cast for statement in body if (cast := operation(statement, "cast"))]
        returned = {
            id(returns[i]): like for i, like in self._numbers_among_arrays([r.value for r in returns])
        }

        def widened(number: ir.Var, like: types.Array) -> ir.Var:
            return body.run(arrays.one_element, number, as_dtype(like.dtype).type, (1,) * like.ndim)

        def edit(statement: ir.Stmt) -> None:
            if isinstance(statement, ir.Terminator):
                for label, values, i, like in pending:
                    if label == body.label:
                        values[i] = widened(values[i], like)
            elif (cast := operation(statement, "cast")) and id(cast) in returned:
                cast.value = widened(cast.value, returned[id(cast)])

        if pending or returned:
            body.rewrite(edit)
        return bool(pending or returned)

    def _numbers_among_arrays(self, values: list[ir.Var]) -> list[tuple[int, types.Array]]:
        kinds = [self.body.type_of(value) if isinstance(value, ir.Var) else None for value in values]
        like = next((kind for kind in kinds if isinstance(kind, types.Array)), None)
        return [
            (i, like)
            for i, kind in enumerate(kinds)
            if like and is_number(kind) and np.can_cast(as_dtype(kind), as_dtype(like.dtype))
        ]

    def convert_operands(self) -> bool:
        """Give each failing statement one more try, with its operands converted as NumPy would."""
        body = self.body
        failed = {id(statement): statement for statement in body.failed if id(statement) not in self.tried}
        self.tried |= failed

        def edit(statement: ir.Stmt) -> None:
            if id(statement) in failed:
                self._convert(statement)

        body.rewrite(edit)
        return bool(failed)

    def _convert(self, statement: ir.Stmt) -> None:
        body = self.body
        if (call := operation(statement, "call")) and (other := self._other_call(call)):
            statement.value = other
        elif call:
            if body.constant(call.func) is float and [body.type_of(a) for a in call.args] == [types.boolean]:
                call.func = body.emit(ir.Global("float", np.float64, statement.loc))
            call.args = [self._converted(argument) for argument in call.args]
            call.kws = [(name, self._converted(argument)) for name, argument in call.kws]
        elif both := operation(statement, "binop", "inplace_binop"):
            if both.op == "inplace_binop" and is_number(body.type_of(both.lhs)):  # as in `total += row`
                statement.value = ir.Expr.binop(both.immutable_fn, both.lhs, both.rhs, statement.loc)
            elif any(isinstance(body.type_of(side), types.Array) for side in (both.lhs, both.rhs)):
                both.lhs, both.rhs = (self._converted(side, tuples=True) for side in (both.lhs, both.rhs))
        elif (read := operation(statement, "getitem")) and isinstance(body.type_of(read.value), types.Array):
            read.index = self._converted(read.index)
        elif (read := operation(statement, "static_getitem")) and isinstance(
            body.type_of(read.value), types.Array
        ):
            statement.value = ir.Expr.getitem(read.value, self._converted(read.index_var), statement.loc)
        elif isinstance(statement, ir.SetItem | ir.StaticSetItem):
            if isinstance(body.type_of(statement.target), types.Array):
                statement.value = self._converted(statement.value, tuples=True)
                if isinstance(statement, ir.SetItem):
                    statement.index = self._converted(statement.index)
                else:
                    index = self._converted(statement.index_var)
                    body.replace(ir.SetItem(statement.target, index, statement.value, statement.loc))
        elif isinstance(statement, ir.SetAttr):
            statement.value = self._converted(statement.value, tuples=True)

    def _other_call(self, call: ir.Expr) -> ir.Expr | None:
        """The library's function for a form of a built-in one that numba lacks."""
        body, function, keywords = self.body, self.body.constant(call.func), dict(call.kws)
        kinds = [body.type_of(argument) for argument in call.args]
        if function is zip and call.vararg and not kinds:
            return body.call(ir.Global("zip", sequences.columns, call.loc), call.vararg)
        if function is map and len(kinds) == 2 and isinstance(kinds[1], types.BaseTuple):
            if isinstance(kinds[0], types.Function):  # a library function, which has no side effects
                return body.call(ir.Global("map", sequences.map_tuple, call.loc), *call.args)
        elif (function is max or function is min) and len(kinds) == 1 and list(keywords) == ["default"]:
            stand_in = ir.Global(function.__name__, sequences.WITH_DEFAULT[function], call.loc)
            return body.call(stand_in, *call.args, keywords["default"])
        return None

    def _converted(self, operand: ir.Var, *, tuples: bool = False) -> ir.Var:
        body, kind = self.body, self.body.type_of(operand)
        if isinstance(kind, types.Function) and kind.typing_key in DTYPES:  # as in `dtype=float`
            return body.emit(DTYPES[kind.typing_key])
        if isinstance(kind, types.Array) and kind.ndim == 0:
            return body.run(ir.Expr.getattr(operand, "item", operand.loc))
        if isinstance(kind, types.List | types.RangeType) or (tuples and isinstance(kind, types.BaseTuple)):
            return body.run(arrays.as_array, operand)
        if source := body.source(operand, "build_tuple"):  # an index
            items = [self._converted(item) for item in source.items]
            if any(new is not old for new, old in zip(items, source.items, strict=True)):
                return body.emit(ir.Expr.build_tuple(items, operand.loc))
        return operand
