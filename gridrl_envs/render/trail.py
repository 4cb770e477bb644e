"""The path of a policy, drawn so that it crosses no number."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from gridrl_envs.render import palette
from gridrl_envs.render.grid import Grid
from gridrl_envs.render.lettering import width_of
from gridrl_envs.render.shapes import Label, Line, Point, Shape, Stamps, disc
from gridrl_envs.render.terrain import DETAILED

DIGIT_HEIGHT = 0.76  # in ems


def route(path: Sequence[int], grid: Grid, lane: Point, ends: bool) -> list[Point]:
    """A path's corners, each at the place `lane` within its cell.

    If it `ends` the episode it stops at the last cell's edge, clear of the caption.
    """
    points = grid.places(path, *lane)
    if ends and len(points) > 1:
        (x0, y0), (x1, y1) = points[-2:]
        ((x, y),), edge = grid.places(path[-1:]), 0.5 * grid.cell
        points[-1] = (
            x1 if x0 == x1 else x + edge * np.sign(x0 - x1),
            y1 if y0 == y1 else y + edge * np.sign(y0 - y1),
        )
    return points


def trail(points: list[Point], cell: float, numbers: Sequence[Label] = ()) -> Iterator[Shape]:
    """A bright band with a darker edge and a dot where it begins. It breaks off around each number."""
    width = max(2.0, 0.13 * cell)
    pieces = list(_clear_of(points, numbers, width / 2 + 2)) if numbers else [points]
    for extra, colour in ((2.0, palette.PATH_EDGE if cell >= DETAILED else palette.INK), (0.0, palette.PATH)):
        yield from (Line(piece, width + extra, colour) for piece in pieces if len(piece) > 1)
        yield Stamps(disc(0.9 * width + extra / 2), points[:1], colour)


def _clear_of(points: list[Point], numbers: Sequence[Label], margin: float) -> Iterator[list[Point]]:
    """The stretches of a line that keep this many pixels away from every number."""
    middles = np.array([(label.x, label.y) for label in numbers])
    sizes = np.array(
        [(width_of(each.text, each.size, each.bold), DIGIT_HEIGHT * each.size) for each in numbers]
    )
    for start, end in pairwise(np.array(points)):
        step = np.where(end == start, 1e-9, end - start)
        # How far along the step each number's box is entered and left, from 0 to 1.
        sides = [(middles + sign * (sizes / 2 + margin) - start) / step for sign in (-1, 1)]
        enters, leaves = np.minimum(*sides).max(axis=1), np.maximum(*sides).min(axis=1)
        crossed = (enters < leaves) & (enters < 1) & (leaves > 0)
        reached = 0.0
        for first, last in [*sorted(zip(enters[crossed], leaves[crossed], strict=True)), (1.0, 1.0)]:
            if first > reached:
                yield [tuple((start + share * step).tolist()) for share in (reached, first)]
            reached = max(reached, last)
