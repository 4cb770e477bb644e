"""`self.rng`: the methods of a NumPy Generator, on the run's own stream, which is saved and resumed."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from gridrl_agents.rules import distributions
from gridrl_envs import sampling

Size = int | tuple[int, ...] | None


class HasStream(Protocol):
    _stream: Any


class Rng:
    """The arguments are NumPy's. A parameter may be an array, which gives a draw for each of its elements."""

    def __init__(self, run: HasStream) -> None:
        self._run = run

    def _next(self) -> float:
        self._run._stream = stream = sampling.advance(self._run._stream)
        return sampling.uniform(stream)

    def random(self, size: Size = None) -> Any:
        return each(distributions.uniform, self, 0.0, 1.0, size)

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Any:
        return each(distributions.uniform, self, low, high, size)

    def integers(self, low: int, high: int | None = None, size: Size = None, endpoint: bool = False) -> Any:
        if high is None:
            return each(distributions.integer, self, 0, low + endpoint, size)
        return each(distributions.integer, self, low, high + endpoint, size)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return each(distributions.normal, self, loc, scale, size)

    def standard_normal(self, size: Size = None) -> Any:
        return each(distributions.normal, self, 0.0, 1.0, size)

    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return each(distributions.gamma, self, shape, scale, size)

    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return each(distributions.gamma, self, 1.0, scale, size)

    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None) -> Any:
        return each(distributions.beta, self, a, b, size)

    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Any:
        return each(distributions.binomial, self, n, p, size)

    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> Any:
        return each(distributions.poisson, self, lam, 0.0, size)

    def dirichlet(self, alpha: ArrayLike, size: Size = None) -> np.ndarray:
        row = array_of(alpha)
        if row.ndim != 1:
            raise ValueError("dirichlet takes one row of parameters")
        return one_or_many(_one_dirichlet, _many_dirichlet, size, (self, row))

    def choice(
        self, a: ArrayLike, size: Size = None, replace: bool = True, p: ArrayLike | None = None
    ) -> Any:
        return take(a, one_or_many(_one_place, _many_places, size, (self, count(a), replace, p)))

    def permutation(self, x: ArrayLike) -> np.ndarray:
        return self.choice(x, count(x), False)

    def shuffle(self, x: np.ndarray) -> None:
        shuffled = self.permutation(x)
        for i in range(len(x)):
            x[i] = shuffled[i]


def _one_dirichlet(source: Rng, alpha: np.ndarray) -> np.ndarray:
    return distributions.dirichlet(source, alpha, np.empty(len(alpha)))


def _many_dirichlet(size: int, source: Rng, alpha: np.ndarray) -> np.ndarray:
    draws = np.empty(np.empty(size).shape + alpha.shape)
    for draw in draws.reshape(-1, len(alpha)):
        distributions.dirichlet(source, alpha, draw)
    return draws


def _one_place(source: Rng, n: int, replace: bool, p: ArrayLike | None) -> int:
    if p is None:
        return distributions.integer(source, 0, n)
    return distributions.weighted(source, distributions.check_chances(array_of(p), n), 1.0)


def _many_places(size: int, source: Rng, n: int, replace: bool, p: ArrayLike | None) -> np.ndarray:
    places = np.empty(size, np.int64)
    if p is None:
        distributions.fill_evenly(source, n, replace, places.reshape(-1))
    else:
        distributions.fill_weighted(
            source, distributions.check_chances(array_of(p), n), replace, places.reshape(-1)
        )
    return places


SIZED = (_one_dirichlet, _many_dirichlet, _one_place, _many_places)

# The rest go by the types of their arguments, so the compiler has its own versions.


def one_or_many(one: Callable, many: Callable, size: Size, arguments: tuple) -> Any:
    return one(*arguments) if size is None else many(size, *arguments)


def each(draw: Callable, source: Rng, x: ArrayLike, y: ArrayLike, size: Size) -> float | np.ndarray:
    """One draw, or an array of them."""
    if size is None:
        if np.isscalar(x) and np.isscalar(y):
            return draw(source, x, y)
        size = np.broadcast_shapes(np.shape(x), np.shape(y))
    xs, ys = np.broadcast_to(x, size), np.broadcast_to(y, size)
    draws = [draw(source, *pair) for pair in zip(xs.ravel().tolist(), ys.ravel().tolist(), strict=True)]
    return np.array(draws, draw.__annotations__["return"]).reshape(size)


def array_of(a: ArrayLike) -> np.ndarray:
    return np.asarray(a)


def count(a: Any) -> int:
    """The size of a population, which is given as its members or as their number."""
    return int(a) if isinstance(a, (int, np.integer)) else len(a)


def take(a: ArrayLike, places: int | np.ndarray) -> int | np.ndarray:
    return places if isinstance(a, (int, np.integer)) else np.asarray(a)[places]
