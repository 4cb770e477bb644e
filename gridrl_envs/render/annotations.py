"""An overlay's shapes: wedges, numbers, arrows, marks and the agent."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gridrl_envs.render import palette
from gridrl_envs.render.grid import Grid
from gridrl_envs.render.lettering import MINUS, SMALLEST, short, width_of
from gridrl_envs.render.overlay import Scale
from gridrl_envs.render.shapes import (
    Facets,
    Label,
    Point,
    Shape,
    Stamps,
    arrow,
    disc,
    frame,
    ring,
    turned,
    wedges,
)

LEGIBLE = 15  # pixels to the em

Moves = tuple[tuple[int, int], ...]
Values = NDArray[np.float64]
States = NDArray[np.intp]


def action_wedges(q: Values, states: States, moves: Moves, grid: Grid, scale: Scale) -> Iterator[Shape]:
    places, outlines = grid.places(states), wedges(moves, grid.cell)
    for action in sorted(range(len(moves)), key=lambda action: moves[action] == (0, 0)):  # staying on top
        yield Facets(outlines[action], places, scale.colours(q[states, action]))


def state_numbers(v: Values, states: States, grid: Grid, scale: Scale, low: bool) -> list[Label]:
    """Each cell's value, in its middle or low down to leave room for arrows. Nothing if it would not fit."""
    largest = grid.cell * (0.25 if low else 0.36)
    if largest < SMALLEST:
        return []
    texts, size = _fitted(v[states], scale.decimals, largest, 0.82 * grid.cell)
    places = grid.places(states, down=0.79 if low else 0.5)
    return [Label(x, y, text, size, palette.INK) for (x, y), text in zip(places, texts, strict=False)]


def action_numbers(q: Values, states: States, moves: Moves, grid: Grid, scale: Scale) -> list[Label]:
    """Each action's value in its wedge, the best in bold. Nothing if they would not fit.

    If the numbers would be too small to read on a projector, they are cut to two digits.
    """
    largest = min(0.2 * grid.cell, 8 + 0.1 * grid.cell)
    three_abreast = any((dx == 0) == (dy == 0) for dx, dy in moves)
    across, room = (0.32, 0.3 * grid.cell) if three_abreast else (0.25, 0.455 * grid.cell)
    if largest < SMALLEST:
        return []
    rows = q[states]
    texts = [short(value, scale.decimals) for value in rows.ravel().tolist()]
    size = int(min(largest, room / max((width_of(text, bold=True) for text in set(texts)), default=1)))
    if size < LEGIBLE and size < (larger := int(min(largest, room / width_of(f"{MINUS}8.8", bold=True)))):
        texts, size = [_two_digits(value, scale.decimals) for value in rows.ravel().tolist()], larger
    if size < SMALLEST:
        return []
    top, bottom = (pick.reduce(rows, axis=1) for pick in (np.fmax, np.fmin))
    best = ((top == rows.T) & (top > bottom)).tolist()
    labels = []
    for action, (dx, dy) in enumerate(moves):
        places = grid.places(states, 0.5 + across * dx, 0.5 + 0.34 * dy)
        for (x, y), text, bold in zip(places, texts[action :: len(moves)], best[action], strict=False):
            fitted = min(size, int(room / width_of(text, bold=bold)))  # a long one, such as -100, is smaller
            if text != "?":
                labels.append(Label(x, y, text, max(fitted, SMALLEST), palette.INK, bold=bold))
    return labels


@lru_cache(maxsize=8192)
def _two_digits(value: float, decimals: int) -> str:
    kept = 0 if abs(value) >= 9.95 else 1 if abs(value) >= 0.995 else decimals
    return re.sub(r"\b0\.", ".", short(value, min(kept, decimals))) if value else "0"


def _fitted(values: Values, decimals: int, largest: float, room: float) -> tuple[list[str], int]:
    """The values as text, and one size for all. No text if they do not fit even with a decimal less."""
    for kept in (decimals, decimals - 1)[: 2 if decimals else 1]:
        texts = [short(value, kept) for value in values.tolist()]
        size = int(min(largest, room / max(map(width_of, set(texts)), default=1)))
        if size >= SMALLEST:
            return texts, size
    return [], 0


def policy_arrows(
    policy: Values, states: States, moves: Moves, grid: Grid, down: float, reach: float
) -> Iterator[Shape]:
    """An arrow for each action, as long as its probability, and a ring for staying."""
    thickness = max(1.3, grid.cell * (0.02 + 0.09 * reach))
    lengths = np.rint(np.clip(np.nan_to_num(policy[states]), 0, 1) * reach * grid.cell).astype(int)
    # Many ties would make a black blot, so they are finer, and paler where nothing at all is preferred.
    ties = (lengths == lengths.max(axis=1, keepdims=True)).sum(axis=1)
    undecided, fine = (ties == len(moves)) & (ties > 1), max(1.1, 0.55 * thickness)
    for among, weight, colour in (
        (~undecided & (ties < 3), thickness, palette.INK),
        (~undecided & (ties >= 3), fine, palette.INK),
        (undecided, fine, palette.MUTED),
    ):
        for move, own in zip(moves, lengths.T * among, strict=True):
            for length in set(own.tolist()) - {0, 1}:
                outline = ring(0.45 * length, weight) if move == (0, 0) else arrow(move, length, weight)
                yield Stamps(outline, grid.places(states[own == length], down=down), colour)


def marks(states: Sequence[int], grid: Grid) -> Shape:
    outline = frame(max(grid.cell + 1, 5), max(1, round(0.05 * grid.cell)))
    return Stamps(outline, grid.places(states), palette.MARK)


def agent(place: Point, radius: float, move: tuple[int, int] | None) -> list[Shape]:
    """A disc that points the way of its action."""
    radius = max(radius, 5)
    shapes: list[Shape] = [
        Stamps(disc(radius + max(1, 0.12 * radius)), [place], palette.PAPER),
        Stamps(disc(radius), [place], palette.AGENT),
    ]
    if move == (0, 0):
        shapes.append(Stamps(ring(0.55 * radius, 0.22 * radius), [place], palette.PAPER))
    elif move is not None:
        dart = [(radius * x, radius * y) for x, y in ((0.68, 0), (-0.42, 0.52), (-0.18, 0), (-0.42, -0.52))]
        shapes.append(Stamps(turned(dart, move), [place], palette.PAPER))
    return shapes
