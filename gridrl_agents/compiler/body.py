"""A function that numba is compiling, with the means to read and edit its statements."""

from collections.abc import Callable, Iterator
from copy import copy
from itertools import count

from numba import types
from numba.core import errors, ir
from numba.core.compiler import StateDict
from numba.core.ir_utils import build_definitions
from numba.core.typed_passes import type_inference_stage

Edit = Callable[[ir.Stmt], object]
_NUMBERS = count()


def operation(statement: ir.Stmt, *kinds: str) -> ir.Expr | None:
    """The expression that a statement assigns, if it is of one of these kinds, such as "call"."""
    value = statement.value if isinstance(statement, ir.Assign) else None
    return value if isinstance(value, ir.Expr) and value.op in kinds else None


def read_by(statement: ir.Stmt) -> list[ir.Var]:
    if not isinstance(statement, ir.Assign):
        return statement.list_vars()
    value = statement.value
    return [value] if isinstance(value, ir.Var) else value.list_vars() if isinstance(value, ir.Expr) else []


class _Forgiving:
    """numba's typing context, with any crash in typing a call turned into an ordinary TypingError."""

    def __init__(self, context: object) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Callable:
        return getattr(self._context, name)

    def resolve_function_type(self, *call: object) -> object:
        try:
            return self.__getattr__("resolve_function_type")(*call)
        except errors.NumbaError:
            raise
        except Exception as error:
            raise errors.TypingError(repr(error)) from error


class Body:
    def __init__(self, state: StateDict) -> None:
        self.state, self.function, self.blocks = state, state.func_id.func, state.func_ir.blocks
        self.types: dict[str, types.Type] = {}
        self.failed: list[ir.Stmt] = []  # the statements that have no meaning for their types
        self._later: list[ir.Stmt] = []
        first = self.blocks[min(self.blocks)]
        self._scope, self._where = first.scope, first.loc
        self._index()

    def _index(self) -> None:
        self.definitions = self.state.func_ir._definitions = build_definitions(self.blocks)

    def __iter__(self) -> Iterator[ir.Stmt]:
        return (statement for block in self.blocks.values() for statement in block.body)

    # ---- Reading ----

    def definition(self, variable: ir.Var) -> ir.AbstractRHS | None:
        """What gives a variable its value, through any copies. None if several things may."""
        found, pending, seen = [], [variable.name], {variable.name}
        while pending:
            for value in self.definitions.get(pending.pop(), ()):
                if not isinstance(value, ir.Var):
                    found.append(value)
                elif value.name not in seen:
                    seen.add(value.name)
                    pending.append(value.name)
        return found[0] if len(found) == 1 else None

    def source(self, variable: ir.Var, *kinds: str) -> ir.Expr | None:
        """The expression that gives a variable its value, if it is of one of these kinds."""
        value = self.definition(variable)
        return value if isinstance(value, ir.Expr) and value.op in kinds else None

    def constant(self, variable: ir.Var) -> object:
        """The value of a variable that holds a constant or a global, such as a function, or else None."""
        source = self.definition(variable)
        return source.value if isinstance(source, ir.Global | ir.FreeVar | ir.Const) else None

    def type_of(self, variable: ir.Var) -> types.Type:
        return types.unliteral(self.types.get(variable.name, types.unknown))

    def infer(self) -> None:
        """Find the types of as many variables as possible."""
        by_place = {}
        for statement in self:
            statement.loc = copy(statement.loc)  # so that an error's place tells its statement
            by_place[id(statement.loc)] = statement
            if isinstance(getattr(statement, "value", None), ir.Expr):
                statement.value.loc = statement.loc
        state = self.state
        found = type_inference_stage(
            _Forgiving(state.typingctx), state.targetctx, state.func_ir, state.args, None, raise_errors=False
        )
        self.types = found.typemap
        places = {
            id(error.loc) for error in found.typing_errors or () if isinstance(error, errors.TypingError)
        }
        failed = (statement for place, statement in by_place.items() if place in places)
        self.failed = [
            s for s in failed if operation(s, "phi") or types.unknown not in map(self.type_of, read_by(s))
        ]

    # ---- Editing ----

    def rewrite(self, edit: Edit) -> None:
        """Call `edit` on each statement. It may change it, `emit` others around it, or `drop` it."""
        for label, block in self.blocks.items():
            self.label = label
            self._scope, old, self._new = block.scope, block.body, []
            for self.place, statement in enumerate(old):
                self._where, self._own, self._later = statement.loc, [statement], []
                edit(statement)
                self._new += self._own + self._later
            block.body = self._new
        self._index()

    def variable(self) -> ir.Var:
        return self._scope.define(f"$gridrl{next(_NUMBERS)}", self._where)

    def emit(self, value: object, *, after: bool = False, into: ir.Var | None = None) -> ir.Var:
        """A variable that is given this expression or constant, just before the statement or just after."""
        if isinstance(value, ir.Var) and into is None:
            return value
        if not isinstance(value, ir.AbstractRHS):
            is_plain = isinstance(value, int | float | str)
            value = ir.Const(value, self._where) if is_plain else ir.Global("", value, self._where)
        target = into or self.variable()
        (self._later if after else self._new).append(ir.Assign(value, target, self._where))
        return target

    def call(self, function: object, *arguments: object, after: bool = False) -> ir.Expr:
        """The expression that calls a function. Its arguments are variables, expressions or constants."""
        callee, *given = (self.emit(part, after=after) for part in (function, *arguments))
        return ir.Expr.call(callee, given, (), self._where)

    def run(
        self, function: object, *arguments: object, after: bool = False, into: ir.Var | None = None
    ) -> ir.Var:
        """Emit a call."""
        return self.emit(self.call(function, *arguments, after=after), after=after, into=into)

    def replace(self, statement: ir.Stmt) -> None:
        self._own = [statement]

    def drop(self) -> None:
        self._own = []
