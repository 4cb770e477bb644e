"""Makes a user's function give what Python gives, or raise at its line.

numba computes as C does: ints wrap around, `x % 0` and `math.log(0)` pass, and a variable can be read before
it has a value. This adds a check wherever that could show. Where no check would do, it names an obstacle,
and Python runs the rule.
"""

import math
import operator

import numpy as np
from numba import types
from numba.core import ir
from numba.core.analysis import compute_use_defs
from numba.np.numpy_support import as_dtype

from gridrl_agents.compiler.body import Body, operation, read_by
from gridrl_agents.compiler.library import arrays, guards
from gridrl_agents.compiler.native import Pointer
from gridrl_agents.compiler.origins import element, from_numpy, small_dtype
from gridrl_agents.compiler.powers import is_whole, operator_of
from gridrl_agents.compiler.sources import home_of

CHECKED = {
    operator.add: guards.add_whole,
    operator.sub: guards.subtract_whole,
    operator.mul: guards.multiply_whole,
}
DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
CAN_OUTGROW = (*CHECKED, operator.pow, operator.lshift, operator.floordiv)
TO_WHOLE = (np.int64, round, math.floor, math.ceil, math.trunc)
WITH_POLES = (arrays.log, math.log2, math.log10, math.log1p, math.atanh, math.lgamma)


def live_at_starts(body: Body) -> dict[int, set[str]]:
    """For each block, the variables whose values may yet be read."""
    uses = compute_use_defs(body.blocks)
    live, changed = {label: set(names) for label, names in uses.usemap.items()}, True
    while changed:
        changed = False
        for label, block in body.blocks.items():
            later = set().union(*(live[target] for target in block.terminator.get_targets()))
            if new := later - uses.defmap[label] - live[label]:
                live[label] |= new
                changed = True
    return live


def guard_unassigned(body: Body) -> None:
    """Keep a flag for each local variable that may be read before it has a value."""
    first = min(body.blocks)
    doubtful = live_at_starts(body)[first]
    flags = {name: body.variable() for name in sorted(doubtful)}

    def edit(statement: ir.Stmt) -> None:
        if body.label == first and body.place == 0:
            for flag in flags.values():
                body.emit(False, into=flag)
        target = statement.target.name if isinstance(statement, ir.Assign) else ""
        if "load_fast_and_clear" not in target:  # a comprehension only puts the variable aside
            for name in {variable.name for variable in read_by(statement)} & doubtful:
                body.run(guards.check_assigned, flags[name])
        if target in doubtful:
            body.emit(True, into=flags[target], after=True)

    if doubtful:
        body.rewrite(edit)


