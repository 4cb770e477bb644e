"""Finds the numbers that are NumPy's when Python runs the rule, since numba does not tell them from Python's.

It matters where the two differ: `1 / self.visits[s, a]` is infinite for no visits, but `1 / self.t` raises.
"""

import operator

import numpy as np
from numba import types
from numba.core import ir
from numba.np.numpy_support import as_dtype

from gridrl_agents.compiler.body import Body
from gridrl_agents.compiler.library import NUMPY_STAND_INS
from gridrl_agents.compiler.sources import home_of

GIVE_PYTHON_BOOLS = (operator.not_, operator.is_, operator.is_not, operator.contains)


def element(kind: types.Type) -> types.Type:
    return kind.dtype if isinstance(kind, types.Array) else kind


def from_numpy(body: Body, variable: ir.Var, assumed: frozenset[str] = frozenset()) -> bool:
    """Whether a variable is sure to hold an array or one of NumPy's numbers."""
    if variable.name in assumed or isinstance(body.type_of(variable), types.Array):
        return True

    def follow(other: object) -> bool:
        return isinstance(other, ir.Var) and from_numpy(body, other, assumed | {variable.name})

    if read := body.source(variable, "getitem", "static_getitem"):
        return isinstance(body.type_of(read.value), types.Array)
    if (item := body.source(variable, "pair_first")) and (loop := body.source(item.value, "iternext")):
        return isinstance(body.type_of(loop.value), types.ArrayIterator)
    if arithmetic := body.source(variable, "binop", "inplace_binop", "unary"):
        return arithmetic.fn not in GIVE_PYTHON_BOOLS and any(map(follow, arithmetic.list_vars()))
    if phi := body.source(variable, "phi"):
        return all(map(follow, phi.incoming_values))
    if (call := body.source(variable, "call")) and isinstance(
        callee := body.definition(call.func), ir.Global
    ):
        if any(callee.value is passes_on for passes_on in (abs, max, min)):
            return all(map(follow, call.args))
        is_numpys = home_of(callee.value).startswith("numpy") or id(callee.value) in NUMPY_STAND_INS
        return is_numpys and callee.name not in ("int", "float")
    return isinstance(body.constant(variable), np.generic)


def small_dtype(body: Body, variable: ir.Var, seen: frozenset[str] = frozenset()) -> np.dtype | None:
    """The small type of int in which NumPy may keep a variable, where numba has moved on to 64 bits."""
    kind = element(body.type_of(variable))
    if not isinstance(kind, types.Integer) or variable.name in seen:
        return None
    if kind.bitwidth < 64:
        return as_dtype(kind)
    if not (source := body.source(variable, "binop", "inplace_binop", "unary", "phi")):
        return None
    operands = [operand for operand in source.list_vars() if isinstance(operand, ir.Var)]
    small = [small_dtype(body, operand, seen | {variable.name}) for operand in operands]
    wide = [
        operand
        for operand, dtype in zip(operands, small, strict=True)
        if dtype is None and source.op != "phi" and element(body.type_of(operand)) == types.int64
    ]
    known = [dtype for dtype in small if dtype is not None]
    if not known or any(operand.name not in seen and from_numpy(body, operand) for operand in wide):
        return None
    common = np.result_type(*known)
    return common if common.itemsize < 8 else None
