"""A digest of an object's data and of the user's code that it runs, the same in every process."""

import argparse
import dataclasses
import dis
import functools
import hashlib
import numbers
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from gridrl_agents.compiler.sources import home_of, is_library, is_ours
from gridrl_envs import World

DEEPEST = 16  # of data within data. Code is followed to its end
Namespace = ModuleType | SimpleNamespace | argparse.Namespace

_began_as: dict[str, str] = {}  # by the digest that a study left something with


def fingerprint(thing: Any) -> str:
    digest = _digest(thing)
    return _began_as.get(digest, digest)


@contextmanager
def forgiving_changes(things: Iterable[Any]) -> Iterator[None]:
    """What these do to their own data meanwhile, such as filling a cache, keeps their fingerprints."""
    before = [(thing, fingerprint(thing)) for thing in things]
    try:
        yield
    finally:
        with suppress(RuntimeError):  # an interrupted thread is still changing a dict
            _began_as.update({_digest(thing): began for thing, began in before})


def _digest(thing: Any) -> str:
    return hashlib.sha256(repr(_facts(thing, DEEPEST, set())).encode()).hexdigest()[:24]


def _facts(thing: Any, depth: int, seen: set[int]) -> Any:
    def of(*parts: Any) -> Any:
        return [_facts(part, depth - 1, seen) for part in parts]

    if isinstance(thing, np.generic):
        return thing.item()
    if isinstance(thing, numbers.Number | str | bytes | range | slice | Enum | PurePath | None):
        return repr(thing)
    name = getattr(thing, "__name__", type(thing).__name__)
    if depth <= 0 or id(thing) in seen:
        return name
    if isinstance(thing, np.ndarray):
        data = of(thing.tolist()) if thing.dtype.hasobject else hashlib.sha256(thing.tobytes()).hexdigest()
        return thing.shape, data
    if isinstance(thing, list | tuple | deque):
        return of(*thing)
    if isinstance(thing, dict | set | frozenset):
        return sorted(map(repr, of(*(thing.items() if isinstance(thing, dict) else thing))))
    if isinstance(thing, CodeType):
        return thing.co_names, of(*_instructions(thing))
    if isinstance(thing, FunctionType | type | ModuleType):
        if _is_installed(thing):
            return name
        seen.add(id(thing))
        return name, _facts(_contents(thing), DEEPEST, seen)
    if isinstance(thing, functools.partial):
        return of(thing.func, thing.args, thing.keywords)
    if isinstance(thing, MethodType):
        return of(thing.__func__, thing.__self__)
    if isinstance(thing, property | functools.cached_property):
        return of(thing.fget if isinstance(thing, property) else thing.func)
    if hasattr(thing, "__wrapped__"):  # a static method, or under `@njit` or `@cache`
        return of(thing.__wrapped__)
    if isinstance(thing, World):
        return of(thing.settings())
    if dataclasses.is_dataclass(thing):
        return of(type(thing), *(getattr(thing, field.name) for field in dataclasses.fields(thing)))
    if _is_installed(thing) and not isinstance(thing, Namespace):
        return name
    seen.add(id(thing))
    return of(type(thing), getattr(thing, "__dict__", None))


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    """With constants by value and not by number, so that a docstring changes nothing."""
    for step in dis.get_instructions(code):
        yield step.opname, code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.arg


def _contents(thing: Any) -> list[Any]:
    """A module's or a class's members, or a function's code and the values that it reads."""
    if isinstance(thing, FunctionType):
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *_values_read(thing)]
    owners = [base for base in getattr(thing, "__mro__", [thing]) if not _is_installed(base)]
    special = ["__call__", "__post_init__" if dataclasses.is_dataclass(thing) else "__init__"]
    members = (member for owner in owners for member in vars(owner).items())
    return [(name, member) for name, member in members if name in special or not name.startswith("__")]


def _values_read(function: FunctionType) -> list[tuple[str, Any]]:
    """Its globals and closure. Of `helpers.f` or `args.alpha`, only that attribute counts."""
    closure = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            closure[name] = cell.cell_contents
    everywhere = function.__globals__
    scopes = {"LOAD_GLOBAL": everywhere, "LOAD_NAME": everywhere, "LOAD_DEREF": closure}
    read: list[tuple[str, Any]] = []
    inside: Mapping[str, Any] = {}  # the namespace that the last instruction loaded
    for step in _steps(function.__code__):
        is_attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        scope, inside = inside if is_attribute else scopes.get(step.opname, {}), {}
        if scope and step.argval in scope:
            value = scope[step.argval]
            if is_attribute:
                read.pop()
            read.append((step.argval, value))
            # A library's module is left whole: which of its attributes exist yet depends on what has run.
            is_library_module = isinstance(value, ModuleType) and _is_installed(value)
            inside = vars(value) if isinstance(value, Namespace) and not is_library_module else {}
    # Each value once, since a large table may be read on many lines.
    return list({(name, id(value)): (name, value) for name, value in read}.values())


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps(constant)


def _is_installed(thing: Any) -> bool:
    file = getattr(sys.modules.get(home_of(thing)), "__file__", None) or ""
    return is_ours(thing) or is_library(thing) or "-packages" in file
