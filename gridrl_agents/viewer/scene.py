"""The whole screen: a map for each agent, the inspector, the curve and the keys."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.viewer.curve import BlockMeans, chart
from gridrl_agents.viewer.widgets import Area, Control, key_rows
from gridrl_envs.render import Overlay, lay_out, palette
from gridrl_envs.render.grid import Grid
from gridrl_envs.render.lettering import SMALLEST, shortened, width_of
from gridrl_envs.render.paint_pygame import paint, pygame
from gridrl_envs.render.shapes import Box, Label, Raster, Shape
from gridrl_envs.worlds import World

CARD = 7.0  # the height of an inspector, in ems
LEAST_CHART = 9
STRIP = 9  # the height of an inspector and a curve beneath a wide map


class Card(NamedTuple):
    """What the inspector says."""

    heading: str
    figures: Sequence[tuple[str, str]] = ()  # (name, number)
    note: str = ""


class Panel(NamedTuple):
    """What is shown of one agent."""

    name: str
    progress: str
    world: World | NDArray[np.uint8]  # or the picture that an env drew of itself
    overlay: Overlay
    agent: tuple[int, tuple[int, int] | None] | None = None  # its state and its move
    card: Card | None = None
    curve: BlockMeans | None = None
    axes: tuple[str, str] = ("Return per episode", "episode")


class Screen(NamedTuple):
    """Where things were drawn, for the mouse."""

    grids: list[Grid]
    buttons: list[tuple[Area, Control]]


def draw(
    surface: pygame.Surface,
    panels: Sequence[Panel],
    title: str = "",
    status: str = "",
    controls: Sequence[Sequence[Control]] = (),
) -> Screen:
    """Paint everything to fill the surface. Text grows with it, for a projector."""
    width, height = surface.get_size()
    em = max(SMALLEST + 2, round(min(width / 72, height / 40) if controls else min(width / 60, height / 30)))
    shapes: list[Shape] = []
    buttons: list[tuple[Area, Control]] = []
    top, bottom = 0.4 * em, float(height)
    if controls:
        shapes, buttons, bottom = key_rows(controls, width, height, max(SMALLEST, round(0.85 * em)))
    if title or status:
        top = 2.4 * em
        shapes += _header(title, status, width, em)
    body = Area(0.5 * em, top, width - em, max(bottom - top - 0.3 * em, 1))
    if any(panel.card or panel.curve for panel in panels) and body.width > 40 * em:
        beside = body._replace(width=body.width - 22.3 * em)
        above = body._replace(height=body.height - STRIP * em)
        is_wide = _cell(above, panels, em, 1) > 1.1 * _cell(beside, panels, em, 1)
        if len(panels) == 1 and panels[0].card and is_wide:
            shapes += _strip(panels[0], Area(body.x + em, above.bottom, body.width - 2 * em, STRIP * em), em)
            body = above
        else:
            side = Area(body.right - 21.7 * em, body.y + 0.3 * em, 21.5 * em, body.height - 0.3 * em)
            shapes += _sidebar(panels, side, em)
            body = beside

    surface.fill(palette.PAPER)
    grids = []
    for number, (panel, area) in enumerate(zip(panels, _tiled(body, panels, em), strict=True)):
        heading, grid = _paint_map(surface, panel, area, _colour(number), em)
        shapes += heading
        grids.append(grid)
    paint(surface, shapes)
    return Screen(grids, buttons)


def _colour(number: int) -> str:
    return palette.SERIES[number % len(palette.SERIES)]


def _header(title: str, status: str, width: int, em: int) -> list[Shape]:
    status = shortened(status, em, width - 2 * em)
    title = shortened(title, em, width - 4 * em - width_of(status, em), bold=True)
    return [
        Box(0, 0, width, 2 * em, palette.INK),
        Label(em, em, title, em, palette.PAPER, "left", bold=True),
        Label(width - em, em, status, em, palette.PAPER, "right"),
    ]


def _cell(body: Area, panels: Sequence[Panel], em: int, columns: int) -> float:
    """About how large the cells would be, with the panels in this many columns."""
    world, rows = panels[0].world, math.ceil(len(panels) / columns)
    tall, wide = (world.cells if isinstance(world, World) else world).shape[:2]
    return min((body.width / columns - em) / wide, (body.height / rows - 5 * em) / tall)


def _tiled(body: Area, panels: Sequence[Panel], em: int) -> list[Area]:
    """An area for each panel, in as many columns as makes the cells largest."""
    count = len(panels)
    columns = max(range(1, count + 1), key=partial(_cell, body, panels, em))
    width, height = body.width / columns, body.height / math.ceil(count / columns)
    return [
        Area(body.x + i % columns * width, body.y + i // columns * height, width, height)
        for i in range(count)
    ]


def _paint_map(
    surface: pygame.Surface, panel: Panel, area: Area, colour: str, em: int
) -> tuple[list[Shape], Grid]:
    """Paint one map. Returns its heading, still to be painted, and where its cells lie on the surface."""
    name = shortened(panel.name, em, area.width - 2 * em, bold=True)
    beside = width_of(name, em, bold=True) + em
    small = max(SMALLEST, round(0.85 * em))
    stacked = beside + 24 * small > area.width  # no room for the progress beside the name
    above = (2.6 if stacked else 1.4) * em
    box = surface.get_rect().clip(area.x, area.y + above, area.width, max(area.height - above, 1))
    if isinstance(panel.world, World):
        layer = panel.world.layer_of(panel.agent[0]) if panel.agent else 0
        picture = lay_out(panel.world, panel.overlay, box.size, text=small, layer=layer)
        shapes, grid = picture.shapes + (picture.agent(*panel.agent) if panel.agent else []), picture.grid
    else:
        shapes, grid = _fitted(panel.world, box.size)
    if box:
        paint(surface.subsurface(box), shapes)
    grid = grid._replace(x=grid.x + box.x, y=grid.y + box.y)

    span = min(area.width - em, max(grid.width, beside + 24 * small))
    left, y = area.x + (area.width - span) / 2, grid.y - above + 0.4 * em
    if stacked:
        text = shortened(panel.progress, small, span)
        progress = Label(left, y + 1.2 * em, text, small, palette.MUTED, "left")
    else:
        text = shortened(panel.progress, small, span - beside)
        progress = Label(left + span, y, text, small, palette.MUTED, "right")
    return [Label(left, y, name, em, colour, "left", bold=True), progress], grid


def _fitted(pixels: NDArray[np.uint8], size: tuple[int, int]) -> tuple[list[Shape], Grid]:
    """An env's own picture, as large as fits."""
    rows, columns, _ = pixels.shape
    grid = Grid(0, 0, min(size[0] / columns, size[1] / rows), columns, rows)
    grid = grid._replace(x=(size[0] - grid.width) // 2, y=(size[1] - grid.height) // 2)
    return [Raster(grid.x, grid.y, grid.width, grid.height, pixels)], grid


def _strip(panel: Panel, area: Area, em: int) -> list[Shape]:
    """The inspector and the curve side by side, so that a wide map has the whole width."""
    width = min(26 * em, area.width / 2)
    shapes = _card(panel, _colour(0), Area(area.x, area.y + 0.6 * em, width, (CARD - 0.5) * em), em, False)
    if panel.curve:
        rest = area._replace(x=area.x + width + 2 * em, width=area.width - width - 2 * em)
        shapes += chart([(panel.curve, _colour(0))], *panel.axes, rest, em)
    return shapes


def _sidebar(panels: Sequence[Panel], area: Area, em: int) -> list[Shape]:
    shapes: list[Shape] = []
    cards = [(panel, _colour(number)) for number, panel in enumerate(panels) if panel.card]
    brief = len(cards) * CARD * em > area.height - LEAST_CHART * em
    height, y = (CARD - 2.6 * brief) * em, area.y
    for panel, colour in cards:
        if y + height <= area.bottom:
            shapes += _card(panel, colour, Area(area.x, y, area.width, height - 0.5 * em), em, brief)
            y += height
    kinds = list(dict.fromkeys(panel.axes for panel in panels if panel.curve))
    kinds = kinds[: int((area.bottom - y) / (LEAST_CHART * em))]
    height = min((area.bottom - y) / max(len(kinds), 1), 20 * em)
    for row, axes in enumerate(kinds):  # learners and planners count different things
        curves = [(p.curve, _colour(i)) for i, p in enumerate(panels) if p.curve and p.axes == axes]
        shapes += chart(curves, *axes, Area(area.x, y + row * height, area.width, height), em)
    return shapes


def _card(panel: Panel, colour: str, area: Area, em: int, brief: bool) -> list[Shape]:
    assert panel.card
    heading, figures, note = panel.card
    small = max(SMALLEST, round(0.85 * em))
    left, room = area.x + 0.8 * em, area.width - 1.2 * em
    shapes: list[Shape] = [Box(*area, palette.PANEL), Box(area.x, area.y, 0.25 * em, area.height, colour)]
    y = area.y + 0.9 * em
    if brief:
        heading = f"{shortened(panel.name, small, room / 3)}: {heading}"
    else:
        title = shortened(panel.name, em, room, bold=True)
        shapes.append(Label(left, y, title, em, colour, "left", bold=True))
        y += 1.25 * em
    shapes.append(Label(left, y, shortened(heading, small, room), small, palette.INK, "left"))
    pitch = room / max(len(figures), 1)
    widest = max((width_of(number, bold=True) for _, number in figures), default=1)
    size = max(SMALLEST, min(round(0.9 * em), int(0.86 * pitch / widest)))
    for column, (name, number) in enumerate(figures):
        x = left + (column + 0.5) * pitch
        shapes.append(Label(x, y + 1.15 * em, name, small, palette.MUTED))
        text = shortened(number, size, pitch, bold=True)
        shapes.append(Label(x, y + 2.25 * em, text, size, palette.INK, bold=True))
    if not brief:
        shapes.append(Label(left, y + 3.55 * em, shortened(note, small, room), small, palette.MUTED, "left"))
    return shapes
