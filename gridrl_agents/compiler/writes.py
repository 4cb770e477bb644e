"""Whether a rule has code that can change a given table. That tells what kind of thing it learns."""

import dis
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType

from gridrl_agents.compiler.bytecode import LOAD_ATTRIBUTE, read_bytecode
from gridrl_agents.compiler.sources import Sources, is_ours, plain_function

# Attributes of an array, and functions of one, that neither change it nor give a view of it.
READS = {"shape", "size", "ndim", "dtype", "len", "zeros_like", "ones_like", "empty_like", "full_like"}
READS |= {"copy", "max", "min", "sum", "mean", "argmax", "argmin", "softmax"}


@cache
def can_write(cls: type, table: str) -> bool:
    """False only if it is certain that the code leaves `self.<table>` alone."""
    return any(
        (function.__name__ == "shift" or table in read_bytecode(function.__code__).written)
        if is_ours(function)
        else _may_change(function.__code__, table)
        for function in _reachable(cls)
    )


def _reachable(cls: type) -> list[FunctionType]:
    """The user's functions, and those of our methods that they or the training loop call."""

    def versions(name: str) -> list[FunctionType]:
        return [f for base in cls.__mro__ if (f := plain_function(vars(base).get(name)))]

    found = [*Sources(cls).functions, versions("learn")[0], versions("end_episode")[0]]
    for function in found:  # the list grows as it is read
        paths = read_bytecode(function.__code__).paths
        for root, *names in paths:
            on_self = root in ("", "self")
            if names and (len(names) == 1 or not on_self):
                # A call through `super()` or through a class may reach a version that was overridden.
                called = versions(names[-1])[: 1 if on_self and ["super"] not in paths else None]
                found += [method for method in called if method not in found]
    return found


def _may_change(code: CodeType, table: str) -> bool:
    """A table that gets another name, or is handed on, may be changed out of sight."""
    steps = list(dis.get_instructions(code))
    mentions = (i for i, step in enumerate(steps) if step.opname.endswith("_ATTR") and step.argval == table)
    return (
        table in read_bytecode(code).written
        or not all(_is_only_read(steps, i) for i in mentions)
        or any(_may_change(inner, table) for inner in code.co_consts if isinstance(inner, CodeType))
    )


def _is_only_read(steps: list[dis.Instruction], place: int) -> bool:
    for step in _around(steps, place):
        if step.opname == "BINARY_SLICE" or step.argrepr == "[]":
            continue  # a row is still part of the table
        if step.opname in LOAD_ATTRIBUTE:
            return step.argval in READS
        if "CALL" in step.opname:
            names = [s.argval for s in steps[:place] if _span(s)[0] == _span(step)[0] and "LOAD" in s.opname]
            return bool(names) and names[-1] in READS
        return step.opname == "COMPARE_OP" or (step.opname == "BINARY_OP" and not step.argrepr.endswith("="))
    return False


def _around(steps: list[dis.Instruction], place: int) -> Iterator[dis.Instruction]:
    """The steps that work out the expressions around this one, from the innermost."""
    start, end = _span(steps[place])
    return (step for step in steps[place + 1 :] if _span(step)[0] <= start and end <= _span(step)[1])


def _span(step: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    """The line and column at which a step's source text starts, and those at which it ends."""
    line, end_line, column, end_column = (part or 0 for part in step.positions or (0, 0, 0, 0))
    return (line, column), (end_line, end_column)
