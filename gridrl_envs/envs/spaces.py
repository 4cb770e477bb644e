"""Numbering the elements of a finite Gymnasium space, so that they can index a table."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice, repeat
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from gridrl_envs.models import Lattice

MOST_PARTS = 1000


class Numbering:
    """Numbers a Discrete, MultiDiscrete, MultiBinary or bounded integer Box, or a Tuple or Dict of those.

    The last component varies fastest, so a table reshapes to `sizes`. With `order="F"` the first does, as
    in a grid's (x, y).
    """

    def __init__(self, space: Space, role: str = "observation", order: Literal["C", "F"] = "C") -> None:
        self.space, self.role, self.order = space, role, order
        self.sizes = tuple(islice(self._sizes(space), MOST_PARTS + 1))
        if len(self.sizes) > MOST_PARTS:
            raise ValueError(f"the {role} space has over {MOST_PARTS:,} parts, far too many for a table")
        self.n = math.prod(self.sizes)
        self.is_identity = isinstance(space, spaces.Discrete) and not space.start
        self._elements: dict[int, object] = {}

    def _sizes(self, space: Space) -> Iterator[int]:
        if isinstance(space, spaces.Discrete):
            yield int(space.n)
        elif isinstance(space, spaces.MultiDiscrete):
            yield from space.nvec.ravel().tolist()
        elif isinstance(space, spaces.MultiBinary):
            yield from repeat(2, math.prod(space.shape))
        elif isinstance(space, spaces.Box) and space.dtype.kind in "iub" and space.is_bounded():
            yield from (
                int(high) - int(low) + 1 for low, high in zip(space.low.flat, space.high.flat, strict=True)
            )
        elif isinstance(space, (spaces.Tuple, spaces.Dict)):
            for _, part in _parts(space):
                yield from self._sizes(part)
        else:
            message = (
                f"a table needs a finite {self.role} space (Discrete, MultiDiscrete, MultiBinary, a bounded "
                f"integer Box, or a Tuple or Dict of those), not {space!r:.80}"
            )
            if isinstance(space, spaces.Box):
                message += ". Give it bounds and an integer dtype if it holds whole numbers"
                if space is self.space:
                    message += f", or else wrap the env in gymnasium.wrappers.Discretize{self.role.title()}"
            raise TypeError(message)

    @cached_property
    def labels(self) -> Sequence:
        """What each number stands for, as a whole number or a flat tuple of them."""
        lows = tuple(int(low) for part in _leaves(self.space) for low in np.ravel(_low(part)))
        if isinstance(self.space, spaces.Discrete):
            return range(lows[0], lows[0] + self.n)
        names = ("x", "y") if self.order == "F" else tuple(_names(self.space, ""))
        return Lattice(self.sizes, self.order, names if all(names) else (), lows)

    def numbers(self, elements: object) -> NDArray[np.intp]:
        """The number of one element, or of each in a batch."""
        try:
            digits = tuple(_digits(self.space, elements))
            return np.asarray(np.ravel_multi_index(digits, self.sizes, order=self.order))
        except ValueError, TypeError, KeyError, IndexError:
            raise ValueError(f"the {self.role} {elements!r:.80} is not in the space {self.space}") from None

    def elements(self, numbers: int | np.integer | np.ndarray) -> Any:
        """The element with this number, or a batch of them."""
        return _assemble(self.space, iter(np.unravel_index(numbers, self.sizes, order=self.order)))

    def element(self, number: int) -> Any:
        """`elements` for a single number, quick enough to call at every step. The caller may change it."""
        if number not in self._elements:
            self._elements[number] = self.elements(number)
        return _copy_of(self._elements[number])

    def is_one(self, elements: object) -> bool:
        """Whether this is plainly a single element and not a batch."""
        return _is_one(self.space, elements)

    @cached_property
    def number(self) -> Callable[[object], int]:
        """`numbers` for a single element, quick enough to call at every step."""
        seen: dict[object, int] = {}

        def number(element: object) -> int:
            try:
                return seen[element]
            except KeyError:
                seen[element] = found = self._one_number(element)
                return found
            except TypeError:  # arrays and dicts cannot be keys
                if (key := _as_key(element)) not in seen:
                    seen[key] = self._one_number(element)
                return seen[key]

        return number

    def _one_number(self, element: object) -> int:
        number = self.numbers(element)
        if number.ndim:
            raise ValueError(f"expected one {self.role} from {self.space}, not {element!r:.80}")
        return int(number)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Numbering) and (self.space, self.order) == (other.space, other.order)

    def __reduce__(self) -> tuple:
        return Numbering, (self.space, self.role, self.order)

    def to_json(self) -> dict:
        return {"space": _describe(self.space), "order": self.order}

    @classmethod
    def from_json(cls, data: dict, role: str) -> Numbering:
        return cls(_build(data["space"]), role, "F" if data["order"] == "F" else "C")


def _parts(space: spaces.Tuple | spaces.Dict) -> list[tuple[object, Space]]:
    return list(space.items() if isinstance(space, spaces.Dict) else enumerate(space))


def _is_one(space: Any, elements: Any) -> bool:
    if isinstance(elements, (int, np.integer)):
        return True
    if type(elements) is np.ndarray:
        return bool(elements.shape == space.shape)
    if type(elements) is tuple and isinstance(space, spaces.Tuple):
        return len(elements) == len(space.spaces) and all(map(_is_one, space.spaces, elements, strict=True))
    if isinstance(elements, dict) and isinstance(space, spaces.Dict):
        return all(map(_is_one, space.spaces.values(), map(elements.get, space.spaces), strict=True))
    return False


def _copy_of(element: Any) -> Any:
    """As `copy.deepcopy`, which takes several times as long."""
    if type(element) is np.ndarray:
        return element.copy()
    if type(element) is dict:
        return {name: _copy_of(part) for name, part in element.items()}
    return tuple(map(_copy_of, element)) if type(element) is tuple else element


def _as_key(element: object) -> object:
    if isinstance(element, np.ndarray):
        return element.dtype, element.shape, element.tobytes()
    if isinstance(element, dict):
        return dict, *((name, _as_key(part)) for name, part in element.items())
    return (list, *map(_as_key, element)) if isinstance(element, (list, tuple)) else repr(element)


def _leaves(space: Space) -> Iterator[Space]:
    """The spaces inside any Tuples and Dicts, in order."""
    if isinstance(space, (spaces.Tuple, spaces.Dict)):
        for _, part in _parts(space):
            yield from _leaves(part)
    else:
        yield space


def _names(space: Space, name: str) -> Iterator[str]:
    """What a Dict calls each component."""
    if isinstance(space, (spaces.Tuple, spaces.Dict)):
        for key, part in _parts(space):
            yield from _names(part, str(key) if isinstance(space, spaces.Dict) else name and f"{name}[{key}]")
    else:
        count = math.prod(space.shape or ())
        yield from [name] if count == 1 else (name and f"{name}[{i}]" for i in range(count))


def _low(space: Space) -> NDArray[np.intp]:
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, np.intp)
    return np.asarray(space.low if isinstance(space, spaces.Box) else space.start, np.intp)  # type: ignore[attr-defined]


def _digits(space: Any, elements: Any) -> Iterator[np.ndarray]:
    """Each component of the elements, counted from 0. `_assemble` is the inverse."""
    if isinstance(space, (spaces.Tuple, spaces.Dict)):
        if len(elements) != len(space):
            raise ValueError
        for key, part in _parts(space):
            yield from _digits(part, elements[key])
        return
    values = np.asarray(elements).astype(np.intp, casting="same_kind") - _low(space)
    batch = values.shape[: values.ndim - len(space.shape)]
    if values.shape[len(batch) :] != space.shape or np.shape(elements) != values.shape:
        raise ValueError
    yield from np.moveaxis(values.reshape(*batch, math.prod(space.shape)), -1, 0)


def _assemble(space: Any, digits: Iterator[np.ndarray]) -> Any:
    if isinstance(space, (spaces.Tuple, spaces.Dict)):
        parts = {key: _assemble(part, digits) for key, part in _parts(space)}
        return parts if isinstance(space, spaces.Dict) else tuple(parts.values())
    values = np.stack([next(digits) for _ in range(math.prod(space.shape))], axis=-1)
    values = values.reshape(values.shape[:-1] + space.shape) + _low(space)
    return np.asarray(values, space.dtype) if values.ndim or isinstance(space, spaces.Box) else int(values)


def _describe(space: Any) -> dict:
    if isinstance(space, (spaces.Tuple, spaces.Dict)):
        kind = "Dict" if isinstance(space, spaces.Dict) else "Tuple"
        return {"kind": kind, "parts": [[key, _describe(part)] for key, part in _parts(space)]}
    if isinstance(space, spaces.Box):
        return {
            "kind": "Box",
            "low": space.low.tolist(),
            "high": space.high.tolist(),
            "dtype": str(space.dtype),
        }
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "MultiBinary", "n": space.n}
    kind, n = ("Discrete", space.n) if isinstance(space, spaces.Discrete) else ("MultiDiscrete", space.nvec)
    return {"kind": kind, "n": n.tolist(), "start": space.start.tolist(), "dtype": str(space.dtype)}


def _build(data: dict) -> Space:
    if data["kind"] == "Tuple":
        return spaces.Tuple([_build(part) for _, part in data["parts"]])
    if data["kind"] == "Dict":
        return spaces.Dict([(key, _build(part)) for key, part in data["parts"]])
    if data["kind"] == "Box":
        low, high = (np.array(data[end], data["dtype"]) for end in ("low", "high"))
        return spaces.Box(low, high, dtype=low.dtype.type)
    if data["kind"] == "MultiBinary":
        return spaces.MultiBinary(data["n"])
    kind = spaces.Discrete if data["kind"] == "Discrete" else spaces.MultiDiscrete
    return kind(data["n"], start=data["start"], dtype=np.dtype(data["dtype"]).type)
