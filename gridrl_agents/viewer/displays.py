"""Where the viewer's frames go and its input comes from: a window, or a notebook's cell."""

import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import NamedTuple, Protocol

from gridrl_agents.core.budget import supervise
from gridrl_agents.views.output import in_notebook
from gridrl_envs import checks
from gridrl_envs.render.layout import checked_size
from gridrl_envs.render.paint_pygame import pygame
from gridrl_envs.render.window import NoDisplayError, Window, need_display

FPS = 60
WINDOW_SIZE, CELL_SIZE, SMALLEST = (1280, 720), (1040, 585), (480, 320)
LONGEST_FRAME = 0.25  # seconds; after a longer wait, the viewer does not try to catch up
ADVICE = "To write a GIF instead, use --record FILE.gif, or record(...) in Python."
INSTALL = "To run it in a notebook's cell, install the extra gridrl[notebook] and start Jupyter again."


class Pointer(NamedTuple):
    """The mouse, at a pixel of the picture."""

    x: float
    y: float
    pressed: str = ""  # "left" or "right", if that button has just gone down
    held: bool = False  # it moves with a button down


Input = str | Pointer  # a key, by pygame's name for it


class Display(Protocol):
    @property
    def closed(self) -> bool: ...

    @property
    def surface(self) -> pygame.Surface:
        """The surface on which to draw the next frame."""

    def flip(self) -> None:
        """Show what has been drawn."""

    def inputs(self) -> list[Input]:
        """The keys and the moves of the mouse since the last call."""

    def animate(self, frame: Callable[[float], None]) -> None:
        """Call `frame` with the seconds that have passed, again and again until closed."""

    def close(self) -> None: ...


class DesktopWindow(Window):
    """Its `animate` returns once it is closed, or on Ctrl-C."""

    is_full_screen = False

    def inputs(self) -> list[Input]:
        return [_input_of(event) for event in self.events()]

    def animate(self, frame: Callable[[float], None]) -> None:
        def frames() -> Iterator[float]:
            before = time.perf_counter()
            while not self.closed:
                now = time.perf_counter()
                frame(min(now - before, LONGEST_FRAME))
                self.wait(FPS)
                before = now
                yield 0.0

        try:
            supervise(frames())
        finally:
            self.close()

    def switch_full_screen(self) -> None:
        self.is_full_screen = not self.is_full_screen
        if self.is_full_screen:
            self.native.set_fullscreen(desktop=True)
        else:
            self.native.set_windowed()


def _input_of(event: pygame.event.Event) -> Input:
    if event.type == pygame.KEYDOWN:
        return pygame.key.name(event.key).strip("[]")  # the keypad's 1 is "[1]"
    x, y = event.pos
    if event.type == pygame.MOUSEBUTTONDOWN:
        return Pointer(x, y, {pygame.BUTTON_LEFT: "left", pygame.BUTTON_RIGHT: "right"}.get(event.button, ""))
    return Pointer(x, y, held=event.type == pygame.MOUSEMOTION and any(event.buttons))


def runs_inline(inline: bool | None) -> bool:
    """Whether to use the notebook's cell and not a window. Raises NoDisplayError if neither can be had."""
    may_be_inline = in_notebook() if inline is None else checks.flag("inline", inline)
    if may_be_inline and not in_notebook():
        raise NoDisplayError("inline=True needs a notebook")
    if may_be_inline and find_spec("jupyter_rfb"):
        return True
    if inline:
        raise NoDisplayError(INSTALL)
    need_display(f"{INSTALL} {ADVICE}" if may_be_inline else ADVICE)
    return False


def open_display(title: str, size: tuple[int, int] | None, inline: bool) -> Display:
    size = checked_size((CELL_SIZE if inline else WINDOW_SIZE) if size is None else size, SMALLEST)
    if not inline:
        return DesktopWindow(f"gridrl: {title}", size, ADVICE, SMALLEST)
    from gridrl_agents.viewer.notebook import NotebookCell

    return NotebookCell(size)
