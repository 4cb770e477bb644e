"""The variables that an env's code names besides its own attributes: globals, and those of its classes."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from types import FunctionType, ModuleType

from gridrl_envs.reflection import finish_imports, names_in

_LIBRARIES = sys.stdlib_module_names | {"gymnasium", "gridrl_envs", "numpy"}


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    owner: dict[str, object] | type  # a module's globals, or a class

    def get(self) -> object:
        return (self.owner if isinstance(self.owner, dict) else vars(self.owner)).get(self.name)

    def set(self, value: object) -> None:
        if value is self.get():
            return
        if isinstance(self.owner, dict):
            self.owner[self.name] = value
        else:
            setattr(self.owner, self.name, value)


def variables_of(layers: Iterable[object]) -> list[Variable]:
    """The variables named by an env's classes and wrappers, and by the user's functions that these use."""
    found: dict[tuple[int, str], Variable] = {}
    waiting = [each for layer in layers for each in (*type(layer).__mro__, *vars(layer).values())]
    seen = set()
    while waiting:
        code = waiting.pop()
        if not isinstance(code, type | FunctionType) or code in seen:
            continue
        seen.add(code)
        if str(code.__module__).partition(".")[0] in _LIBRARIES:
            continue
        if isinstance(code, FunctionType):
            finish_imports(code)
        owner = code if isinstance(code, type) else code.__globals__
        for name in (
            vars(code) if isinstance(code, type) else code.__globals__.keys() & names_in(code.__code__)
        ):
            value = (variable := Variable(name, owner)).get()
            if isinstance(value, type | FunctionType):
                waiting.append(value)
            elif not (
                name.startswith("__") or isinstance(value, ModuleType) or hasattr(type(value), "__get__")
            ):
                found[id(owner), name] = variable
    return sorted(found.values(), key=lambda variable: variable.name)
