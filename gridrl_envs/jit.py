"""Compiling with numba, with a cache on disk that is never stale. Importing this loads numba."""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any

import numba


def kernel(function: Callable[..., Any], *, key: str = "", **options: Any) -> Any:
    """Compile `function` on first call, to run without the GIL, and keep the code on disk if there is room.

    numba notices edits to the function's own file only. Whatever else the code depends on goes in `key`
    (see `source_key`). Call a kernel with one set of argument types: processes that share a cold cache can
    mix up the entries of a function that has several.
    """
    assert isinstance(function, FunctionType)
    # A name of its own gives each version its own cache files.
    key += f"{options}{numba.config.BOUNDSCHECK}"
    function.__qualname__ = f"{function.__name__}_{hashlib.sha256(key.encode()).hexdigest()[:20]}"
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles afresh
        compiled.enable_caching()
        compiled._cache.save_overload = suppress_disk_errors(compiled._cache.save_overload)
    return compiled


def suppress_disk_errors(save: Callable[..., None]) -> Callable[..., None]:
    """A full disk must cost the cache entry, not the run."""

    def save_if_possible(*arguments: Any) -> None:
        with suppress(OSError):
            save(*arguments)

    return save_if_possible


def source_key(*modules: Any) -> str:
    """A `key` that changes whenever one of these modules is edited."""
    return "".join(inspect.getsource(module) for module in modules)
