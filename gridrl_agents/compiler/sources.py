"""Finds everything that a user's rule depends on, so that compiled code is never used after an edit."""

import dis
import hashlib
import inspect
import random
import sys
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple

import numpy as np

from gridrl_agents.compiler.store import members_of

OUR_PACKAGES = ("gridrl_agents", "gridrl_envs")
LIBRARIES = {"numpy", "numba", "scipy", *sys.stdlib_module_names} - {"__main__"}
UNSEEDED = ("random", "secrets", "numpy.random", "_random")
KEPT_BY_THE_LOOP = ("t", "steps", "episodes", "visits")
UNCHECKED = ("flat", "ctypes", "as_strided")  # numba checks no index that goes through these


def home_of(thing: object) -> str:
    """The name of the module that something comes from."""
    if isinstance(thing, ModuleType):
        return thing.__name__
    owner = getattr(thing, "__self__", None)
    if isinstance(owner, random.Random | np.random.RandomState | np.random.Generator):
        return home_of(owner)
    return getattr(thing, "__module__", None) or type(thing).__module__


def is_ours(thing: object) -> bool:
    return home_of(thing).partition(".")[0] in OUR_PACKAGES


def is_library(thing: object) -> bool:
    package = home_of(thing).partition(".")[0]
    return package in LIBRARIES and not _shadows_a_standard_module(package)


@cache
def _shadows_a_standard_module(package: str) -> bool:
    """Whether this is a user's file with a name such as trace.py."""
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    if package not in sys.stdlib_module_names or not file.endswith(".py"):
        return False
    return not Path(file).resolve().is_relative_to(Path(inspect.__file__).resolve().parent)


def plain_function(thing: object) -> FunctionType | None:
    """The Python function behind a helper, a method, a property or a user's own `@njit`."""
    if isinstance(thing, staticmethod | property):
        thing = thing.fget if isinstance(thing, property) else thing.__func__
    elif type(thing).__name__ == "CPUDispatcher":
        thing = vars(thing)["py_func"]
    return thing if isinstance(thing, FunctionType) and not is_library(thing) else None


