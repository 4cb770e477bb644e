"""Turns a plain function of some stores, and then some numbers, into a callable of the numbers."""

import hashlib
import inspect
import re
import threading
import warnings
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from gridrl_agents.compiler.sources import Sources, our_digest
from gridrl_agents.compiler.store import Store
from gridrl_agents.compiler.view import view_of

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
    if sources.obstacle:
        raise NotCompilableError(sources.obstacle)
    digest = sources.digest or "checked" * checked
    key = (function, digest, *((store.layout, *store.constants.items()) for store in stores))
    if key not in _ENTRIES:
        with _COMPILING:
            if key not in _ENTRIES:
                _ENTRIES[key] = _compile(function, stores, digest)
    if isinstance(entry := _ENTRIES[key], str):
        raise NotCompilableError(entry)
    return partial(entry, *(store.address for store in stores))


def _compile(function: Program, stores: tuple[Store, ...], digest: str) -> Program | str:
    import numba

    from gridrl_agents.compiler.native import DESCRIPTIONS, Pointer
    from gridrl_agents.compiler.pipeline import options_for
    from gridrl_envs.jit import kernel

    signature = []
    for store in stores:
        layout = store.layout
        ancestry = [(base.__module__, base.__qualname__) for base in layout.cls.__mro__]
        writable = [name for name in layout.numbers if layout.is_writable(name)]
        facts = (our_digest(), digest, ancestry, layout.numbers, writable, layout.tables, store.constants)
        name = f"Run{hashlib.sha256(repr(facts).encode()).hexdigest()[:20]}"
        DESCRIPTIONS[name] = layout, dict(store.constants)
        signature.append(Pointer(name))
    scalars = {"int": numba.int64, "float": numba.float64, "bool": numba.boolean}
    for parameter in list(inspect.signature(function).parameters.values())[len(stores) :]:
        signature.append(scalars[parameter.annotation.__name__])

    copy = FunctionType(function.__code__, function.__globals__, function.__name__)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", numba.NumbaWarning)
            return kernel(copy, key=repr(signature), **options_for(digest)).compile(tuple(signature))
    except Exception as error:
        if digest in ("", "checked"):
            raise
        return _one_line(error)


def _one_line(error: Exception) -> str:
    """The cause and the place, out of numba's page-long message."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("Failed in")]
    cause = " ".join(lines[:2] if len(lines) > 1 and lines[1].startswith(">>>") else lines[:1])
    cause = re.sub(r"Function\(.*?\) found for signature: >>> ", "", cause)
    places = re.findall(r'File "([^"]*?([^"/\\]+))", line (\d+)', text)
    theirs = [
        f" ({name}, line {line})" for path, name, line in places if not re.search("gridrl_|numba", path)
    ]
    return f"{cause[:200] or type(error).__name__}{''.join(theirs[:1])}"
