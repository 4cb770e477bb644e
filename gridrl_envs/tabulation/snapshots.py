"""Putting a live object back as it was.

The env is not copied, since a copy misses what a wrapper's lambda refers to, and EzPickle starts an env
afresh. Instead, the contents of all that it holds are noted, and later written back in place.
"""

import array
import ast
import builtins
import copy
import enum
import io
import itertools
import operator
import random
import sys
import types
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from gridrl_envs.envs import ModelEnv
from gridrl_envs.envs.spaces import Numbering
from gridrl_envs.inspection import NoModelError
from gridrl_envs.models import Model
from gridrl_envs.tabulation.draws import Branches, Drawn
from gridrl_envs.tabulation.variables import Variable
from gridrl_envs.worlds import World

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)

_VALUES = (int, float, complex, str, bytes, range, type(None), np.number, np.bool_, np.str_, enum.Enum)
_LEFT_ALONE = (type, types.ModuleType, random.SystemRandom, EnvSpec, Model, World, Numbering, Branches, Drawn)
_LIBRARIES = {"matplotlib", "pygame", "numba", "torch", "jax"}
_OTHER_PACKAGES = (sys.stdlib_module_names | _LIBRARIES) - {"collections"}  # their objects are left alone
CACHES = ("_rows", "_columns", "_observe", "_renderer")  # of our own envs
_FROZENDICT = getattr(builtins, "frozendict", types.MappingProxyType)  # which is new in Python 3.15
_KINDS: dict[str, type | tuple[type, ...]] = {
    "value": _VALUES,
    "other": _LEFT_ALONE,
    "generator": GENERATORS,
    "array": np.ndarray,
    "dict": dict,
    "list": (list, deque, set, bytearray, array.array),
    "tuple": (tuple, frozenset),
    "mapping": (types.MappingProxyType, _FROZENDICT),
    "variable": Variable,
    "cell": types.CellType,
    "function": (types.FunctionType, types.MethodType, partial),
    "object": types.SimpleNamespace,
}


class _KindOf(dict[type, str]):
    """Which of the kinds above each class is, worked out once."""

    def __missing__(self, cls: type) -> str:
        foreign = str(cls.__module__).partition(".")[0] in _OTHER_PACKAGES
        known = (kind for kind, classes in _KINDS.items() if issubclass(cls, classes))
        return self.setdefault(cls, next(known, "other" if foreign else "object"))


KIND = _KindOf()


def _slots(item: object) -> list[tuple[object, types.MemberDescriptorType]]:
    members = (member for owner in type(item).__mro__[:-1] for member in vars(owner).values())
    return [(item, member) for member in members if type(member) is types.MemberDescriptorType]


def walk(root: object, skipped: Collection[int], values: list | None = None) -> Iterator[tuple[str, Any]]:
    """Each thing in `root` that can change, with its kind. The plain values on the way go into `values`."""
    seen, waiting = set(), [root]

    def look_into(members: Collection) -> None:
        if len(members) < 8 or any(KIND[cls] != "value" for cls in set(map(type, members))):
            waiting.extend(members)
        elif values is not None:  # such as a row of a map, which need not be taken one by one
            values.extend(members)

    while waiting:
        item: Any = waiting.pop()
        if (kind := KIND[type(item)]) == "value":
            if values is not None:
                values.append(item)
            continue
        if kind == "other" or id(item) in seen or id(item) in skipped:
            continue
        seen.add(id(item))
        if kind == "object":
            for slot in _slots(item) if getattr(type(item), "__slots__", None) else ():
                yield "slot", slot
                waiting.append(_read("slot", slot))
            if isinstance(item, ModelEnv):
                seen.update(id(vars(item).get(name)) for name in CACHES)
            waiting.append(getattr(item, "__dict__", None))
        elif kind == "function":
            names = "__closure__", "__defaults__", "__self__", "func", "args", "keywords"
            waiting += [getattr(item, name, None) for name in names]
        elif kind == "tuple":
            look_into(item)
        elif kind == "mapping":
            look_into((*item.values(),))
        else:
            yield kind, item
            if kind == "dict":
                look_into((*item.values(),) if values is None else (*item, *item.values()))
            elif kind == "list" or (kind == "array" and item.dtype == object):
                look_into(item if kind == "list" else item.ravel().tolist())
            elif kind in ("cell", "variable"):
                waiting.append(_read(kind, item))


class _Unset:
    """Stands for a slot or a cell that holds nothing."""


def _read(kind: str, item: Any) -> Any:
    if kind == "generator":
        return generator_state(item)
    if kind == "variable":
        return item.get()
    if kind in ("slot", "cell"):
        try:
            return item.cell_contents if kind == "cell" else item[1].__get__(item[0])
        except AttributeError, ValueError:
            return _Unset
    return dict(item) if kind == "dict" else list(item) if kind == "list" else item.copy()


def _write(kind: str, item: Any, saved: Any) -> None:
    if kind == "dict" and type(item) is not dict and _same_entries(item, saved):
        return  # a subclass may refuse edits
    if kind == "dict" or isinstance(item, set):
        item.clear()
        item.update(saved)
    elif kind == "list":
        item *= 0
        item.extend(saved)
    elif kind == "array":
        if item.flags.writeable:
            item[...] = saved
    elif kind == "generator":
        if isinstance(item, np.random.Generator):
            item.bit_generator.state = saved
        else:
            (item.setstate if isinstance(item, random.Random) else item.set_state)(saved)
    elif kind == "variable":
        item.set(saved)
    elif saved is _Unset:
        with suppress(AttributeError, ValueError):
            delattr(item, "cell_contents") if kind == "cell" else item[1].__delete__(item[0])
    elif kind == "cell":
        item.cell_contents = saved
    else:
        item[1].__set__(item[0], saved)


