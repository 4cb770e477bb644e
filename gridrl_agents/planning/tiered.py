"""Loops that are compiled only once that pays, so that a classroom world never waits for the compiler."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

SMALL = 2_000  # outcomes in one call
ALLOWANCE = 30_000  # outcomes in all: far less work than compiling


class Tiered:
    """A kernel that is interpreted for its first few small jobs. The results are the same either way."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.compiled: Callable[..., Any] | None = None
        self.interpreted = 0

    def __call__(self, work: int, *arguments: Any) -> Any:
        """Call the function on `arguments`. `work` is about how many outcomes it will visit."""
        if self.compiled is None:
            self.interpreted += work
            if work <= SMALL and self.interpreted <= ALLOWANCE:
                with np.errstate(all="ignore"):
                    return self.function(*arguments)
            from gridrl_envs.jit import kernel

            # kernel() renames its function, so two threads must not hand it the same one.
            self.compiled = kernel(FunctionType(self.function.__code__, self.function.__globals__))
        return self.compiled(*arguments)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view, which to numba has the same type as a Model's own arrays."""
    view = array.view()
    view.setflags(write=False)
    return view
