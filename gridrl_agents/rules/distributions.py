"""How each distribution is drawn from uniform numbers. This is plain Python that is also compiled.

The draws of one number all take two parameters, so that `Rng` can broadcast them in one way.
"""

import math
from typing import Protocol

import numpy as np

FEW = 16  # trials or arrivals, which are then simply counted


class Source(Protocol):
    def _next(self) -> float:
        """A uniform number in [0, 1)."""


def uniform(source: Source, low: float, high: float) -> float:
    if not 0 <= high - low < math.inf:
        raise ValueError("uniform needs finite bounds, with low <= high")
    return low + (high - low) * source._next()


def integer(source: Source, low: int, high: int) -> int:
    if not 0 < high - low <= 2**53 or low != int(low) or high != int(high):
        raise ValueError("there must be from 1 to 2**53 whole numbers to choose from")
    return int(low) + int(source._next() * (high - low))


def normal(source: Source, loc: float, scale: float) -> float:
    """Marsaglia's polar method."""
    if scale < 0:
        raise ValueError("the scale of a normal distribution cannot be negative")
    while True:
        x, y = 2 * source._next() - 1, 2 * source._next() - 1
        radius = x * x + y * y
        if 0 < radius < 1:
            return loc + scale * x * math.sqrt(-2 * math.log(radius) / radius)


def _gamma_from_1(source: Source, shape: float) -> float:
    """Marsaglia and Tsang's method (2000), for a shape of 1 or more."""
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    while True:
        x = normal(source, 0.0, 1.0)
        root = 1 + c * x
        if root > 0:
            v, u = root * root * root, 1 - source._next()
            if u < 1 - 0.0331 * x * x * x * x or math.log(u) < x * x / 2 + d * (1 - v + math.log(v)):
                return d * v


def _log_gamma(source: Source, shape: float) -> float:
    """The logarithm of a gamma draw. For a small shape, the draw itself can be too small for a float."""
    if not 0 <= shape < math.inf:
        raise ValueError("a parameter of a gamma, beta or Dirichlet distribution is negative or not finite")
    if shape == 0:
        return -math.inf
    if shape >= 1:
        return math.log(_gamma_from_1(source, shape))
    return math.log(_gamma_from_1(source, shape + 1)) + math.log(1 - source._next()) / shape


def gamma(source: Source, shape: float, scale: float) -> float:
    if scale < 0:
        raise ValueError("the scale of a gamma or exponential distribution cannot be negative")
    if 1 <= shape < math.inf:
        return scale * _gamma_from_1(source, shape)
    return scale * math.exp(_log_gamma(source, shape))


def beta(source: Source, a: float, b: float) -> float:
    if a <= 0 or b <= 0:
        raise ValueError("the parameters of a beta distribution must be positive")
    lead = _log_gamma(source, a) - _log_gamma(source, b)
    odds = math.exp(-abs(lead))
    return (1.0 if lead > 0 else odds) / (1 + odds)


def dirichlet(source: Source, alpha: np.ndarray, out: np.ndarray) -> np.ndarray:
    top, total = -math.inf, 0.0
    for i in range(len(alpha)):
        out[i] = _log_gamma(source, alpha[i])
        top = max(top, out[i])
    if top == -math.inf:
        raise ValueError("a Dirichlet distribution needs a positive parameter")
    for i in range(len(alpha)):
        out[i] = math.exp(out[i] - top)
        total += out[i]
    for i in range(len(alpha)):
        out[i] /= total
    return out


def binomial(source: Source, n: int, p: float) -> int:
    """Counts the n uniform numbers that are below p. A beta draw gives their median, which settles half."""
    if n < 0 or not 0 <= p <= 1:
        raise ValueError("a binomial distribution needs n >= 0 and p from 0 to 1")
    left, below = int(n), 0
    while left > FEW:
        rank = left // 2 + 1
        median = beta(source, rank, left + 1 - rank)
        if median < p:
            below, left, p = below + rank, left - rank, (p - median) / (1 - median)
        else:
            left, p = rank - 1, p / median
    for _ in range(left):
        below += int(source._next() < p)
    return below


def poisson(source: Source, mean: float, unused: float) -> int:
    """Counts arrivals until the time `mean`. A gamma draw gives the time that many of them take."""
    if not 0 <= mean < 1e15:
        raise ValueError("the mean of a Poisson distribution must be from 0 to 1e15")
    arrivals = 0
    while mean > FEW:
        many = int(mean * 7 / 8)
        time = _gamma_from_1(source, many)
        if time >= mean:
            return arrivals + binomial(source, many - 1, mean / time)
        arrivals, mean = arrivals + many, mean - time
    while True:
        mean += math.log(1 - source._next())
        if mean <= 0:
            return arrivals
        arrivals += 1


def check_chances(p: np.ndarray, n: int) -> np.ndarray:
    total, least = 0.0, 0.0
    for chance in p:
        total, least = total + chance, min(least, chance)
    if len(p) != n or least < 0 or not abs(total - 1) < 1e-6:
        raise ValueError("p must give each choice a chance, and they must sum to 1")
    return p


def weighted(source: Source, p: np.ndarray, total: float) -> int:
    """A place in `p`, whose weights sum to `total`."""
    left, last = source._next() * total, -1
    for i in range(len(p)):
        if p[i] > 0:  # rounding can leave something over, which goes to the last that has a chance
            left, last = left - p[i], i
            if left < 0:
                break
    if last < 0:
        raise ValueError("too few choices have a chance to draw so many without replacement")
    return last


def fill_weighted(source: Source, p: np.ndarray, replace: bool, out: np.ndarray) -> None:
    if replace:
        edges = np.cumsum(p)
        for i in range(len(out)):
            out[i] = np.searchsorted(edges, source._next() * edges[-1], side="right")
        return
    weights = p * 1.0
    for i in range(len(out)):
        out[i] = weighted(source, weights, np.cumsum(weights)[-1])
        weights[out[i]] = 0


def fill_evenly(source: Source, n: int, replace: bool, out: np.ndarray) -> None:
    if replace:
        for i in range(len(out)):
            out[i] = integer(source, 0, n)
    elif len(out) > n:
        raise ValueError("cannot take a larger sample than the population without replacement")
    elif len(out) * len(out) < n:  # a repeat is rare, and the population may be too large to list
        done = 0
        while done < len(out):
            out[done] = integer(source, 0, n)
            done += int(out[done] not in out[:done])
    else:  # Fisher and Yates's shuffle
        pool = np.arange(n)
        for i in range(len(out)):
            j = integer(source, i, n)
            out[i], pool[j] = pool[j], pool[i]
