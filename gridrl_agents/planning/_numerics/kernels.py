"""The types of arrays, and loops that are compiled only once that pays, so that a small world never waits."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[np.integer]
PolicyTable = Integers | Floats  # an action for each state, or a probability for each state and action
Backup = tuple[Floats, Floats, Integers]  # action values, new state values and greedy actions

ROUNDING = 8 * 2.0**-52  # the relative error of one backup
SMALL = 2_000  # outcomes in one call
ALLOWANCE = 30_000  # outcomes in all: far less work than compiling
EACH_CALL = 100  # outcomes' worth of work, however small its job


class Tiered:
    """A kernel that is interpreted for its first few small jobs. The results are the same either way."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.compiled: Callable[..., Any] | None = None
        self.interpreted = 0

    def __call__(self, work: int, *arguments: object) -> Any:
        """Call the function on `arguments`. `work` is about how many outcomes it will visit."""
        if self.compiled is None:
            self.interpreted += work + EACH_CALL
            if work <= SMALL and self.interpreted <= ALLOWANCE:
                with np.errstate(all="ignore"):
                    return self.function(*arguments)
            from gridrl_envs.jit import kernel

            # kernel() renames its function, so two threads must not hand it the same one.
            self.compiled = kernel(FunctionType(self.function.__code__, self.function.__globals__))
        return self.compiled(*arguments)


def frozen[Scalar: np.generic](array: NDArray[Scalar]) -> NDArray[Scalar]:
    """A read-only view, which to numba has the same type as a Model's own arrays."""
    view = array.view()
    view.setflags(write=False)
    return view


def highest_first(values: Floats) -> Integers:
    """A stable `argsort` of the values' leading digits. Sorting whole numbers is far quicker."""
    if len(values) < SMALL:
        return np.argsort(-values, kind="stable")
    bits, last = (-values).view(np.int64), (1 << len(values).bit_length()) - 1
    rising = bits ^ ((bits >> 63) & (2**63 - 1))  # these are in the same order as the floats
    return np.sort((rising & ~last) | np.arange(len(values))) & last
