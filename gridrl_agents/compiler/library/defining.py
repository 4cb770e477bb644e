"""Ways to write a function that compiled code can call."""

from collections.abc import Callable
from functools import wraps

from numba import types
from numba.extending import overload, register_jitable

from gridrl_agents.compiler.drafts import DraftPipeline

_JIT = {"error_model": "numpy", "forceinline": True, "pipeline_class": DraftPipeline}
_JIT |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
OPTIONS = {"jit_options": _JIT, "strict": False}  # for numba's `overload`


def compilable[F: Callable](function: F) -> F:
    """A function that is compiled as it is written."""
    return register_jitable(**_JIT)(function)


def by_types(choose: Callable, *, literally: bool = False) -> Callable:
    """A function that is given the types of its arguments, and returns the code for them, or None.

    With `literally`, the type of an argument such as `True` tells its value too.
    """
    overload(choose, prefer_literal=literally, **OPTIONS)(choose)
    return choose


def is_number(kind: object) -> bool:
    return isinstance(kind, types.Number | types.Boolean)


def is_none(kind: object) -> bool:
    return kind is None or isinstance(kind, types.NoneType)


def as_written(function: Callable) -> Callable:
    """For numba's `overload`: whatever the types, the code is this function's."""
    return wraps(function)(lambda *kinds, **named_kinds: function)
