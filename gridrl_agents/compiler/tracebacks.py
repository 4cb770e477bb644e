"""Gives an error from compiled code the lines of the user's rule that it passed through.

Compiled code returns a status in place of raising. Before a user's function returns a failure, it calls back
into Python with its line, so this costs nothing until there is an error.
"""

import copy
import ctypes
import sys
import threading
from collections.abc import Callable
from types import CodeType, TracebackType

import llvmlite.binding
from llvmlite.ir import FunctionType, Ret, VoidType
from numba.core import cgutils, errors, ir
from numba.core.lowering import Lower

from gridrl_agents.compiler.scratch import use_slots
from gridrl_agents.rules.mistakes import OutOfRangeError

SYMBOL = "gridrl_note_line"
_NOTED = threading.local()


@ctypes.CFUNCTYPE(None, ctypes.c_ssize_t, ctypes.c_ssize_t)
def _note(function: int, line: int) -> None:
    vars(_NOTED).setdefault("places", []).append((function, line))


llvmlite.binding.add_symbol(SYMBOL, ctypes.cast(_note, ctypes.c_void_p).value)


class NotingLower(Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        use_slots(self)

    def lower_inst(self, statement: ir.Stmt) -> None:
        builder, current = self.builder, self.builder.block
        known = len(builder.function.blocks)
        try:
            super().lower_inst(statement)
        except Exception as error:  # so that the obstacle is named by its line
            raise errors.LoweringError(repr(error), statement.loc) from error
        own, where = self.func_ir.func_id.code, statement.loc
        starts = [(code.co_filename, code.co_firstlineno) for code in self.metadata["codes"]]
        start = own.co_filename, own.co_firstlineno
        if isinstance(statement, ir.Return) or where.filename != own.co_filename or start not in starts:
            return
        # The function's number and the line within it, so that cached code stays right when a rule is moved.
        place = [cgutils.intp_t(starts.index(start)), cgutils.intp_t(where.line - own.co_firstlineno)]
        for block in (current, *builder.function.blocks[known:]):
            if isinstance(block.terminator, Ret):
                note = cgutils.get_or_insert_function(
                    builder.module, FunctionType(VoidType(), [cgutils.intp_t] * 2), SYMBOL
                )
                note.attributes.add("cold")
                with builder.goto_block(block):
                    builder.call(note, place)


def with_lines[T](entry: Callable[..., T], codes: tuple[CodeType, ...]) -> Callable[..., T]:
    """The compiled function, with the noted lines as the traceback of its errors."""

    def run(*arguments: object) -> T:
        try:
            return entry(*arguments)
        except Exception as error:
            trace, error.args = None, copy.deepcopy(error.args)  # an array here only borrows its memory
            for function, line in vars(_NOTED).pop("places", ()):  # the innermost first
                trace = _frame(codes[function], codes[function].co_firstlineno + line, trace)
            clearer = OutOfRangeError(*error.args) if type(error) is IndexError else error
            raise clearer.with_traceback(trace or error.__traceback__) from None

    return run


def _frame(function: CodeType, line: int, inner: TracebackType | None) -> TracebackType:
    """Python makes a frame only by running code, so run a line that claims to be the user's."""
    code = compile("sys._getframe()", function.co_filename, "eval").replace(
        co_name=function.co_name, co_firstlineno=line
    )
    return TracebackType(inner, eval(code, {"sys": sys}), -1, line)
