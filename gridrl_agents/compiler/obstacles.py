"""Says, in the user's words, why a statement does not compile and what to write instead."""

from collections.abc import Mapping, MutableSequence

from numba import types
from numba.core import ir
from numba.core.utils import OPERATORS_TO_BUILTINS

from gridrl_agents.compiler.body import Body, operation
from gridrl_agents.compiler.library.buffers import BufferType
from gridrl_agents.compiler.library.defining import by_types
from gridrl_agents.compiler.library.draws import RngType
from gridrl_agents.compiler.native import Pointer
from gridrl_agents.compiler.sources import about_value

MISSING = object()
ADVICE = {  # by the last part of a function's name
    "einsum": "write its subscripts in place, as letters only",
    "*": "a starred name compiles only when a tuple is unpacked",
    "tensordot": "write its axes in place, as one number, or use np.einsum",
    "apply_along_axis": "loop over the rows",
    "tile": "use broadcasting, or assign to an array from np.empty",
    "pad": "assign to a slice of an array from np.zeros",
    "ix_": "index one axis at a time, as in x[rows][:, columns]",
    "tuple": "use a list or an array",
    "dict": "use an array",
    "super": "call a method of it directly, as in super().learn(...)",
    "update": "it takes whole numbers for the state and the action, and one number as the target",
    "append": "a buffer takes one tuple with a number for each of its columns",
}
CONSTANT = "this changes a constant; to change an array, declare it with table(...)"
GENERAL_ADVICE = "write it with simpler NumPy functions, or as a loop"


@by_types
def _never(reason: types.Type) -> None:
    return None


def marker(body: Body, reason: str) -> ir.Expr:
    """An expression that fails to compile, unless it is in a branch that the settings rule out."""
    return body.call(_never, reason)


def about_global(name: str, value: object) -> str:
    if value is MISSING:
        return f"{name} does not exist"
    if callable(value):
        return f"{name} runs only in Python; {ADVICE.get(name.rpartition('.')[2], GENERAL_ADVICE)}"
    return about_value(name, value)


def in_words(kind: types.Type) -> str:
    kind = types.unliteral(kind)
    if isinstance(kind, types.Array):
        return (
            f"a {'constant ' * (not kind.mutable)}{kind.ndim}-D array of {in_words(kind.dtype).split()[-1]}s"
        )
    if isinstance(kind, types.Optional):
        return f"{in_words(kind.type)} or None"
    names = {
        types.Boolean: "a bool",
        types.Integer: "an int",
        types.Float: "a float",
        types.NoneType: "None",
        types.UnicodeType: "text",
        types.BaseTuple: "a tuple",
        types.List | types.LiteralList: "a list",
        types.DictType | types.LiteralStrKeyDict: "a dict",
        types.Set: "a set",
        types.RangeType: "a range",
        types.SliceType: "a slice",
        types.NumberClass: "a dtype",
        types.Callable: "a function",
        BufferType: f"a {kind}",
        RngType: "self.rng",
        Pointer: "self",
    }
    return next((name for cls, name in names.items() if isinstance(kind, cls)), "a value of another kind")


def about_statement(body: Body, statement: ir.Stmt) -> str:
    def words(variable: ir.Var) -> str:
        return in_words(body.type_of(variable))

    if call := operation(statement, "call"):
        return _about_call(body, call)
    if read := operation(statement, "getattr"):
        return _about_attribute(body.type_of(read.value), read.attr)
    if both := operation(statement, "binop", "inplace_binop"):
        if both.op == "inplace_binop" and _is_constant(body.type_of(both.lhs)):
            return CONSTANT
        symbol = OPERATORS_TO_BUILTINS.get(both.fn, "this operator")
        return f"{symbol} does not compile between {words(both.lhs)} and {words(both.rhs)}"
    if phi := operation(statement, "phi"):
        name = "this expression" if statement.target.is_temp else statement.target.unversioned_name
        known = [v for v in phi.incoming_values if isinstance(v, ir.Var) and body.type_of(v) != types.unknown]
        kinds = " or ".join(sorted(set(map(words, known))))
        return f"{name} can be {kinds}; give it one type on every path, or use two variables"
    if read := operation(statement, "getitem", "static_getitem"):
        index = read.index if read.op == "getitem" else read.index_var
        return f"{words(read.value)} cannot be indexed by {_about_index(body, index)}"
    if isinstance(statement, ir.SetItem | ir.StaticSetItem):
        if _is_constant(body.type_of(statement.target)):
            return CONSTANT
        index = _about_index(
            body, statement.index if isinstance(statement, ir.SetItem) else statement.index_var
        )
        return f"{words(statement.value)} cannot be stored in {words(statement.target)}, indexed by {index}"
    if isinstance(statement, ir.SetAttr):
        owner = body.type_of(statement.target)
        if isinstance(owner, Pointer) and owner.type_of(statement.attr) is not None:
            kind = in_words(owner.type_of(statement.attr))
            return f"self.{statement.attr} is {kind}, and cannot become {words(statement.value)}"
        return _about_attribute(owner, statement.attr)
    if loop := operation(statement, "getiter", "exhaust_iter"):
        use = "looped over" if loop.op == "getiter" else "unpacked into these names"
        return f"{words(loop.value)} cannot be {use}"
    return f"this line does not compile; {GENERAL_ADVICE}"


def _is_constant(kind: types.Type) -> bool:
    return isinstance(kind, types.Array) and not kind.mutable


def _about_index(body: Body, index: ir.Var | None) -> str:
    kind = body.type_of(index) if index else types.int64
    parts = list(kind) if isinstance(kind, types.BaseTuple) else [kind]
    advice = "; an index must be a whole number, so use int(...)" * any(p in types.real_domain for p in parts)
    return " and ".join(map(in_words, parts)) + advice


def _about_call(body: Body, call: ir.Expr) -> str:
    callee = body.definition(call.func)
    if body.constant(call.func) is _never:
        return str(body.constant(call.args[0]))
    name = callee.name if isinstance(callee, ir.Global) else "this function"
    if isinstance(callee, ir.Expr) and callee.op == "getattr":
        name = f".{callee.attr}"
    kinds = [in_words(body.type_of(argument)) for argument in call.args]
    kinds = [kind for kind in kinds if kind != "self"]
    kinds += [f"{keyword}={in_words(body.type_of(argument))}" for keyword, argument in call.kws]
    advice = ADVICE.get(name.rpartition(".")[2], f"check the arguments, or {GENERAL_ADVICE}")
    return f"{name} does not compile when given ({', '.join(kinds)}); {advice}"


def _about_attribute(owner: types.Type, name: str) -> str:
    if not isinstance(owner, Pointer):
        return f"{in_words(owner)} has no .{name} in compiled code; {ADVICE.get(name, GENERAL_ADVICE)}"
    value = getattr(owner.layout.cls, name, MISSING)
    if isinstance(value, Mapping | set):
        return (
            f"self.{name} is a {type(value).__name__}; declare it as a table, such as table(STATES, ACTIONS)"
        )
    if isinstance(value, MutableSequence):
        return (
            f"self.{name} is a {type(value).__name__}; declare it as a buffer, such as buffer(int, float), "
            "or as a tuple or an array if it never changes"
        )
    if value is MISSING:
        return f"self.{name} is not declared; check its spelling, or declare it as a table or a variable"
    return f"self.{name} is not a number, a table, a buffer or a method"