@cache
def our_digest() -> str:
    """Changes with any edit to our own code."""
    root = Path(__file__).parents[2]
    files = sorted(file for package in OUR_PACKAGES for file in (root / package).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class Sources:
    """The user's code that a class can run.

    `digest` changes with any of its functions or the constants that they read, and is empty if there is none.
    It is made from bytecode and values, so a notebook cell needs no source file. `functions` are those
    functions, and `obstacle` names something that compiled code could not follow.
    """

    def __init__(self, cls: type) -> None:
        self.cls, self.obstacle = cls, ""
        self.functions: list[FunctionType] = []
        self._seen: set[str] = set()
        self._facts: list[object] = []
        # Only methods that our code calls are a way in; a user's `plot` method is not part of the rule.
        for name in _our_methods(cls):
            self._add_member(name)
        self.digest = hashlib.sha256(repr(self._facts).encode()).hexdigest() if self._facts else ""

    def _add_member(self, name: str) -> None:
        for base in self.cls.__mro__:
            member = vars(base).get(name)
            function = member is not None and not is_ours(member) and plain_function(member)
            if function and not is_ours(function):
                self._facts.append((base.__qualname__, name, type(member).__name__))
                self._add_function(function)

    def _add_function(self, function: FunctionType) -> None:
        if function in self.functions or is_ours(function):
            return
        self.functions.append(function)
        code, reading = function.__code__, read_bytecode(function.__code__)
        self._facts.append((function.__module__, reading.fingerprint))
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        self._add_value("a default argument", defaults)
        if kept := [name for name in KEPT_BY_THE_LOOP if name in reading.written]:
            raise ValueError(
                f"{function.__qualname__} changes self.{kept[0]}, which the training loop counts for it. "
                "Only read it, or declare a variable or table of your own"
            )
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for path in reading.paths:
            if path[0] == "import":
                self._refuse_unseeded(path[1], path[1])
            elif path[0] in cells or path[0] in function.__globals__:
                value = cells[path[0]].cell_contents if path[0] in cells else function.__globals__[path[0]]
                for name in path[1:]:
                    if isinstance(value, ModuleType | type):
                        self._refuse_unseeded(home_of(value), ".".join(path))
                        value = getattr(value, name, None)
                self._add_value(".".join(path), value)
            elif path[0] == "super":
                self.obstacle = "it calls super(); name the parent instead, as in QLearning.learn(self, ...)"
            for name in path[1:]:
                if name in UNCHECKED:
                    self.obstacle = f"it uses .{name}, whose indexes only Python checks"
                if name not in self._seen:
                    self._seen.add(name)
                    self._add_member(name)

    def _add_value(self, name: str, value: object) -> None:
        self._refuse_unseeded(home_of(value), name)
        if isinstance(value, tuple):
            self._facts.append((name, getattr(value, "_fields", len(value))))
            for item in value:
                self._add_value(name, item)
        elif isinstance(value, np.ndarray):
            self._facts.append((name, value.shape, value.dtype, hashlib.sha256(value.tobytes()).digest()))
        elif isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype | None):
            self._facts.append((name, value))
        elif function := plain_function(value):
            self._facts.append((name, function.__module__, function.__qualname__))
            self._add_function(function)
        elif is_library(value) and hasattr(value, "__name__") and not inspect.ismethod(value):
            self._facts.append((name, home_of(value), value.__name__))
        elif name != "__class__":
            self.obstacle = self.obstacle or f"it uses {name}, a {type(value).__name__}"

    def _refuse_unseeded(self, module: str, name: str) -> None:
        if any(f"{module}.".startswith(f"{unseeded}.") for unseeded in UNSEEDED):
            raise ValueError(
                f"{self.cls.__name__} draws from {name}, which the run's seed does not control. "
                "Use self.random(), self.randint(n) or self.sample(probabilities)"
            )


@cache
def _our_methods(cls: type) -> list[str]:
    ours = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    return [name for name in members_of(cls).code if name in ours]


class Bytecode(NamedTuple):
    """What a function does, with the functions nested in it."""

    fingerprint: list[object]
    paths: list[list[str]]  # the names that it reads, such as ["np", "max"]; a local variable is ""
    written: set[str]  # the attributes that it assigns to, as in `self.t = 0` and `self.visits[s, a] += 1`


@lru_cache(maxsize=1024)
def read_bytecode(code: CodeType) -> Bytecode:
    constants = [  # the order of a set differs between processes
        sorted(map(repr, c)) if isinstance(c, frozenset) else c
        for c in code.co_consts
        if not isinstance(c, CodeType)
    ]
    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_argcount)
    found = Bytecode([code.co_code, code.co_exceptiontable, names, constants], [], set())
    chained, attributes_at = False, defaultdict(set)
    for op in dis.get_instructions(code):
        start = op.positions and op.positions.col_offset and (op.positions.lineno, op.positions.col_offset)
        if op.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            found.paths.append([op.argval])
        elif op.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
            found.paths.append([*(found.paths.pop() if chained else [""]), op.argval])
            attributes_at[start].add(op.argval)
        elif op.opname == "IMPORT_NAME":
            found.paths.append(["import", op.argval])
        elif op.opname == "STORE_ATTR":
            found.written.add(op.argval)
        elif op.opname in ("STORE_SUBSCR", "STORE_SLICE") and start:
            found.written.update(attributes_at[start])
        if op.opname != "EXTENDED_ARG":
            chained = op.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")
    for nested in (read_bytecode(inner) for inner in code.co_consts if isinstance(inner, CodeType)):
        found.fingerprint.append(nested.fingerprint)
        found.paths.extend(nested.paths)
        found.written.update(nested.written)
    return found