def _same_entries(item: dict, saved: dict) -> bool:
    return _same_objects(item, saved) and _same_objects((*item.values(),), saved.values())


def _same_objects(some: Collection, others: Collection) -> bool:
    return len(some) == len(others) and all(map(operator.is_, some, others, strict=True))


def _still_holds(kind: str, item: Any, saved: Any) -> bool:
    if kind == "dict":
        return _same_entries(item, saved)
    if kind == "list":
        return _same_objects(item, saved)
    return item.tobytes() == saved.tobytes() if kind == "array" else _read(kind, item) is saved


def generator_state(generator: Any) -> object:
    """Where a generator of random numbers has come to, in a form that can be compared."""
    if isinstance(generator, random.Random):
        return generator.getstate()
    is_new = isinstance(generator, np.random.Generator)
    return _as_lists(generator.bit_generator.state if is_new else generator.get_state(legacy=False))


def _as_lists(state: object) -> object:
    if isinstance(state, dict):
        return {name: _as_lists(part) for name, part in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


class Snapshot:
    """The contents of everything that `root` holds, except for the objects whose ids are `skipped`.

    It looks inside the keys of dicts only if asked to, `with_keys`.
    Plain dicts and lists are nearly all of it, so they are kept apart and handled in bulk.
    """

    def __init__(self, root: object, skipped: Collection[int] = (), *, with_keys: bool = False) -> None:
        self.dicts: list[tuple[dict, dict]] = []  # each beside its copy
        self.lists: list[tuple[list, list]] = []
        self.others: list[tuple[str, Any, Any]] = []  # with their kinds
        for kind, item in walk(root, skipped, [] if with_keys else None):
            if type(item) is dict:
                self.dicts.append((item, item.copy()))
            elif type(item) is list:
                self.lists.append((item, item.copy()))
            else:
                self.others.append((kind, item, _read(kind, item)))

    def restore(self) -> None:
        for table, entries in self.dicts:
            table.clear()
            table.update(entries)
        for row, members in self.lists:
            row[:] = members
        for kind, item, saved in self.others:
            _write(kind, item, saved)

    @property
    def generators(self) -> list[object]:
        return [item for kind, item, _ in self.others if kind == "generator"]

    @property
    def size(self) -> int:
        """Roughly how much work it is to restore."""
        plain = (1 + len(saved) // 4 for _, saved in (*self.dicts, *self.lists))
        others = (
            1 + (saved.size // 32 if kind == "array" else len(saved) // 4 if kind in ("dict", "list") else 0)
            for kind, _, saved in self.others
        )
        return sum(plain) + sum(others)

    @cached_property
    def _for_comparing(self) -> tuple[list, list, list]:
        """The plain dicts and lists, their copies, and what was saved of the others."""
        plain = [*self.dicts, *self.lists]
        others = [saved.tobytes() if kind == "array" else saved for kind, _, saved in self.others]
        return [item for item, _ in plain], [saved for _, saved in plain], others

    def is_current(self) -> bool:
        """Whether everything is equal to what it was."""
        items, copies, others = self._for_comparing
        try:
            now = [item.tobytes() if kind == "array" else _read(kind, item) for kind, item, _ in self.others]
            return items == copies and now == others
        except ValueError, NoModelError:  # an array or a draw has taken the place of something else
            return False

    @cached_property
    def _members(self) -> tuple[list[Collection], list[int], list]:
        """Live views of all keys, values and lists; the lengths that they had; and all that they held."""
        plain = [*self.dicts, *((item.values(), saved.values()) for item, saved in self.dicts), *self.lists]
        held = [member for _, saved in plain for member in saved]
        return [item for item, _ in plain], [len(saved) for _, saved in plain], held

    def is_untouched(self) -> bool:
        """Whether all but the generators hold the very same objects. It calls no `==` of the env's."""
        views, lengths, held = self._members
        return (
            list(map(len, views)) == lengths
            and all(map(operator.is_, itertools.chain.from_iterable(views), held, strict=True))
            and all(entry[0] == "generator" or _still_holds(*entry) for entry in self.others)
        )

    def drawing_from(self, generator: object) -> Snapshot:
        """The same, with this generator in each attribute that holds or may hold one of NumPy's."""

        def swapped(name: object, value: object) -> object:
            is_np_random = isinstance(name, str) and name == "_np_random"
            if is_np_random or type(value) in (np.random.Generator, Branches):
                return generator
            # An iterator cannot be put back, so the user's own is kept out of use.
            is_iterator = hasattr(type(value), "__next__") and KIND[type(value)] == "other"
            return (
                _copy_of_iterator(name, value) if is_iterator and not isinstance(value, io.IOBase) else value
            )

        def with_swaps(attributes: dict) -> dict:
            return {name: swapped(name, value) for name, value in attributes.items()}

        twin = Snapshot(None)
        twin.dicts, twin.lists = [(item, with_swaps(saved)) for item, saved in self.dicts], self.lists
        twin.others = [
            (kind, item, with_swaps(saved) if kind == "dict" else saved) for kind, item, saved in self.others
        ]
        return twin


def _copy_of_iterator(name: object, iterator: object) -> object:
    with suppress(TypeError, ValueError):
        if type(iterator) is itertools.count:  # it cannot be copied, but prints as `count(5, 2)`
            return itertools.count(*ast.literal_eval(f"[{repr(iterator)[6:-1]}]"))
        return copy.copy(iterator)
    raise NoModelError(
        f"the env's {name} is an iterator ({type(iterator).__name__}) that cannot be put back as it was. "
        "Keep a list and an index in its place"
    )
