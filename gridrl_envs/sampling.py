"""How random numbers are made and how a Model is sampled, for every env and every loop.

The generator is SplitMix64 (Steele, Lea and Flood, 2014). Its whole state, a *stream*, is one 64-bit
counter, so it is saved as a number and can be drawn in blocks. These functions are plain Python that
runs alike on ints, on uint64 arrays and under numba.

An env draws in this order, and nothing else:

- at a reset, one number if there are several start states;
- at a step, one number if the action has several outcomes, then two if that outcome's reward has noise.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

STRIDE = 0x9E3779B97F4A7C15
WORD = 0xFFFFFFFFFFFFFFFF
MAX_SEED = WORD
FEW = 12  # among up to this many choices, looking at each is quicker than a binary search

# What a stream is for. One seed gives each purpose a stream of its own.
FOR_ENV = 0xA0761D6478BD642F
FOR_AGENT = 0xE7037ED1A0B428DB


def advance(stream: Any) -> Any:
    """The stream after one more draw."""
    return (stream + STRIDE) & WORD


def bits(stream: Any) -> Any:
    """The 64 random bits that a stream gives once it has been advanced."""
    z = ((stream ^ (stream >> 30)) * 0xBF58476D1CE4E5B9) & WORD
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & WORD
    return z ^ (z >> 31)


def uniform(stream: Any) -> Any:
    """The same draw as a number in [0, 1)."""
    return (bits(stream) >> 11) * 2.0**-53


def new_stream(seed: Any, purpose: int) -> Any:
    """The stream that a seed from 0 to MAX_SEED, or a uint64 array of seeds, starts."""
    return bits(bits(seed ^ purpose))


def uniforms(seed: int, purpose: int, count: int) -> NDArray[np.float64]:
    """The first `count` numbers in [0, 1) of the stream that a seed starts."""
    return uniform(np.arange(1, count + 1, dtype=np.uint64) * STRIDE + new_stream(seed, purpose))


def normal(u: float, v: float) -> float:
    """A standard normal number from two uniform ones (Box and Muller)."""
    return math.sqrt(-2.0 * math.log(1.0 - u)) * math.cos(2.0 * math.pi * v)


def pick(cumulative: Any, first: Any, end: Any, u: float) -> Any:
    """The first of the choices `first` to `end - 1` whose cumulative probability exceeds `u`, or the last."""
    last = end - 1
    while last - first >= FEW:
        middle = (first + last) // 2
        if u >= cumulative[middle]:
            first = middle + 1
        else:
            last = middle
    picked = first
    for choice in range(first, last):
        picked += u >= cumulative[choice]  # a sum and not a branch, which would be mispredicted
    return picked


def pick_outcome(chances: Any, first: int, end: int, u: float) -> int:
    """`pick` for chances that are used only once, and so are not added up beforehand."""
    picked, cumulative = first, -0.0  # the compiler can skip adding to minus zero
    for choice in range(first, end - 1):
        cumulative += chances[choice]
        picked += u >= cumulative
    return picked
