"""e^x for a policy's softmax, in plain arithmetic, which a processor can do for four actions at once.

The C library's `exp` takes one number at a time, and would be half of an actor-critic's work.
"""

import math
from typing import Protocol, Self

import numpy as np

from gridrl_agents.rules import linear

LOWEST = -708.0  # below this a float loses its digits, so e^x counts as 0
ROUNDER = 1.5 * 2.0**52  # adding this rounds a number to a whole one, which then stands in the low bits
TERMS = [math.log(2) ** n / math.factorial(n) for n in range(13)]  # of Taylor's series for 2^r


class Arithmetic(Protocol):
    def __add__(self, other: Self | float, /) -> Self: ...
    def __sub__(self, other: Self | float, /) -> Self: ...
    def __mul__(self, other: Self | float, /) -> Self: ...


def split[Number: Arithmetic](x: Number) -> tuple[Number, Number]:
    """With e^x = 2^k 2^r for a whole k and an r of at most a half: 2^r, and k + ROUNDER."""
    power = x * (1 / math.log(2))
    shifted = power + ROUNDER
    r = power - (shifted - ROUNDER)
    # Pairs of terms, then pairs of pairs (Estrin's scheme), so that few operations wait for one another.
    r2, c = r * r, TERMS
    r4 = r2 * r2
    low = (r * c[3] + c[2]) + (r * c[5] + c[4]) * r2
    middle = (r * c[7] + c[6]) + (r * c[9] + c[8]) * r2
    high = (r * c[11] + c[10]) + r2 * c[12]
    return ((r * c[1] + 1.0) + low * r2) + (middle + high * r4) * (r4 * r2), shifted


def odds(row: linear.Vector, n: int, best: float) -> float:
    """Replace each of n preferences h, of which `best` is the largest, with e^(h - best). Gives their sum."""
    for i, x in enumerate((row[:n] - best).tolist()):
        near_one, shifted = split(x)
        row[i] = 0.0 if x < LOWEST else near_one * 2.0 ** (shifted - ROUNDER)
    return linear.dot(row, np.ones(n), n)
