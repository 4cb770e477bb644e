"""Reads what a function uses, and rewrites the two things in Python's bytecode that numba cannot read.

Bytecode is used, and not the source, since a rule from a notebook or a worker may have no source file.
"""

import dis
import inspect
import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType
from typing import NamedTuple

LOAD_ATTRIBUTE = ("LOAD_ATTR", "LOAD_SUPER_ATTR")
STATEMENTS = {"IMPORT_NAME": "import", "PUSH_EXC_INFO": "try or with", "STORE_GLOBAL": "global"}
READ_TO_THE_END = ("sum", "max", "min", "list", "sorted")
# From Python 3.15, a loop keeps two values on the stack, and not only its iterator.
STACK_OF_A_LOOP = 2 if sys.version_info >= (3, 15) else 1


class Bytecode(NamedTuple):
    """What a function does, with the functions nested in it."""

    fingerprint: list[object]
    paths: list[list[str]]  # the names that it reads, such as ["np", "max"]; a local variable is ""
    lines: list[int]  # of each path
    written: set[str]  # the attributes that it assigns to, as in `self.t = 0` and `self.visits[s, a] += 1`
    replaced: set[str]  # of those, the ones that get a new value outright, as in `self.t = 0`
    statements: list[tuple[str, int]]  # its STATEMENTS, with their lines


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [op for op in dis.get_instructions(code) if op.opname != "EXTENDED_ARG"]


@lru_cache(maxsize=1024)
def read_bytecode(code: CodeType) -> Bytecode:
    constants = [  # the order of a set differs between processes
        sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
        for constant in code.co_consts
        if not isinstance(constant, CodeType)
    ]
    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_argcount)
    found = Bytecode([code.co_code, code.co_exceptiontable, names, constants], [], [], set(), set(), [])
    attributes_at, before, line = defaultdict(set), ["", ""], code.co_firstlineno
    for op in _instructions(code):
        assert op.positions
        line = op.positions.lineno or line
        start = op.positions.col_offset and (line, op.positions.col_offset)
        if op.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            found.paths.append([op.argval])
        elif op.opname in LOAD_ATTRIBUTE:
            chained = (
                before[-1] in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR") and op.opname != "LOAD_SUPER_ATTR"
            )
            found.paths.append([*(found.paths.pop() if chained else [""]), op.argval])
            attributes_at[start].add(op.argval)
        elif op.opname == "IMPORT_NAME":
            found.paths.append(["import", op.argval])
        elif op.opname == "STORE_ATTR":
            found.written.add(op.argval)
            if before != ["BINARY_OP", "SWAP"]:
                found.replaced.add(op.argval)
        elif op.opname in ("STORE_SUBSCR", "STORE_SLICE") and start:
            found.written.update(attributes_at[start])
        if op.opname in STATEMENTS:
            found.statements.append((STATEMENTS[op.opname], line))
        found.lines.extend([line] * (len(found.paths) - len(found.lines)))
        before = [before[-1], op.opname]
    for nested in (read_bytecode(inner) for inner in code.co_consts if isinstance(inner, CodeType)):
        found.fingerprint.append(nested.fingerprint)
        found.paths.extend(nested.paths)
        found.lines.extend(nested.lines)
        found.written.update(nested.written)
        found.replaced.update(nested.replaced)
        found.statements.extend(nested.statements)
    return found


# ---- Rewriting. Every instruction keeps its place, and so its line. ----


@dataclass(frozen=True)
class Inherited:
    """Stands for `super().name` in a method of `owner`."""

    owner: type
    name: str

    def method_in(self, cls: type) -> object:
        later = cls.__mro__[cls.__mro__.index(self.owner) + 1 :] if self.owner in cls.__mro__ else ()
        return next((vars(base)[self.name] for base in later if self.name in vars(base)), None)


