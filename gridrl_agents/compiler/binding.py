"""Teaches numba the names in a rule: methods of `self` and of `super()`, helpers, and constant flags."""

import inspect
import operator
from collections.abc import Callable
from types import FunctionType, ModuleType

import numba
import numpy as np
from numba.core import ir

from gridrl_agents.compiler import library, obstacles
from gridrl_agents.compiler.body import Body, operation
from gridrl_agents.compiler.bytecode import Inherited
from gridrl_agents.compiler.library import products
from gridrl_agents.compiler.native import INSTRUCTIONS, Pointer, unsigned
from gridrl_agents.compiler.sources import home_of, is_library, is_python_only, plain_function
from gridrl_agents.rules.declare import fields_of

UNCHECKED = ("operator", "_operator")  # their arithmetic would escape the checks


def make_indexes_unsigned(body: Body) -> None:
    """Our own rules never count from the end, so they need not pay for it."""

    def edit(statement: ir.Stmt) -> None:
        if access := statement if isinstance(statement, ir.SetItem) else operation(statement, "getitem"):
            access.index = body.run(unsigned, access.index)

    body.rewrite(edit)


class Binder:
    """Rewrites `self.method(x)` as `method(self, x)`, and `self.flag` as its value.

    numba then prunes the branches that the flags rule out, so an option that is off costs nothing. In a
    user's function, what the library covers is replaced, and what nothing covers is marked.
    """

    def __init__(self, body: Body, inlined: Callable[[FunctionType, bool], object], *, users: bool) -> None:
        self.body, self.inlined, self.users = body, inlined, users
        self.namespaces: dict[str, tuple[str, object]] = {}  # by variable: a module or class, with its name
        self.receivers: dict[int, ir.Var] = {}  # by the expression that gives a method: its `self`
        self.called = {id(body.definition(call.func)) for s in body if (call := operation(s, "call"))}
        self.callees = {call.func.name for s in body if (call := operation(s, "call"))}

    def bind(self) -> None:
        self.body.rewrite(self.bind_name)
        self.body.rewrite(self.bind_call)

    def bind_name(self, statement: ir.Stmt) -> None:
        if not isinstance(statement, ir.Assign):
            return
        value = statement.value
        if isinstance(value, ir.Global | ir.FreeVar) and not library.defines(value.value):
            self.bind_global(statement, value.name, value.value)
        elif operation(statement, "getattr"):
            if pointer := self.pointer_in(value.value):
                self.bind_member(statement, pointer, value.value, value.attr)
            elif value.value.name in self.namespaces:
                name, namespace = self.namespaces[value.value.name]
                self.bind_global(
                    statement, f"{name}.{value.attr}", getattr(namespace, value.attr, obstacles.MISSING)
                )
            elif self.users and value.attr in library.METHODS and id(value) in self.called:
                self.bind_method(statement, f".{value.attr}", library.METHODS[value.attr], value.value)
        elif self.users and operation(statement, "binop") and value.fn is operator.matmul:
            product = ir.Global("@", products.matmul, statement.loc)
            statement.value = self.body.call(product, value.lhs, value.rhs)

    def pointer_in(self, variable: ir.Var) -> Pointer | None:
        source = self.body.definition(variable)
        kind = self.body.state.args[source.index] if isinstance(source, ir.Arg) else None
        return kind if isinstance(kind, Pointer) else None

    def bind_global(self, statement: ir.Assign, name: str, value: object) -> None:
        if isinstance(value, ModuleType | type | np.ufunc):
            self.namespaces[statement.target.name] = name, value
        bound = value
        if isinstance(value, FunctionType | type) and value in INSTRUCTIONS:
            bound = INSTRUCTIONS[value]
        elif value is int:
            bound = np.int64  # numba's own int() leaves an unsigned number unsigned
        elif isinstance(value, ModuleType | type) and not is_library(value):
            bound = None
        elif function := plain_function(value):
            bound = self.inlined(function, self.keeps_numba_arithmetic(value))
        elif self.users and callable(value) and is_library(value):
            bound = library.stand_in(value)
        statement.value = ir.Global(name, bound, statement.loc)
        if self.users and not self.can_use(statement, value, bound):
            statement.value = obstacles.marker(self.body, obstacles.about_global(name, value))

    def keeps_numba_arithmetic(self, function: object) -> bool:
        """A user's own `@njit` function is compiled under `debug=True` too, so it must stay as it is."""
        return isinstance(function, numba.core.dispatcher.Dispatcher) or not self.users

    def can_use(self, statement: ir.Assign, value: object, bound: object) -> bool:
        if bound is None and value is not None:  # a namespace, which cannot be called
            return statement.target.name not in self.callees
        if is_python_only(value) or (callable(value) and home_of(value) in UNCHECKED):
            return False
        try:
            self.body.state.typingctx.resolve_value_type(bound)
        except ValueError, numba.NumbaError:
            return False
        return not isinstance(value, list | set | dict)

    def bind_member(self, statement: ir.Assign, pointer: Pointer, owner: ir.Var, name: str) -> None:
        cls = pointer.layout.cls
        if name in pointer.constants:
            statement.value = ir.Const(pointer.constants[name], statement.loc)
        elif pointer.type_of(name) is None and name not in fields_of(cls):
            member = inspect.getattr_static(cls, name, None)
            if function := plain_function(member):
                method = self.inlined(function, False)
                if isinstance(member, property):
                    statement.value = self.body.call(ir.Global(f"self.{name}", method, statement.loc), owner)
                else:
                    self.bind_method(
                        statement, f"self.{name}", method, None if isinstance(member, staticmethod) else owner
                    )

    def bind_method(self, statement: ir.Assign, name: str, function: object, owner: ir.Var | None) -> None:
        statement.value = ir.Global(name, function, statement.loc)
        if owner is not None:
            self.receivers[id(statement.value)] = owner

    def bind_call(self, statement: ir.Stmt) -> None:
        if not (call := operation(statement, "call")):
            return
        source = self.body.definition(call.func)
        if id(source) in self.receivers:
            call.args = [self.receivers[id(source)], *call.args]
        elif isinstance(source, ir.Const) and isinstance(wanted := source.value, Inherited):
            pointer, source.value = self.pointer_in(call.args[0]), None
            method = pointer and wanted.method_in(pointer.layout.cls)
            if isinstance(method, FunctionType):
                call.func = self.body.emit(
                    ir.Global(f"super().{wanted.name}", self.inlined(method, False), statement.loc)
                )
            else:
                statement.value = obstacles.marker(self.body, f"super() has no method {wanted.name}")
        elif self.users and self.body.constant(call.func) is pow and len(call.args) == 2:
            statement.value = ir.Expr.binop(operator.pow, *call.args, statement.loc)
