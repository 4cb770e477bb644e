"""What `watch` and `play` share: a window, its keys, and the loop of frames."""

import itertools
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from gridrl_agents.core.budget import supervise
from gridrl_agents.viewer import scene
from gridrl_agents.viewer.widgets import Control
from gridrl_envs.render.layout import checked_size
from gridrl_envs.render.paint_pygame import pygame
from gridrl_envs.render.window import Window

FPS = 60
SIZE = (1280, 720)
SMALLEST = (480, 320)
NOTICE_SECONDS = 4.0
ADVICE = "To write a GIF instead, use --record FILE.gif, or record(...) in Python."


def unused_path(folder: str | os.PathLike[str], name: str, suffix: str) -> Path:
    """`name-1`, or the first higher number that no file in the folder has."""
    stem = re.sub(r"\W+", "-", name).strip("-")[:60] or "world"
    paths = (Path(folder, f"{stem}-{number}{suffix}").expanduser() for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


class App:
    """Call `run`, or drive it yourself with `frame` until `closed`."""

    def __init__(self, title: str, size: tuple[int, int]) -> None:
        self.title = title
        self.window = Window(f"gridrl: {title}", checked_size(size, SMALLEST), ADVICE, SMALLEST)
        self.screen = scene.Screen([], [])
        self.notice, self._notice_left = "", 0.0

    def controls(self) -> list[list[Control]]:
        """The keys, in rows."""
        raise NotImplementedError

    def panels(self) -> list[scene.Panel]:
        raise NotImplementedError

    def status(self) -> str:
        raise NotImplementedError

    def tick(self, seconds: float) -> None:
        """Let this much time pass."""

    def point(self, event: pygame.event.Event) -> None:
        """Answer the mouse, where it is not clicking a key."""

    def say(self, notice: str) -> None:
        self.notice, self._notice_left = notice, NOTICE_SECONDS

    def press(self, key: str) -> None:
        """Do what the key of this name does."""
        for row in self.controls():
            for control in row:
                if control.key == key:
                    control.act()

    def frame(self, seconds: float = 1 / FPS) -> None:
        """Answer the input, move on by `seconds`, and draw. It does not wait."""
        for event in self.window.events():
            self._answer(event)
        if not self.closed:
            self.tick(seconds)
        if not self.closed:
            self._notice_left -= seconds
            status = self.notice if self._notice_left > 0 else self.status()
            self.screen = scene.draw(self.window.surface, self.panels(), self.title, status, self.controls())
            self.window.flip()

    def _answer(self, event: pygame.event.Event) -> None:
        if event.type == pygame.KEYDOWN:
            self.press(pygame.key.name(event.key).strip("[]"))  # the keypad's 1 is "[1]"
            return
        if event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
            for area, control in self.screen.buttons:
                if area.holds(*event.pos):
                    control.act()
                    return
        self.point(event)

    def run(self) -> None:
        """Show frames until the window is closed or Ctrl-C is pressed."""
        with self:
            supervise(self._frames())

    def _frames(self) -> Iterator[float]:
        before = time.perf_counter()
        while not self.closed:
            now = time.perf_counter()
            self.frame(min(now - before, 0.25))
            self.window.wait(FPS)
            before = now
            yield 0.0

    @property
    def closed(self) -> bool:
        return self.window.closed

    def close(self) -> None:
        self.window.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
