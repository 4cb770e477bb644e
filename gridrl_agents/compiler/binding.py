"""Teaches numba the plain Python of a rule: methods of `self`, undecorated helpers, and constant flags."""

import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType

import numba
import numpy as np
from numba.core import ir
from numba.core.compiler import StateDict
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions

from gridrl_agents.compiler.native import Pointer, assign_scheduled, unsigned
from gridrl_agents.compiler.sources import is_library, plain_function
from gridrl_agents.rules import scheduling
from gridrl_agents.rules.declare import fields_of


@register_pass(mutates_CFG=False, analysis_only=False)
class BindNames(FunctionPass):
    """Rewrites `self.method(x)` as `method(self, x)`, and `self.flag` as its value.

    numba then prunes the branches that the flags rule out, so an option that is off costs nothing.
    """

    _name = "gridrl_bind_names"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: StateDict) -> bool:
        body = state.func_ir
        binder = _Binder(state.inlined, dict(zip(body.arg_names, state.args, strict=True)))
        for block in body.blocks.values():
            block.body = [new for statement in block.body for new in binder.rewrite(statement, block.scope)]
            if not state.flags.boundscheck:
                block.body = [new for statement in block.body for new in _unwrapping(statement, block.scope)]
        binder.pass_receivers([statement for block in body.blocks.values() for statement in block.body])
        body._definitions = build_definitions(body.blocks)
        return True


def _unwrapping(statement: ir.Stmt, scope: ir.Scope) -> list[ir.Stmt]:
    """Makes an index unsigned. Our own rules never count from the end, so they need not pay for it."""
    access = statement.value if isinstance(statement, ir.Assign) else statement
    if not (isinstance(access, ir.SetItem) or getattr(access, "op", "") == "getitem"):
        return [statement]
    where = statement.loc
    cast, index = scope.redefine("$unsigned", where), scope.redefine("$index", where)
    call, access.index = ir.Expr.call(cast, [access.index], (), where), index
    return [
        ir.Assign(ir.Global("unsigned", unsigned, where), cast, where),
        ir.Assign(call, index, where),
        statement,
    ]


class _Binder:
    def __init__(self, inlined: Callable[[FunctionType], object], arguments: dict[str, object]) -> None:
        self.inlined = inlined
        self.pointers = {name: kind for name, kind in arguments.items() if isinstance(kind, Pointer)}
        self.namespaces: dict[str, object] = {}  # variables that hold a module or a class, ours or the user's
        self.receivers: dict[str, ir.Var] = {}  # variables that hold a method, with its `self`

    def rewrite(self, statement: ir.Stmt, scope: ir.Scope) -> list[ir.Stmt]:
        if not isinstance(statement, ir.Assign):
            return [statement]
        value = statement.value
        if isinstance(value, ir.Global | ir.FreeVar):
            self.bind_global(statement, value.name, value.value)
        elif isinstance(value, ir.Expr) and value.op == "getattr":
            if value.value.name in self.pointers:
                return self.bind_member(statement, value.value, value.attr, scope)
            if value.value.name in self.namespaces:
                member = getattr(self.namespaces[value.value.name], value.attr)
                self.bind_global(statement, value.attr, member)
        return [statement]

    def bind_global(self, statement: ir.Assign, name: str, value: object) -> None:
        if value is scheduling.assign:
            value = assign_scheduled
        elif function := plain_function(value):
            value = self.inlined(function)
        elif value is int:
            value = np.int64  # numba's own int() leaves an unsigned number unsigned
        elif isinstance(value, ModuleType | type) and not is_library(value):
            self.namespaces[statement.target.name], value = value, None
        statement.value = ir.Global(name, value, statement.loc)

    def bind_member(self, statement: ir.Assign, owner: ir.Var, name: str, scope: ir.Scope) -> list[ir.Stmt]:
        pointer, where = self.pointers[owner.name], statement.loc
        if name in pointer.constants:
            statement.value = ir.Const(pointer.constants[name], where)
            return [statement]
        member = inspect.getattr_static(pointer.layout.cls, name, None)
        function = plain_function(member)
        if pointer.type_of(name) is not None:
            return [statement]
        if function is None or name in fields_of(pointer.layout.cls):
            raise numba.TypingError(f"self.{name} is not a number, a table or a method", loc=where)
        statement.value = ir.Global(name, self.inlined(function), where)
        if isinstance(member, property):
            getter = scope.redefine("$getter", where)
            call = ir.Expr.call(getter, [owner], (), where)
            return [ir.Assign(statement.value, getter, where), ir.Assign(call, statement.target, where)]
        if not isinstance(member, staticmethod):
            self.receivers[statement.target.name] = owner
        return [statement]

    def pass_receivers(self, statements: list[ir.Stmt]) -> None:
        assignments = [statement for statement in statements if isinstance(statement, ir.Assign)]
        known = -1
        while known != len(self.receivers):  # a method moves between variables when its arguments branch
            known = len(self.receivers)
            for copy in assignments:
                if isinstance(copy.value, ir.Var) and copy.value.name in self.receivers:
                    self.receivers[copy.target.name] = self.receivers[copy.value.name]
        for call in (statement.value for statement in assignments):
            if isinstance(call, ir.Expr) and call.op == "call" and call.func.name in self.receivers:
                call.args = [self.receivers[call.func.name], *call.args]
