"""`**` of whole numbers, which in Python can give a float or a number of any size.

`n ** -1` becomes a float. So does `2 ** n` within an expression that makes a float of it anyway, such as
`1 / (2 ** n + 1)`. Any other stays a whole number, and raises if it outgrows 64 bits.
"""

import math
import operator

from numba import types
from numba.core import ir

from gridrl_agents.compiler.body import Body, operation
from gridrl_agents.compiler.library import guards
from gridrl_agents.compiler.origins import from_numpy

ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.truediv)


def operator_of(expression: ir.Expr) -> object:
    """The operator, which for `+=` is that of `+`."""
    return expression.immutable_fn if expression.op == "inplace_binop" else expression.fn


def is_whole(kind: types.Type) -> bool:
    return isinstance(kind, types.Integer | types.Boolean)


def mend_powers(body: Body) -> bool:
    """Make floats of the powers that are to be floats. Returns whether there were any."""
    mended, to_check = [], set()

    def is_pythons_int(variable: ir.Var) -> bool:
        return is_whole(body.type_of(variable)) and not from_numpy(body, variable)

    def last_as_whole(variable: ir.Var) -> tuple[ir.Var, bool] | None:
        """Follows a power to where it becomes a float, and tells whether it may be infinite there."""
        uses = [s for s in body if variable.name in {v.name for v in s.list_vars()}]
        uses = [s for s in uses if getattr(s, "target", None) != variable]
        if len(uses) != 1:
            return None
        if call := operation(uses[0], "call"):
            return (variable, False) if body.constant(call.func) in (float, math.sqrt, math.log) else None
        if isinstance(uses[0], ir.Assign) and isinstance(uses[0].value, ir.Var):
            return last_as_whole(uses[0].target)
        if not (use := operation(uses[0], "binop", "inplace_binop")) or operator_of(use) not in ARITHMETIC:
            return None
        other = use.rhs if use.lhs == variable else use.lhs
        if isinstance(body.type_of(other), types.Float):
            return variable, False
        if other == variable or not is_pythons_int(other):
            return None
        if operator_of(use) is operator.truediv:
            return variable, use.rhs == variable
        # Adding a large number could cancel the digits that a float has.
        is_small = isinstance(constant := body.constant(other), int) and abs(constant) < 2**32
        return last_as_whole(uses[0].target) if is_small or operator_of(use) is operator.mul else None

    def edit(statement: ir.Stmt) -> None:
        power = operation(statement, "binop", "inplace_binop")
        if not (
            power and operator_of(power) is operator.pow and all(map(is_pythons_int, (power.lhs, power.rhs)))
        ):
            return
        exponent = body.constant(power.rhs)
        is_negative = isinstance(exponent, int) and exponent < 0
        if last := (statement.target, True) if is_negative else last_as_whole(statement.target):
            body.run(guards.check_zero_power, power.lhs, power.rhs)
            statement.value = body.call(guards.real_power, power.lhs, power.rhs)
            mended.append(statement)
            to_check.add((last[0].name, last[1]))

    def check(statement: ir.Stmt) -> None:
        for may_be_infinite in (False, True):
            if isinstance(statement, ir.Assign) and (statement.target.name, may_be_infinite) in to_check:
                body.run(guards.check_stand_in, statement.target, may_be_infinite, after=True)

    body.rewrite(edit)
    body.rewrite(check)
    return bool(mended)
