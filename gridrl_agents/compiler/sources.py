"""Finds everything that a user's rule depends on, so that compiled code is never used after an edit."""

import hashlib
import inspect
import linecache
import random
import sys
from functools import cache, lru_cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import NamedTuple

import numpy as np

from gridrl_agents.compiler.bytecode import read_bytecode
from gridrl_agents.compiler.store import members_of
from gridrl_agents.rules.settings import is_built_in
from gridrl_envs.reflection import finish_imports

OUR_PACKAGES = ("gridrl_agents", "gridrl_envs")
OURS = tuple(f"{package}." for package in OUR_PACKAGES)  # how the names of our modules begin
LIBRARIES = {"numpy", "numba", "scipy", *sys.stdlib_module_names} - {"__main__"}
UNSEEDED = ("random", "secrets", "numpy.random", "_random")
KEPT_BY_THE_LOOP = ("t", "steps", "episodes", "visits")
UNCHECKED = ("flat", "ctypes", "as_strided")  # numba checks no index that goes through these
COMPILED_FOR_RULES = ("gridrl_agents.rules.", "gridrl_agents.algorithms.", "gridrl_envs.sampling.")
ROOT = Path(__file__).parents[2]


class Obstacle(NamedTuple):
    """Something in a rule that does not compile."""

    file: str
    line: int
    reason: str

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return f"  {Path(self.file).name}, line {self.line}: {self.reason}" + f"\n    {text}" * bool(text)


def about_value(name: str, value: object) -> str:
    if callable(value) and not isinstance(value, type):
        return f"{name} runs only in Python; write what it does with NumPy"
    if isinstance(value, type):
        return f"{name} is a class, whose objects only Python can make; use numbers, arrays and tuples"
    return (
        f"{name} is a {type(value).__name__}; make a constant a number, a tuple or an array, and declare "
        "what changes as a table, a variable or a buffer"
    )


def home_of(thing: object) -> str:
    """The name of the module that something comes from."""
    if isinstance(thing, ModuleType):
        return thing.__name__
    owner = getattr(thing, "__self__", None)
    if isinstance(owner, (random.Random, np.random.RandomState, np.random.Generator)):
        return home_of(owner)
    return getattr(thing, "__module__", None) or type(thing).__module__


def is_ours(thing: object) -> bool:
    return home_of(thing).partition(".")[0] in OUR_PACKAGES


def is_our_file(file: str) -> bool:
    return any(Path(file).is_relative_to(ROOT / package) for package in OUR_PACKAGES)


def is_python_only(thing: object) -> bool:
    """Whether this is one of our functions that are not parts of a rule, such as `solve`."""
    return (
        isinstance(thing, FunctionType)
        and is_ours(thing)
        and not f"{home_of(thing)}.".startswith(COMPILED_FOR_RULES)
    )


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
    if isinstance(thing, (staticmethod, property)):
        thing = thing.fget if isinstance(thing, property) else thing.__func__
    elif type(thing).__name__ == "CPUDispatcher":
        thing = vars(thing)["py_func"]
    return thing if isinstance(thing, FunctionType) and not is_library(thing) else None


