"""Compiling with numba, with a disk cache that is never stale and never fails. Importing this loads numba."""

import hashlib
import importlib
import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from gridrl_envs.atomic import atomic_write

_DISPATCHERS: list[Any] = []  # these own the Python objects that compiled code points to, so they are kept


def kernel(function: Callable[..., object], *, key: str = "", **options: object) -> Any:
    """Compile `function` on first call, to run without the GIL, and keep the code on disk if there is room.

    Only edits to the function's own file are noticed. Whatever else the code depends on goes in `key`
    (see `source_key`).
    """
    assert isinstance(function, FunctionType)
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)  # compiled code does not warn either
    # A name of its own gives each version its own cache files.
    key += f"{options}{numba.config.BOUNDSCHECK}"
    function.__qualname__ = f"{function.__name__}_{_digest(key.encode()).hex()[:20]}"
    compiled = numba.njit(function, nogil=True, no_cfunc_wrapper=True, error_model="numpy", **options)
    with suppress(RuntimeError, OSError):  # no folder is writable, so each process compiles afresh
        compiled._cache = CheckedCache(function)
    _DISPATCHERS.append(compiled)
    return compiled


def source_key(*modules: ModuleType) -> str:
    """A `key` that changes whenever one of these modules is edited."""
    return "".join(inspect.getsource(module) for module in modules)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _prepare_to_load(context: BaseContext, code: bytes) -> None:
    """Give cached code what it links to. numba itself would first import all that it can compile."""
    rtsys.initialize(context)
    if b"_numba_hashsecret" in code:  # the only symbols that are defined by importing a part of numba
        _prepare_to_compile(context)


def _prepare_to_compile(context: BaseContext) -> None:
    """Import the rest of numba, but spare it loading scipy.linalg just to learn that SciPy is installed."""
    if "numba.np.arraymath" not in sys.modules:
        from numba.np import linalg

        ensure_blas, linalg.ensure_blas = linalg.ensure_blas, lambda: None
        try:
            importlib.import_module("numba.np.arraymath")
        finally:
            linalg.ensure_blas = ensure_blas
    context.refresh()


class CheckedCache(FunctionCache):
    """Keeps each entry in one file with a checksum, named by the argument types and the processor.

    numba's own cache numbers its files in a shared index, so that two machines can swap their entries, and
    it runs whatever a damaged file holds. Here an entry that is not right is compiled again and replaced.
    """

    def _entry(self, signature: object, codegen: object) -> tuple[Path, bytes]:
        """The entry's file, and all that must be the same for its code to be right."""
        key = repr((self._index_key(signature, codegen), numba.__version__, np.__version__)).encode()
        path = Path(self.cache_path, f"{self._impl.filename_base}.{_digest(key).hex()[:12]}.nbc")
        return path, key + repr(self._cache_file._source_stamp).encode()

    def load_overload(self, signature: object, context: BaseContext) -> CompileResult | None:
        path, stamp = self._entry(signature, context.codegen())
        with suppress(Exception):
            content = path.read_bytes()
            checksum, code = content[:32], content[32:]
            if checksum == _digest(stamp + code):
                _prepare_to_load(context, code)
                return self._impl.rebuild(context, pickle.loads(code))
        _prepare_to_compile(context)
        return None

    def save_overload(self, signature: object, result: CompileResult) -> None:
        path, stamp = self._entry(signature, result.codegen)
        with suppress(Exception):  # a full disk must cost the entry, not the run
            if self._impl.check_cachable(result):
                code = dumps(self._impl.reduce(result))
                with atomic_write(path, sync=False) as file:
                    file.write(_digest(stamp + code) + code)
