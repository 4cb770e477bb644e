"""The types of arrays, and loops that are compiled only once that pays, so that a small world never waits."""

from collections.abc import Callable
from functools import cache, partial
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core import prefetching

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[np.integer]
PolicyTable = Integers | Floats  # an action for each state, or a probability for each state and action
Backup = tuple[Floats, Floats, Integers]  # action values, new state values and greedy actions
BackedUp = tuple[Floats, Backup]  # values, and their backup

ROUNDING = 8 * 2.0**-52  # the relative error of one backup
SMALL = 2_000  # outcomes in one call
ALLOWANCE = 30_000  # outcomes in all: far less work than compiling
EACH_CALL = 100  # outcomes' worth of work, however small its job
LONG_ROW = 16  # outcomes of one action, on average
AHEAD = 8  # rows, by which a kernel asks for memory before it needs it
ANY_ORDER = {"fastmath": {"reassoc"}}  # numba's option


class Tiered:
    """A kernel that is interpreted for its first few small jobs. The results are the same either way.

    With `any_order` the processor may add several numbers at once, which changes the rounding. Such a kernel
    is for jobs that are never small.
    """

    def __init__(self, function: Callable[..., Any], *, any_order: bool = False) -> None:
        self.function, self.options = function, ANY_ORDER if any_order else {}
        self.compiled: Callable[..., Any] | None = None
        self.interpreted = 0

    def __call__(self, work: int, *arguments: object) -> Any:
        """Call the function on `arguments`. `work` is about how many outcomes it will visit."""
        if self.compiled is None:
            self.interpreted += work + EACH_CALL
            if work <= SMALL and self.interpreted <= ALLOWANCE:
                with np.errstate(all="ignore"):
                    return self.function(*arguments)
            kernel = _compiler()
            names = self.function.__globals__ | {"prefetch": prefetching.prefetch_instruction()}
            # kernel() renames its function, so two threads must not hand it the same one.
            self.compiled = kernel(FunctionType(self.function.__code__, names), **self.options)
        return self.compiled(*arguments)


def weighted_sum(
    weight: Floats, state: Integers, v: Floats, first: int, end: int, is_long: bool, is_gapless: bool
) -> float:
    """The sum of weight[i] * v[state[i]] for i from `first` to `end - 1`. Any kernel may call it.

    `is_gapless` promises that those states are consecutive.
    """
    total = other = -0.0  # the compiler can skip adding to minus zero
    if not is_long:
        for i in range(first, end):
            total += weight[i] * v[state[i]]
        return total
    if is_gapless:
        return _gapless_sum(weight, v, first, end, np.int64(state[first]) - first)
    even, one = np.uint64(first), np.uint64(1)
    while even + one < end:  # two sums at once, since each addition waits for the last
        total += weight[even] * v[state[even]]
        other += weight[even + one] * v[state[even + one]]
        even += one + one
    return total + other + (weight[even] * v[state[even]] if even < end else 0.0)


def _gapless_sum(weight: Floats, v: Floats, first: int, end: int, shift: np.int64) -> float:
    total = 0.0
    for i in range(first, end):
        total += weight[i] * v[np.uint64(i + shift)]
    return total


@cache
def _compiler() -> Callable[..., Any]:
    """`kernel`, for functions that may call `weighted_sum`."""
    import numba  # the package first: to begin with one of its modules could deadlock with another thread

    from gridrl_envs.jit import kernel, source_key

    codes = []
    for helper, options in ((weighted_sum, {}), (_gapless_sum, ANY_ORDER)):
        numba.extending.register_jitable(forceinline=True, _nrt=False, **options)(helper)
        codes += [helper.__code__.co_code, helper.__code__.co_consts, helper.__code__.co_names, options]
    return partial(kernel, key=repr((codes, LONG_ROW, ROUNDING, AHEAD)) + source_key(prefetching))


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
