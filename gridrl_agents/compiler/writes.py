"""Whether a rule has code that can change a given table. That tells what kind of thing it learns."""

import dis
from functools import cache
from types import CodeType

from gridrl_agents.compiler.bytecode import read_bytecode
from gridrl_agents.compiler.sources import Sources, is_ours

WRITING_CALLS = {"fill", "put", "at", "copyto", "place", "putmask"}  # NumPy's, which change an argument


@cache
def can_write(cls: type, table: str) -> bool:
    """True if the code may write `self.<table>`: directly, through `update`, or by handing it on."""
    functions = Sources(cls).functions
    readings = [read_bytecode(function.__code__) for function in functions]
    used = {name for reading in readings for path in reading.paths for name in path}
    learners = [vars(base)["learn"] for base in cls.__mro__ if "learn" in vars(base)][:-1]  # but the default
    if (
        is_ours(learners[0])
        or (any(map(is_ours, learners)) and "learn" in used)
        or {"update", "shift"} & used
    ):
        return True
    # A helper that assigns to an item of one of its arguments may be handed the table.
    helpers = {function.__name__ for function in functions if _changes_an_argument(function.__code__)}
    for function, reading in zip(functions, readings, strict=True):
        names = {name for path in reading.paths for name in path}
        handed_on = table in names and (
            names & (WRITING_CALLS | helpers) or ("out",) in function.__code__.co_consts
        )
        if table in reading.written or handed_on or _names_a_part(function.__code__, table):
            return True
    return False


def _changes_an_argument(code: CodeType) -> bool:
    steps, arguments = list(dis.get_instructions(code)), code.co_varnames[: code.co_argcount]
    changed = {_start(step) for step in steps if step.opname.startswith(("STORE_SUBSCR", "STORE_SLICE"))}
    changed |= {_start(step) for step in steps if step.opname == "BINARY_OP" and step.argrepr.endswith("=")}
    loads = (step for step in steps if step.opname.startswith("LOAD_FAST") and _start(step) in changed)
    return any(step.argval != "self" and step.argval in arguments for step in loads)


def _names_a_part(code: CodeType, table: str) -> bool:
    """As in `row = self.q[s]`, after which the row can be changed under its new name."""
    steps = list(dis.get_instructions(code))
    stored_on = {_start(step)[0] for step in steps if step.opname.startswith(("STORE_FAST", "STORE_DEREF"))}
    for place, step in enumerate(steps):
        if step.opname == "LOAD_ATTR" and step.argval == table and _start(step)[0] in stored_on:
            # The steps that begin where `self.q` does are the expression that it starts.
            last = max(i for i in range(place, len(steps)) if _start(steps[i]) == _start(step))
            is_view = steps[last] is step or "SUBSCR" in steps[last].opname or steps[last].argrepr == "[]"
            rest = [other.opname for other in steps[last + 1 :] if _start(other)[0] == _start(step)[0]]
            if is_view and not any(name.startswith(("CALL", "BINARY_OP", "COMPARE")) for name in rest):
                return True
    return False


def _start(step: dis.Instruction) -> tuple[int | None, int | None]:
    return (step.positions.lineno, step.positions.col_offset) if step.positions else (None, None)