class Guard:
    """Adds the checks that depend on types. None of them changes a type."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self.refusals: list[tuple[ir.Stmt, str]] = []

    def add_checks(self) -> None:
        self.body.rewrite(self.edit)

    def refuse(self, reason: str) -> None:
        self.refusals.append((self.statement, reason))

    def edit(self, statement: ir.Stmt) -> None:
        self.statement, body = statement, self.body
        if both := operation(statement, "binop", "inplace_binop"):
            self.check_operator(statement, both, operator_of(both))
        elif single := operation(statement, "unary"):
            self.check_unary(single.fn, single.value)
        elif call := operation(statement, "call"):
            self.check_call(statement, body.constant(call.func), call.args)
        elif operation(statement, "make_function"):
            self.refuse("a function that is made here cannot be passed on; write a loop in its place")
        elif isinstance(statement, ir.SetItem | ir.StaticSetItem):
            self.check_element(body.type_of(statement.target), statement.value)
        elif isinstance(statement, ir.SetAttr) and isinstance(
            owner := body.type_of(statement.target), Pointer
        ):
            self.check_attribute(owner, statement.attr, statement.value)

    def check_operator(self, statement: ir.Assign, expression: ir.Expr, op: object) -> None:
        body, a, b = self.body, expression.lhs, expression.rhs
        kinds = body.type_of(a), body.type_of(b)
        elements = [element(kind) for kind in kinds]
        if not all(isinstance(kind, types.Number | types.Boolean) for kind in elements):
            return
        numpys, whole = from_numpy(body, a) or from_numpy(body, b), all(map(is_whole, elements))
        if any(element(body.type_of(x)) == types.uint64 and small_dtype(body, x) is None for x in (a, b)):
            self.refuse("whole numbers from 2**63 up, and the dtype uint64, do not compile; use floats")
        if op in (operator.is_, operator.is_not) and numpys:
            self.refuse("`is` does not compare NumPy's numbers; use ==")
        if op in CAN_OUTGROW:
            self.check_small(statement.target)
        if op is operator.pow and whole:
            body.run(guards.check_exponent, b)
        if any(isinstance(kind, types.Array) for kind in kinds):
            if expression.op == "inplace_binop" and isinstance(kinds[0], types.Array):
                self.check_in_place(expression, *kinds)
            return
        if op in DIVISIONS and not numpys:
            body.run(guards.check_divisor, b)
        if kinds == (types.boolean, types.boolean) and op in CHECKED:
            if op is not operator.mul:
                self.refuse("Python's bools add as numbers and NumPy's do not; write int(...) around one")
        elif whole:
            self.check_whole_operator(statement, op, a, b)
        elif op is operator.pow and body.type_of(statement.target) == types.float64:
            statement.value = body.call(guards.real_power, a, b)
            if not numpys:
                body.run(guards.check_power, statement.target, a, b, after=True)

    def check_whole_operator(self, statement: ir.Assign, op: object, a: ir.Var, b: ir.Var) -> None:
        body = self.body
        if op in CHECKED:
            body.run(CHECKED[op], a, b)
        elif op is operator.pow:
            statement.value = body.call(guards.whole_power, body.call(np.int64, a), body.call(np.int64, b))
        elif op is operator.floordiv:
            body.run(guards.check_quotient, a, b)
        elif op in (operator.lshift, operator.rshift):
            body.run(
                guards.check_shift, body.call(np.int64, a), body.call(np.int64, b), op is operator.lshift
            )

    def check_small(self, result: ir.Var) -> None:
        if (dtype := small_dtype(self.body, result)) is not None:
            self.body.run(guards.check_within, result, np.iinfo(dtype).min, np.iinfo(dtype).max, after=True)

    def check_in_place(self, expression: ir.Expr, target: types.Array, operand: types.Type) -> None:
        """NumPy checks the shapes and the types of `a += b`, and reads all of `b` before it writes."""
        body = self.body
        if is_whole(target.dtype) and (
            operator_of(expression) is operator.truediv or not is_whole(element(operand))
        ):
            self.refuse("an array of ints or bools cannot take floats in place; make it an array of floats")
        elif getattr(operand, "ndim", 0) > target.ndim:
            self.refuse("the array on the right has more axes than the one that it changes")
        elif isinstance(operand, types.Array):
            if body.source(expression.lhs, "phi"):
                expression.lhs = body.run(arrays.room_for, expression.lhs, expression.rhs)
            body.run(guards.check_fits, expression.lhs, expression.rhs)
            expression.rhs = body.run(guards.apart_from, expression.rhs, expression.lhs)

    def check_unary(self, op: object, x: ir.Var) -> None:
        body, kind = self.body, self.body.type_of(x)
        if op is operator.invert and kind == types.boolean and not from_numpy(body, x):
            self.refuse("in Python ~True is -2 and ~False is -1; write `not`")
        elif op in (operator.neg, operator.invert) and not getattr(element(kind), "signed", True):
            self.refuse("NumPy's unsigned numbers wrap around; use dtype=int")
        elif op in (operator.neg, abs) and isinstance(kind, types.Integer):
            body.run(guards.subtract_whole, 0, x)
            self.check_small(self.statement.target)

    def check_call(self, statement: ir.Assign, function: object, arguments: list[ir.Var]) -> None:
        body, kinds = self.body, [self.body.type_of(argument) for argument in arguments]
        if not callable(function) or not arguments:
            return
        x, y, reals = arguments[0], arguments[-1], [isinstance(kind, types.Float) for kind in kinds]
        if function is round and len(arguments) == 2 and not from_numpy(body, x):
            self.refuse("round(x, digits) compiles only as np.round(x, digits), which can differ from it")
        elif function in TO_WHOLE and len(arguments) == 1:
            if reals[0]:
                body.run(guards.check_whole, x)
            elif is_whole(kinds[0]):
                statement.value = body.call(np.int64, x)
        elif function in (range, slice) and any(reals):
            self.refuse(
                f"a {function.__name__} takes whole numbers, and one of these is a float; use int(...)"
            )
        elif function is isinstance:
            self.refuse("isinstance cannot tell Python's numbers from NumPy's in compiled code")
        elif function is abs:
            self.check_unary(abs, x)
        elif function is divmod:
            body.run(guards.check_quotient, x, y)
            if not (from_numpy(body, x) or from_numpy(body, y)):
                body.run(guards.check_divisor, y)
        elif function is np.power and all(is_whole(element(kind)) for kind in kinds):
            body.run(guards.check_exponent, y)
        elif (home_of(function) == "math" or function is arrays.log) and body.type_of(
            statement.target
        ) in types.real_domain:
            body.run(guards.check_math, statement.target, x, y, function in WITH_POLES, after=True)
            if function is arrays.log and len(arguments) == 2:
                body.run(guards.check_math, body.call(math.log, y), y, y, True)

    def check_element(self, array: types.Type, value: ir.Var) -> None:
        body, kind = self.body, self.body.type_of(value)
        if isinstance(array, types.Array) and isinstance(array.dtype, types.Integer):
            if isinstance(kind, types.Float):
                body.run(guards.check_whole, value)
            if isinstance(kind, types.Number) and array.dtype != types.int64:
                limits = np.iinfo(as_dtype(array.dtype))
                body.run(guards.check_within, value, limits.min, min(limits.max, 2**63 - 1))

    def check_attribute(self, owner: Pointer, name: str, value: ir.Var) -> None:
        layout, kind = owner.layout, self.body.type_of(value)
        if name in layout.tables and not layout.tables[name].shared:
            self.check_element(owner.type_of(name), value)
        elif not layout.is_writable(name):
            self.refuse(
                f"a rule cannot change self.{name}; to remember something, declare a table or a variable"
            )
        elif layout.numbers[name] == "?" and kind != types.boolean:
            self.body.run(guards.check_flag, value)
        elif layout.numbers[name] != "f8" and isinstance(kind, types.Float):
            self.refuse(f"self.{name} holds whole numbers; for floats declare it as variable(0.0)")
