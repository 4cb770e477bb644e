"""`self` for a method that Python runs: an object whose attributes are one run's state in a Store."""

from functools import cache
from typing import Any

from gridrl_agents.compiler.store import Layout, Store
from gridrl_agents.rules.settings import Settings


def view_of(store: Store, run: int = 0) -> Any:
    """An instance of the store's class that reads and writes this run."""
    view: object = object.__new__(_view_class(store.layout, tuple(store.constants), tuple(store.containers)))
    vars(view).update(vars(store.source), _store=store, _run=run)
    return view


@cache
def _view_class(layout: Layout, constants: tuple[str, ...], containers: tuple[str, ...]) -> type:
    def assign(self: Any, name: str, value: object) -> None:
        if layout.is_writable(name) or (name in layout.tables and not layout.tables[name].shared):
            if layout.numbers.get(name) == "i8" and isinstance(value, float):
                raise TypeError(f"self.{name} holds whole numbers; for floats declare it as variable(0.0)")
            self._store[name][self._run] = value
        elif name in containers:
            self._store.containers[name] = value
        elif hasattr(self, name):
            raise AttributeError(f"a rule cannot change self.{name}")
        else:
            raise AttributeError(
                f"self.{name} is not declared. In the class body, write `{name} = variable(0.0)` for a "
                f"number or `{name} = table(STATES, ACTIONS)` for an array"
            )

    def kept(where: str, name: str) -> property:
        return property(lambda self: getattr(self._store, where)[name])

    def number(name: str) -> property:
        return property(lambda self: self._store.records[name].item(self._run))

    def table(name: str) -> property:
        def read(self: Any) -> object:
            if name not in self._store.tables:
                raise AttributeError(f"this run keeps no table {name!r}")
            return self._store.tables[name] if layout.tables[name].shared else self._store[name][self._run]

        return property(read)

    members: dict[str, object] = {"__setattr__": assign}
    members |= {name: kept("constants", name) for name in constants}
    members |= {name: kept("containers", name) for name in containers}
    members |= {name: number(name) for name in layout.numbers}
    members |= {name: table(name) for name in layout.tables}
    options = {"live": True} if issubclass(layout.cls, Settings) else {}
    return type(layout.cls.__name__, (layout.cls,), members, **options)
