"""Looking into a user's function, whose annotations and imports Python may not have worked out yet."""

import inspect
import types
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import suppress

# What `lazy import` binds a name to until its first use. Python 3.14 has none, so nothing is an instance.
LAZY_IMPORT = getattr(types, "LazyImportType", ())


def signature_of(function: Callable[..., object]) -> inspect.Signature:
    """As `inspect.signature`, but an annotation may name what is imported only for type checking."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def names_in(code: types.CodeType) -> Iterator[str]:
    """The globals and attributes that this code names, with the functions nested in it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)


def finish_imports(function: types.FunctionType) -> None:
    """Carry out the lazy imports that a function names, so that its globals hold what it would find."""
    scope = function.__globals__
    for name in names_in(function.__code__):
        if isinstance(scope.get(name), LAZY_IMPORT):
            with suppress(ImportError):  # it may be on a line that never runs
                scope[name] = scope[name].resolve()
