"""A stand-in for `np_random` that takes every branch of an env's draws in turn, and knows their chances."""

import linecache
import sys
from collections.abc import Callable, Iterator, MutableSequence
from itertools import pairwise
from pathlib import Path
from types import FrameType
from typing import NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gridrl_envs.inspection import NoModelError

MOST_OPTIONS = 1_000_000  # of one draw
NEGLIGIBLE = 1e-16  # a loop that draws again and again is followed until its chance is below this
FOLLOWED = "random() or uniform() in a comparison, integers, choice, permutation and shuffle"

Size = int | tuple[int, ...] | None


class _Negligible(BaseException):
    """Ends a branch. It is not an Exception, so that the env's own `except` lets it through."""


class Branches:
    """Each call of the env is repeated until its draws have come out in every way that they can."""

    def __init__(self) -> None:
        self._path: list[list[int]] = []  # for each draw: the option that is taken, and how many there are
        self._depth, self._chance = 0, 1.0
        self.round = 0
        self.refusal = ""
        self.must_stop = False

    def each[Result](self, call: Callable[[], Result]) -> Iterator[tuple[float, Result]]:
        """The chance and the result of every branch of the call."""
        self._path, self.refusal, self.must_stop = [], "", False
        while True:
            self.rewind()
            try:
                result = call()
            except _Negligible:
                pass
            else:
                if self.refusal or self._depth < len(self._path):  # the env caught the refusal, or drew less
                    raise NoModelError(self.refusal or _NOT_REPEATED)
                yield self._chance, result
            while self._path and self._path[-1][0] + 1 == self._path[-1][1]:
                self._path.pop()
            if not self._path:
                return
            self._path[-1][0] += 1

    def rewind(self) -> None:
        """Go back to the first draw of the same branch."""
        self._depth, self._chance = 0, 1.0
        self.round += 1

    def pick(self, count: int, chances: list[float] | np.ndarray | None = None) -> int:
        """One of `count` options, which are equally likely unless they have `chances`, all above 0."""
        if count < 1:
            raise ValueError("there is nothing to draw from")
        if count > MOST_OPTIONS or self.must_stop:
            self.refuse("draws in too many ways. If a loop draws until a value fits, use one choice instead")
        if self._depth > 4 and self._chance < NEGLIGIBLE:
            raise _Negligible
        if self._depth == len(self._path):
            self._path.append([0, count])
        option, expected = self._path[self._depth]
        if count != expected:
            raise NoModelError(_NOT_REPEATED)
        self._depth += 1
        self._chance *= 1 / count if chances is None else float(chances[option])
        return option

    def refuse(self, why: str, frame: FrameType | None = None) -> NoReturn:
        """Raise, naming the env's line that is running."""
        self.refusal = self.refusal or f"{line_of(frame or sys._getframe())} {why}"
        raise NoModelError(self.refusal)

    # ---- As on a NumPy Generator ----

    def random(self, size: Size = None) -> object:
        return self.uniform(size=size)

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> object:
        return _for_each(lambda a, b: Uniform(self, float(b) - float(a), float(a)), low, high, size, object)

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: DTypeLike = np.int64,
        endpoint: bool = False,
    ) -> object:
        low, high = (0, low) if high is None else (low, high)
        drawn = _for_each(lambda a, b: int(a) + self.pick(int(b) - int(a) + endpoint), low, high, size, dtype)
        return np.dtype(dtype).type(drawn) if isinstance(drawn, int) and dtype is not int else drawn

    def choice(
        self, a: ArrayLike, size: Size = None, replace: bool = True, p: ArrayLike | None = None
    ) -> object:
        items = np.asarray(a)
        count = len(items) if items.ndim else int(items)
        if p is None and (size is None or replace):
            picks = _for_each(lambda *_: self.pick(count), 0, 0, size, np.int64)
        else:
            weights = np.full(count, 1 / count) if p is None else np.array(p, np.float64)
            if weights.shape != (count,) or weights.min() < 0 or not abs(weights.sum() - 1) < 1e-3:
                raise ValueError(f"p must hold {count} probabilities that sum to 1")

            def draw(*_: object) -> int:
                possible = np.flatnonzero(weights)
                picked = int(possible[self.pick(len(possible), weights[possible] / weights.sum())])
                weights[picked] *= replace
                return picked

            picks = _for_each(draw, 0, 0, size, np.int64)
        return items[np.asarray(picks)] if items.ndim else picks

    def permutation(self, x: ArrayLike) -> np.ndarray:
        items = np.arange(x) if isinstance(x, int | np.integer) else np.asarray(x)
        left = list(range(len(items)))
        return items[[left.pop(self.pick(len(left))) for _ in items]]

    def shuffle(self, x: MutableSequence | np.ndarray) -> None:
        before = x.copy() if isinstance(x, np.ndarray) else list(x)
        for place, source in enumerate(self.permutation(len(x))):
            x[place] = before[source]

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.random.Generator, name):
            raise AttributeError(f"a Generator has no attribute {name!r}")
        self.refuse(f"uses np_random.{name}, which cannot be followed. What can is {FOLLOWED}")


