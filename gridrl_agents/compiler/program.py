"""Binds a function `f(*stores, *numbers)` to its stores, so that a call passes only the numbers."""

import gc
import hashlib
import inspect
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import Any

from gridrl_agents.compiler.sharing import Dependencies, family_of
from gridrl_agents.compiler.sources import Obstacle, Sources, our_digest
from gridrl_agents.compiler.store import Store
from gridrl_agents.compiler.view import view_of
from gridrl_agents.rules.declare import ACTIONS

Program = Callable[..., Any]
_ENTRIES: dict[tuple, Program | str] = {}  # compiled functions, or the reasons why they could not be
_COMPILING = threading.Lock()


class NotCompilableError(TypeError):
    """A user's rule does something that only Python can. The message says what."""


def interpreted(function: Program, *stores: Store) -> Program:
    """`function` on the stores, as Python runs it."""
    Sources(stores[0].layout.cls)  # refuses random numbers that escape the seed
    return partial(function, *(view_of(store) for store in stores))


def compiled(function: Program, *stores: Store, checked: bool = False) -> Program:
    """`function` on the stores, compiled. The first store is the algorithm's. The caller keeps them alive.

    Every index is checked in a user's rule, and in ours if `checked`.
    """
    sources = Sources(stores[0].layout.cls)
    digest = sources.digest or ("checked" if checked else "")
    codes = tuple((function.__code__, function.__code__.co_filename) for function in sources.functions)
    key = (
        function,
        digest,
        codes,
        *sources.obstacles,
        *((store.layout, *store.constants.items()) for store in stores),
    )
    if key not in _ENTRIES:
        with _COMPILING, _collector_paused():
            if key not in _ENTRIES:
                _ENTRIES[key] = _compile(function, stores, sources, digest)
    if isinstance(entry := _ENTRIES[key], str):
        raise NotCompilableError(entry)
    if (
        sources.digest
        and "_array_slots" in stores[0].layout.tables
        and "_array_slots" not in stores[0].tables
    ):
        from gridrl_agents.compiler.scratch import new_slots

        stores[0].attach("_array_slots", new_slots())
    return partial(entry, *(store.address for store in stores))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes many objects and frees few, so looking for garbage among them is wasted time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _compile(function: Program, stores: tuple[Store, ...], sources: Sources, digest: str) -> Program | str:
    import numba

    from gridrl_agents.compiler.native import DESCRIPTIONS, Pointer
    from gridrl_agents.compiler.pipeline import Compilation, compilation_of
    from gridrl_agents.compiler.tracebacks import with_lines
    from gridrl_envs.jit import kernel

    if numba.config.DISABLE_JIT:
        return "NUMBA_DISABLE_JIT is set"
    codes = tuple(function.__code__ for function in sources.functions)
    version = digest, [code.co_linetable for code in codes]  # errors know their lines within a function
    signature, identities = [], []
    for store in stores:
        layout = store.layout
        writable = [name for name in layout.numbers if layout.is_writable(name)]
        actions = store.constants.get(ACTIONS)  # which is compiled into the shapes of tables
        shape = family_of(layout.cls), layout.numbers, writable, layout.tables, layout.buffers, actions
        name = f"Run{_digest(our_digest(), shape)}"
        DESCRIPTIONS[name] = layout, dict(store.constants)
        signature.append(Pointer(name))
        ancestry = [(base.__module__, base.__qualname__) for base in layout.cls.__mro__]
        identities.append(_digest(name, version, ancestry, store.constants))
    scalars = {"int": numba.int64, "float": numba.float64, "bool": numba.boolean}
    for parameter in list(inspect.signature(function).parameters.values())[len(stores) :]:
        signature.append(scalars[parameter.annotation.__name__])

    copy = FunctionType(function.__code__, function.__globals__, function.__name__)
    compilation = compilation_of(digest, codes)
    Compilation.dependencies = Dependencies(stores, identities[0])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", numba.NumbaWarning)
            if sources.obstacles:  # the code cannot be used, but compiling it finds the other obstacles
                numba.njit(copy, **compilation.options).compile(tuple(signature))
                return _report(sources.obstacles)
            entry = kernel(copy, key=repr(identities), **compilation.options).compile(tuple(signature))
    except Exception:
        if not sources.digest:
            raise
        return _report(sources.obstacles, *compilation.obstacles.values())
    return with_lines(entry, codes) if digest else entry


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]


def _report(certain: list[Obstacle], *by_function: list[Obstacle]) -> str:
    """Every obstacle, in the order of the lines."""
    lines = {obstacle[:2] for obstacle in certain}
    found = {*certain, *(obstacle for part in by_function for obstacle in part if obstacle[:2] not in lines)}
    if not found:
        return "one of its methods returns what the training loop cannot use, such as None for an action"
    return "\n".join(["to compile it, change the following.", *map(str, sorted(found))])
