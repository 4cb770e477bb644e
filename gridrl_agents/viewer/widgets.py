"""Boxes of the screen, and the rows of keys that double as buttons."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gridrl_envs.render import palette
from gridrl_envs.render.lettering import width_of
from gridrl_envs.render.shapes import Box, Label, Shape

KEY_ROW = 1.9  # in ems


class Area(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    def holds(self, x: float, y: float) -> bool:
        return self.x <= x < self.right and self.y <= y < self.bottom


class Control(NamedTuple):
    """A key, what it does, and whether that is now in force."""

    key: str  # as pygame names it
    label: str
    act: Callable[[], object]
    on: bool = False


CAPS = {"up": "↑", "right": "→", "down": "↓", "left": "←", "escape": "Esc"}


def key_rows(
    groups: Sequence[Sequence[Control]], width: float, bottom: float, em: int
) -> tuple[list[Shape], list[tuple[Area, Control]], float]:
    """Keys flowed into rows that end at `bottom`: the shapes, where to click for each, and the top edge."""
    placed, row = [], -1
    for group in groups:
        x, row = float(em), row + 1
        for control in group:
            cap = CAPS.get(control.key, control.key.capitalize())
            cap_width = max(1.4 * em, width_of(cap, em, bold=True) + 0.6 * em)
            room = cap_width + (width_of(control.label, em) + 1.3 * em if control.label else 0.15 * em)
            if x + room + 6 * em * (not control.label) > width:  # a key with no label stays with the next
                x, row = em, row + 1
            placed.append((control, cap, x, row, cap_width, room))
            x += room
    top = bottom - (KEY_ROW * (row + 1) + 0.6) * em
    shapes: list[Shape] = [Box(0, top, width, bottom - top + 1, palette.PANEL)]
    buttons = []
    for control, cap, x, row, cap_width, room in placed:
        y = top + (0.3 + KEY_ROW * (row + 0.5)) * em
        fill = palette.SERIES[0] if control.on else palette.PAPER
        left, upper, wide, tall = round(x), round(y - 0.72 * em), round(cap_width), round(1.44 * em)
        shapes += [
            Box(left, upper, wide, tall + 1, palette.WIND),
            Box(left + 1, upper + 1, wide - 2, tall - 2, fill),
            Label(x + cap_width / 2, y, cap, em, palette.ink_on(fill), bold=True),
            Label(
                x + cap_width + 0.35 * em, y, control.label, em, fill if control.on else palette.INK, "left"
            ),
        ]
        buttons.append((Area(x, y - KEY_ROW * em / 2, room, KEY_ROW * em), control))
    return shapes, buttons, top