@cache
def our_digest() -> str:
    """Changes with any edit to our own code."""
    files = []
    for package in OUR_PACKAGES:
        for folder, inner, names in (ROOT / package).walk():
            inner[:] = set(inner) - {"__pycache__"}  # which grows with every rule that is compiled
            files += [folder / name for name in names if name.endswith(".py")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


class Sources:
    """The user's code that a class can run.

    `digest` changes with any of its functions or the constants that they read, and is empty if there is none.
    It is made from bytecode and values, so a notebook cell needs no source file. `functions` are those
    functions, `replaced` the attributes that they assign to outright, and `obstacles` what compiled code
    could not follow. With `start`, only what that function can run is counted.
    """

    def __init__(self, cls: type, start: FunctionType | None = None) -> None:
        self.cls, self._place = cls, ("", 0)
        self.obstacles: list[Obstacle] = []
        self.replaced: set[str] = set()
        self.functions: list[FunctionType] = []
        self._seen: set[str] = set()
        self._facts: list[object] = []
        # Only methods that our code calls are a way in; a user's `plot` method is not part of the rule.
        for name in () if start else _overridden(cls):
            self._add_member(name)
        if start:
            self._add_function(start)
        self.digest = hashlib.sha256(repr(self._facts).encode()).hexdigest() if self._facts else ""

    def _add_member(self, name: str) -> None:
        for base in self.cls.__mro__:
            member = vars(base).get(name)
            function = member is not None and plain_function(member)
            if function and not _is_as_we_wrote_it(base, name, function):
                kind = type(member).__name__
                self._facts.append(
                    (base.__qualname__, name, kind, function.__module__, function.__qualname__)
                )
                self._add_function(function)

    def _add_function(self, function: FunctionType) -> None:
        if function in self.functions or is_ours(function):
            return
        self.functions.append(function)
        finish_imports(function)
        code, reading = function.__code__, read_bytecode(function.__code__)
        self._facts.append((function.__module__, reading.fingerprint))
        self.replaced |= reading.replaced
        for statement, line in reading.statements:
            self.obstacles.append(
                Obstacle(code.co_filename, line, f"{statement} does not compile inside a rule")
            )
        self._place = code.co_filename, code.co_firstlineno
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        self._add_value("a default argument", defaults)
        if kept := [name for name in KEPT_BY_THE_LOOP if name in reading.written]:
            raise ValueError(
                f"{function.__qualname__} changes self.{kept[0]}, which the training loop counts for it. "
                "Only read it, or declare a variable or table of your own"
            )
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for path, line in zip(reading.paths, reading.lines, strict=True):
            self._place = code.co_filename, line
            if path[0] == "import":
                self._refuse_unseeded(path[1], path[1])
            elif path[0] in cells or path[0] in function.__globals__:
                value = cells[path[0]].cell_contents if path[0] in cells else function.__globals__[path[0]]
                used = path[0]
                for name in path[1:]:
                    if isinstance(value, (ModuleType, type)):
                        used += f".{name}"
                        self._refuse_unseeded(home_of(value), ".".join(path))
                        value = getattr(value, name, None)
                self._add_value(used, value)
            for name in path[1:]:
                if name in UNCHECKED:
                    reason = f"only Python checks an index that goes through .{name}; index the array itself"
                    self.obstacles.append(Obstacle(code.co_filename, line, reason))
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
        elif any(value is base for base in self.cls.__mro__):  # for `super`
            self._facts.append(name)
        elif name != "__class__":
            self.obstacles.append(Obstacle(*self._place, about_value(name, value)))

    def _refuse_unseeded(self, module: str, name: str) -> None:
        if any(f"{module}.".startswith(f"{unseeded}.") for unseeded in UNSEEDED):
            raise ValueError(
                f"{self.cls.__name__} draws from {name}, which the run's seed does not control. "
                "Use self.rng, which has the methods of a NumPy Generator, or self.random()"
            )


@cache
def _our_methods(cls: type) -> frozenset[str]:
    ours = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    return frozenset(ours.intersection(members_of(cls).code))


@lru_cache(maxsize=4096)
def _is_as_we_wrote_it(owner: type, name: str, member: object) -> bool:
    """False for a user's method, and for one of ours under another name, as in `learn = Sarsa.learn`."""
    is_in_place = getattr(member, "__qualname__", None) == f"{owner.__qualname__}.{name}" or name[0] == "_"
    return is_in_place and is_built_in(owner) and (getattr(member, "__module__", None) or "").startswith(OURS)


def _overridden(cls: type) -> list[str]:
    """Those of our methods that may now be the user's, in a subclass or by assignment to a class of ours."""
    names, bases = _our_methods(cls), ((base, vars(base)) for base in cls.__mro__)
    found = {
        name
        for base, members in bases
        for name in names.intersection(members)
        if not (type(members[name]) is FunctionType and _is_as_we_wrote_it(base, name, members[name]))
    }
    return sorted(found)