_NOT_REPEATED = (
    "the env does not repeat itself from the same state and draws, so it depends on more than itself"
)


class Drawn:
    """`shift + scale * x` for a random number x whose value is not known. It can be moved and scaled."""

    __array_ufunc__ = None  # so that NumPy leaves `array > draw` and `2.0 * draw` to this class

    def __init__(self, branches: Branches, scale: float = 1.0, shift: float = 0.0) -> None:
        self.branches, self.scale, self.shift = branches, scale, shift
        self.round = branches.round
        self.bounds = [0.0, 1.0]  # of a uniform x, as far as comparisons have told; its multiples share them

    def _moved(self, factor: object, addend: object) -> Self:
        if not isinstance(factor, _REAL) or not isinstance(addend, _REAL):
            self._refuse()
        moved = type(self)(
            self.branches, self.scale * float(factor), self.shift * float(factor) + float(addend)
        )
        moved.round, moved.bounds = self.round, self.bounds
        return moved

    def __add__(self, other: object) -> Self:
        return self._moved(1, other)

    def __mul__(self, other: object) -> Self:
        return self._moved(other, 0)

    def __neg__(self) -> Self:
        return self._moved(-1, 0)

    def __sub__(self, other: float) -> Self:
        return self + -other

    def __rsub__(self, other: float) -> Self:
        return -self + other

    def __truediv__(self, other: float) -> Self:
        return self * (1 / other)

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        self.branches.refuse(f"needs the very value of a continuous draw. What can be followed is {FOLLOWED}")

    __radd__, __rmul__ = __add__, __mul__
    __float__ = __int__ = __index__ = __bool__ = __round__ = __abs__ = __array__ = __hash__ = _refuse
    __pow__ = __rpow__ = __rtruediv__ = __floordiv__ = __mod__ = __eq__ = __ne__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = _refuse


class Noise(Drawn):
    """A reward with normal noise, from one of our own envs."""


class Uniform(Drawn):
    """A uniform draw. Each comparison branches, and narrows down where the draw lies."""

    def _below(self, edge: ArrayLike) -> bool | np.ndarray:
        if self.round != self.branches.round:
            self.branches.refuse("uses a draw of an earlier step, which is hidden state")
        if not self.scale:
            self._refuse()
        low, high = self.bounds
        cuts = (np.asarray(edge, np.float64) - self.shift) / self.scale
        # Chances that should sum to 1 may miss it by a rounding error, which is no branch.
        least, most = low * (1 + 1e-13), high * (1 - 1e-13)
        if inside := [cut for cut in set(cuts.ravel().tolist()) if least < cut < most]:
            ends = [low, *sorted(inside), high]
            chances = [(end - first) / (high - low) for first, end in pairwise(ends)]
            picked = self.branches.pick(len(chances), chances)
            self.bounds[:] = low, high = ends[picked], ends[picked + 1]
        below = (low + high) / 2 < cuts if self.scale > 0 else (low + high) / 2 > cuts
        return below if cuts.ndim else bool(below)

    def _above(self, edge: ArrayLike) -> bool | np.ndarray:
        return (-self)._below(-np.asarray(edge, np.float64))

    __lt__ = __le__ = _below  # type: ignore[assignment]
    __gt__ = __ge__ = _above  # type: ignore[assignment]


_REAL = (int, float, np.integer, np.floating)


def _for_each(draw: Callable, first: ArrayLike, second: ArrayLike, size: Size, dtype: DTypeLike) -> object:
    """One draw, or an array of them, as NumPy broadcasts a distribution's two arguments to `size`."""
    if size is None and isinstance(first, _REAL) and isinstance(second, _REAL):
        return draw(first, second)
    shape = np.broadcast(first, second).shape if size is None else size
    drawn = np.empty(shape, dtype)
    for place, pair in enumerate(np.broadcast(first, second, drawn)):
        drawn.flat[place] = draw(*pair[:2])
    return drawn


def line_of(frame: FrameType, number: int | None = None) -> str:
    """The innermost line of the env's own code, as a message names it."""
    while frame.f_back and is_library(frame):
        frame, number = frame.f_back, None
    file, number = frame.f_code.co_filename, number or frame.f_lineno
    code = linecache.getline(file, number).strip()
    return f"line {number} of {Path(file).name}" + (f", `{code:.100}`," if code else "")


def is_library(frame: FrameType) -> bool:
    """Whether a frame belongs to the code that makes random numbers, and not to the env that wants them."""
    module = frame.f_globals.get("__name__", "")
    return module in ("random", "secrets", "contextlib") or module.startswith(
        ("numpy.", "gymnasium.spaces", "gymnasium.utils", "gridrl_envs.tabulation")
    )
