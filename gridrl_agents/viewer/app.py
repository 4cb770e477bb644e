"""What `watch` and `play` share: the keys, the mouse and the making of frames, on any display."""

import itertools
import os
import re
import threading
from pathlib import Path
from typing import Self

from gridrl_agents.viewer import scene
from gridrl_agents.viewer.displays import FPS, DesktopWindow, Input, Pointer, open_display
from gridrl_agents.viewer.widgets import Control

NOTICE_SECONDS = 4.0


def unused_path(folder: str | os.PathLike[str], name: str, suffix: str) -> Path:
    """`name-1`, or the first higher number that no file in the folder has."""
    stem = re.sub(r"\W+", "-", name).strip("-")[:60] or "world"
    paths = (Path(folder, f"{stem}-{number}{suffix}").expanduser() for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


class App:
    """Call `run`, or drive it yourself with `frame` until `closed`."""

    def __init__(self, title: str, size: tuple[int, int] | None, inline: bool) -> None:
        self.title, self.inline = title, inline
        self.window = open_display(title, size, inline)
        self.screen = scene.Screen([], [])
        self.notice, self._notice_left = "", 0.0
        self._lock = threading.RLock()  # a notebook may make frames in one thread and run cells in another

    def controls(self) -> list[list[Control]]:
        """The keys, in rows."""
        raise NotImplementedError

    def panels(self) -> list[scene.Panel]:
        raise NotImplementedError

    def status(self) -> str:
        raise NotImplementedError

    def tick(self, seconds: float) -> None:
        """Let this much time pass."""

    def point(self, pointer: Pointer) -> None:
        """Answer the mouse, where it is not clicking a key."""

    def say(self, notice: str) -> None:
        self.notice, self._notice_left = notice, NOTICE_SECONDS

    def window_controls(self) -> list[Control]:
        close = Control("escape", "close", self.close)
        if not isinstance(self.window, DesktopWindow):
            return [close]
        return [
            Control("f", "full screen", self.window.switch_full_screen, self.window.is_full_screen),
            close,
        ]

    def press(self, key: str) -> None:
        """Do what the key of this name does."""
        with self._lock:
            self._answer(key)
            if self.inline:  # a notebook makes no frames while nothing changes
                self.frame(0.0)

    def frame(self, seconds: float = 1 / FPS) -> None:
        """Answer the input, move on by `seconds`, and draw. It does not wait."""
        with self._lock:
            for given in self.window.inputs():
                self._answer(given)
            if not self.closed:
                self.tick(seconds)
            if not self.closed:
                self._notice_left -= seconds
                status = self.notice if self._notice_left > 0 else self.status()
                self.screen = scene.draw(
                    self.window.surface, self.panels(), self.title, status, self.controls()
                )
                self.window.flip()

    def _answer(self, given: Input) -> None:
        if self.closed:
            return
        if isinstance(given, str):
            chosen = [control for row in self.controls() for control in row if control.key == given]
        else:
            buttons = self.screen.buttons if given.pressed == "left" else []
            chosen = [control for area, control in buttons if area.holds(given.x, given.y)]
        if chosen:
            chosen[0].act()
        elif isinstance(given, Pointer):
            self.point(given)

    def run(self) -> None:
        """Show frames until the window is closed or Ctrl-C is pressed. In a notebook, return at once."""
        self.window.animate(self.frame)

    def _ipython_display_(self) -> None:
        """The viewer is shown already, so as a cell's last value it prints nothing."""

    @property
    def closed(self) -> bool:
        return self.window.closed

    def close(self) -> None:
        with self._lock:
            self.window.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
