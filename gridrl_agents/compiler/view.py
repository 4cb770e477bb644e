"""`self` for a method that Python runs: an object whose attributes are one run's state in a Store."""

import ctypes
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np

from gridrl_agents.compiler.store import Layout, Store
from gridrl_agents.rules.settings import Settings


def view_of(store: Store, run: int = 0) -> Any:
    """An instance of the store's class that reads and writes this run."""
    cls, record = _view_class(store.layout)
    view: object = object.__new__(cls)
    own = {
        "_store": store,
        "_run": run,
        "_record": record.from_address(store.address + run * store.records.itemsize),
    }
    for name, value in (own | {"__dict__": store.attributes(run)}).items():
        object.__setattr__(view, name, value)
    return view


class _Absent:
    """A table that this run does not keep. One that it keeps is found first, among the view's attributes."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, view: object, cls: type) -> None:
        raise AttributeError(f"this run keeps no table {self.name!r}")


@cache
def _view_class(layout: Layout) -> tuple[type, type[ctypes.Structure]]:
    """Python runs this for every attribute of every step, so reads go through no Python function."""
    fields = [(name, np.ctypeslib.as_ctypes_type(np.dtype(dtype))) for name, dtype in layout.numbers.items()]
    record = type("Record", (ctypes.Structure,), {"_fields_": fields})
    writable = {name: dtype for name, dtype in layout.numbers.items() if layout.is_writable(name)}

    def assign(self: Any, name: str, value: Any) -> None:
        dtype = writable.get(name)
        if dtype == "i8":
            if type(value) is not int or not -(2**63) <= value < 2**63:
                value = _whole(name, value)
        elif dtype == "?" and value not in (0, 1):
            raise TypeError(f"self.{name} holds True or False; for a number declare it as variable(0.0)")
        elif dtype is None:
            return _replace(self, name, value)
        return setattr(self._record, name, value)

    members: dict[str, object] = {"__setattr__": assign, "__slots__": ("_store", "_run", "_record")}
    members |= {name: property(attrgetter(f"_record.{name}")) for name in layout.numbers}
    members |= {name: _Absent(name) for name in layout.tables}
    options = {"live": True} if issubclass(layout.cls, Settings) else {}
    return type(layout.cls.__name__, (layout.cls,), members, **options), record


def _whole(name: str, value: Any) -> int:
    if isinstance(value, (float, np.floating)):
        raise TypeError(f"self.{name} holds whole numbers; for floats declare it as variable(0.0)")
    if not -(2**63) <= value < 2**63:
        raise OverflowError(f"self.{name} holds 64 bits; for larger numbers declare it as variable(0.0)")
    return int(value)


def _replace(view: Any, name: str, value: object) -> None:
    """Assign to an attribute that is not one of the run's numbers."""
    store = view._store
    if name in store.tables and not store.layout.tables[name].shared:
        if value is not getattr(view, name):  # as it is after `self.z *= decay`
            table = store.tables[name].copy()  # so that an array that was read earlier keeps its values
            table[view._run] = value
            store.attach(name, table)
    elif name in store.containers:
        store.containers[name] = vars(view)[name] = value
    elif name in store.buffers:
        raise AttributeError(f"a buffer cannot be replaced; to empty it, call self.{name}.clear()")
    elif hasattr(view, name):
        raise AttributeError(f"a rule cannot change self.{name}")
    else:
        raise AttributeError(
            f"self.{name} is not declared. In the class body, write `{name} = variable(0.0)` for a "
            f"number or `{name} = table(STATES, ACTIONS)` for an array"
        )
