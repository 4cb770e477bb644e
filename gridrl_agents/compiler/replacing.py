"""Assignments to whole tables, such as `self.x, self.y = self.y, self.x`.

A table keeps its memory, so the new values are copied into it. In Python an array that was read from the
table earlier would keep the old values, so here it is given a copy of them first.
"""

from numba import types
from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks

from gridrl_agents.compiler.body import Body, operation, read_by
from gridrl_agents.compiler.guarding import Guard, live_at_starts
from gridrl_agents.compiler.library import arrays, guards
from gridrl_agents.compiler.native import Pointer
from gridrl_agents.compiler.sources import Sources


def simplify_stores(body: Body) -> None:
    """Store an array in a table, or in a view of one, with the library's `assign`."""

    def edit(statement: ir.Stmt) -> None:
        if not isinstance(statement, ir.SetAttr | ir.SetItem | ir.StaticSetItem):
            return
        owner, values = body.type_of(statement.target), body.type_of(statement.value)
        if isinstance(statement, ir.SetAttr):
            owner = owner.type_of(statement.attr) if isinstance(owner, Pointer) else None
            target, parts = ir.Expr.getattr(statement.target, statement.attr, statement.loc), []
        else:
            index = statement.index if isinstance(statement, ir.SetItem) else statement.index_var
            target, kind = ir.Expr.getitem(statement.target, index, statement.loc), body.type_of(index)
            parts = list(kind) if isinstance(kind, types.BaseTuple) else [kind]
        if not (isinstance(owner, types.Array) and owner.mutable and isinstance(values, types.Array)):
            return
        is_view = all(isinstance(part, types.Integer | types.SliceType) for part in parts)
        if is_view and 0 < values.ndim <= owner.ndim - sum(isinstance(part, types.Integer) for part in parts):
            if not _was_changed_in_place(body, statement.value, target):
                body.run(arrays.assign, target, statement.value)
            body.drop()

    body.rewrite(edit)


def _was_changed_in_place(body: Body, value: ir.Var, target: ir.Expr) -> bool:
    """Whether the store only ends a statement such as `self.q[s] += x`, which has done the work already."""
    change = body.source(value, "inplace_binop")
    read = change and change.lhs.is_temp and body.source(change.lhs, target.op)
    if not read or read.list_vars() != target.list_vars():
        return False
    return target.op != "getattr" or read.attr == target.attr


def keep_earlier_arrays(body: Body, guard: Guard) -> None:
    cfg, live = compute_cfg_from_blocks(body.blocks), live_at_starts(body)
    dominators = cfg.dominators()
    statements = {label: list(block.body) for label, block in body.blocks.items()}

    def still_needed() -> list[ir.Var]:
        """The variables that have a value before this statement, and may be read after it."""
        here = statements[body.label]
        later = {variable.name for statement in here[body.place + 1 :] for variable in read_by(statement)}
        later = later.union(*(live[label] for label, _ in cfg.successors(body.label)))
        earlier = [s for label in sorted(dominators[body.label] - {body.label}) for s in statements[label]]
        earlier += here[: body.place]
        return [s.target for s in earlier if isinstance(s, ir.Assign) and s.target.name in later]

    def protect(statement: ir.Stmt, owner: ir.Var, name: str, *, surely: bool) -> None:
        kind = body.type_of(owner).type_of(name)
        for variable in still_needed() if isinstance(kind, types.Array) else ():
            held = body.type_of(variable)
            if isinstance(held, types.Array) and held.dtype == kind.dtype:
                table = ir.Expr.getattr(owner, name, statement.loc)
                if surely:
                    body.run(guards.apart_from, variable, table, into=variable)
                else:
                    body.run(guards.check_apart, variable, table)
            elif _holds_arrays(held):
                reason = f"self.{name} is replaced while a tuple, list or loop may hold part of it"
                guard.refusals.append(
                    (statement, f"{reason}; to change it in place, write self.{name}[:] = ...")
                )

    def edit(statement: ir.Stmt) -> None:
        if isinstance(statement, ir.SetAttr) and isinstance(body.type_of(statement.target), Pointer):
            table = ir.Expr.getattr(statement.target, statement.attr, statement.loc)
            if not _was_changed_in_place(body, statement.value, table):
                protect(statement, statement.target, statement.attr, surely=True)
        elif (call := operation(statement, "call")) and hasattr(
            callee := body.constant(call.func), "py_func"
        ):
            for owner in call.args:
                if isinstance(pointer := body.type_of(owner), Pointer):
                    for name in sorted(Sources(pointer.layout.cls, callee.py_func).replaced):
                        protect(statement, owner, name, surely=False)

    body.rewrite(edit)


def _holds_arrays(kind: types.Type) -> bool:
    if isinstance(kind, types.BaseTuple):
        return any(isinstance(part, types.Array) or _holds_arrays(part) for part in kind)
    return isinstance(
        kind.dtype if isinstance(kind, types.List) else getattr(kind, "yield_type", None), types.Array
    )
