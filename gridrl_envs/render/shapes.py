"""What a picture is made of. Distances are in pixels, from the top left. A back end paints these six."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Point = tuple[float, float]
Outline = tuple[Point, ...]  # the corners of a polygon, around (0, 0)


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    colour: str


class Raster(NamedTuple):
    """An image, stretched over a box."""

    x: int
    y: int
    width: int
    height: int
    pixels: NDArray[np.uint8]


class Stamps(NamedTuple):
    """One smooth-edged polygon, at each of several places."""

    outline: Outline
    places: Sequence[Point]
    colour: str


class Facets(NamedTuple):
    """One hard-edged polygon, in a colour of its own at each place. Facets tile without gaps."""

    outline: Outline
    places: Sequence[Point]
    colours: NDArray[np.uint8]


class Line(NamedTuple):
    points: Sequence[Point]
    width: float
    colour: str


class Label(NamedTuple):
    """One line of text, `size` pixels to the em, whose middle is at height `y`."""

    x: float
    y: float
    text: str
    size: int
    colour: str
    align: Literal["left", "center", "right"] = "center"
    bold: bool = False


Shape = Box | Raster | Stamps | Facets | Line | Label


def turned(outline: Sequence[Point], towards: Point) -> Outline:
    """An outline that points right, turned to point along `towards`."""
    cos, sin = (part / math.hypot(*towards) for part in towards)
    return tuple((x * cos - y * sin, x * sin + y * cos) for x, y in outline)


@lru_cache(maxsize=256)
def disc(radius: float) -> Outline:
    angles = np.linspace(0, 2 * math.pi, 49)
    return tuple((radius * math.cos(angle), radius * math.sin(angle)) for angle in angles)


@lru_cache(maxsize=256)
def ring(radius: float, thickness: float) -> Outline:
    return disc(radius) + disc(max(radius - thickness, 0))[::-1]


def frame(side: float, thickness: float) -> Outline:
    """A hollow square."""
    corners = ((-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1))
    outer, inner = side / 2, side / 2 - thickness
    return (
        *((x * outer, y * outer) for x, y in corners),
        *((x * inner, y * inner) for x, y in corners[::-1]),
    )


@lru_cache(maxsize=2048)
def arrow(towards: Point, length: float, thickness: float, start: float = 0.0) -> Outline:
    """An arrow from `start` pixels along `towards`. A short one has a smaller head."""
    head = min(3.2 * thickness, 0.62 * length)
    shaft, neck, barb = min(thickness, 0.4 * head) / 2, start + length - head, 0.6 * head
    side = [(start - shaft, shaft), (neck, shaft), (neck, barb)]
    return turned([*side, (start + length, 0), *((x, -y) for x, y in side[::-1])], towards)


@lru_cache(maxsize=64)
def wedges(moves: tuple[tuple[int, int], ...], side: float) -> tuple[Outline, ...]:
    """For each move, the part of a square that lies nearest to its direction. Staying has the middle."""
    angles = sorted(math.atan2(dy, dx) for dx, dy in moves if dx or dy)

    def on_edge(angle: float) -> Point:
        x, y = math.cos(angle), math.sin(angle)
        stretch = side / 2 / max(abs(x), abs(y))
        return round(x * stretch, 6), round(y * stretch, 6)

    def wedge(dx: int, dy: int) -> Outline:
        if not (dx or dy):
            return disc(0.18 * side)
        around = [angles[-1] - 2 * math.pi, *angles, angles[0] + 2 * math.pi]
        i = angles.index(math.atan2(dy, dx)) + 1
        first, last = (around[i - 1] + around[i]) / 2, (around[i] + around[i + 1]) / 2
        corners = [k * math.pi / 4 for k in range(-9, 10, 2) if first < k * math.pi / 4 < last]
        return ((0.0, 0.0), *map(on_edge, (first, *corners, last)))

    return tuple(wedge(*move) for move in moves)