def readable(function: FunctionType) -> FunctionType:
    """A copy, with `super()` marked and with lists for the generators that are read to the end."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    owner = cells["__class__"].cell_contents if "__class__" in cells else None
    code = _rewritten(function.__code__, owner)
    copy = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _rewritten(code: CodeType, owner: type | None) -> CodeType:
    ops, raw = _instructions(code), bytearray(code.co_code)
    constants = [_rewritten(c, owner) if isinstance(c, CodeType) else c for c in code.co_consts]
    for i, op in enumerate(ops):
        if op.opname == "UNPACK_SEQUENCE" and ops[i - 1].opname == "CALL":  # as in `x, y = (... for ...)`
            made = [first for first in ops[:i] if first.positions == ops[i - 1].positions]
            if (place := _generator_after(made)) is not None:
                constants[place] = _as_list_maker(constants[place])
        if op.opname != "LOAD_GLOBAL":
            continue
        if (
            op.argval == "super"
            and owner
            and (length := _length_of_super(ops[i:], owner))
            and len(constants) < 254
        ):
            # A call finds a function and its first argument on the stack. These two take their places.
            receiver, attribute = ops[i + length - 2 : i + length]
            marks = [("LOAD_CONST", len(constants)), (receiver.opname, receiver.arg or 0)]
            constants.append(Inherited(owner, attribute.argval))
            _overwrite(raw, op.offset, ops[i + length].offset, marks)
            continue
        call = i + 1 + _length_of_shortcut(ops[i + 1 :])
        if (place := _generator_after(ops[call:])) is not None and (
            op.argval in READ_TO_THE_END or (op.argval in ("any", "all") and _calls_nothing(constants[place]))
        ):
            _overwrite(raw, ops[i + 1].offset, ops[call].offset, [])
            constants[place] = _as_list_maker(constants[place])
    return code.replace(co_code=bytes(raw), co_consts=tuple(constants))


def _overwrite(raw: bytearray, start: int, end: int, new: list[tuple[str, int]]) -> None:
    padded = new + [("NOP", 0)] * ((end - start) // 2 - len(new))
    raw[start:end] = bytes(byte for name, argument in padded for byte in (dis.opmap[name], argument))


def _length_of_super(ops: list[dis.Instruction], owner: type) -> int:
    """How many instructions load `super().method` or `super(Owner, self).method` for a call, or 0."""
    for length, op in enumerate(ops[1:4], 2):
        if op.opname == "LOAD_SUPER_ATTR" and (op.arg or 0) & 1:
            return length if (ops[length - 2].arg or 0) < 256 else 0  # `self` must load in one instruction
        if op.opname in LOAD_ATTRIBUTE or (length == 2 and op.argval not in ("__class__", owner.__name__)):
            break
    return 0


def _length_of_shortcut(ops: list[dis.Instruction]) -> int:
    """Python writes `any(... for ...)` twice: as a loop, and as a call in case `any` has been redefined.

    This gives the number of instructions before the call, or 0.
    """
    if [op.opname for op in ops[:4]] != ["COPY", "LOAD_COMMON_CONSTANT", "IS_OP", "POP_JUMP_IF_FALSE"]:
        return 0
    return sum(op.start_offset < ops[3].argval for op in ops)


def _generator_after(ops: list[dis.Instruction]) -> int | None:
    """The place among the constants of the generator expression that these instructions start by making."""
    for op in ops:
        if op.opname == "LOAD_CONST" and isinstance(op.argval, CodeType):
            return op.arg if op.argval.co_name == "<genexpr>" else None
        if not op.opname.startswith(("PUSH_NULL", "LOAD_FAST", "BUILD_TUPLE")):
            break
    return None


def _calls_nothing(code: CodeType) -> bool:
    """Whether running a generator further than Python would can have no effect, such as a random draw."""
    return not any(
        op.opname.startswith("CALL") and "INTRINSIC" not in op.opname for op in _instructions(code)
    )


def _as_list_maker(code: CodeType) -> CodeType:
    """A generator expression's code, made to append what it would yield to a list, and to return that."""
    ops, raw = _instructions(code), bytearray(code.co_code)

    def replace(first: int, end: int, *new: tuple[str, int]) -> None:
        _overwrite(raw, ops[first].start_offset, ops[end].start_offset, list(new))

    # The list must lie under the outermost loop's values, so it is made before them.
    start = next(i for i, op in enumerate(ops) if op.opname not in ("COPY_FREE_VARS", "MAKE_CELL"))
    loop = next(i for i, op in enumerate(ops) if op.opname == "FOR_ITER")
    replace(start, loop, ("BUILD_LIST", 0), ("LOAD_FAST", 0), ("GET_ITER", 0))
    for i, op in enumerate(ops):
        if op.opname == "YIELD_VALUE":
            loops = sum(each.opname == "FOR_ITER" and each.offset < op.offset < each.argval for each in ops)
            replace(i, i + 3, ("LIST_APPEND", loops * STACK_OF_A_LOOP + 1))  # with its RESUME and POP_TOP
        elif op.opname == "RETURN_VALUE":
            replace(i - 1, i)  # the None that it would return
    flags = code.co_flags & ~inspect.CO_GENERATOR
    return code.replace(
        co_code=bytes(raw), co_flags=flags, co_exceptiontable=b"", co_stacksize=code.co_stacksize + 1
    )
