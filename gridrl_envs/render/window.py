"""A window of one's own. Several can be open, and each hears only its own events."""

import os
import time
from collections import deque
from typing import ClassVar
from weakref import WeakValueDictionary

from gridrl_envs.render.paint_pygame import pygame

INPUT = (pygame.KEYDOWN, pygame.MOUSEBUTTONDOWN, pygame.MOUSEMOTION, pygame.MOUSEBUTTONUP)


class NoDisplayError(RuntimeError):
    """No window can be opened here."""


class Window:
    """A resizable window. The close button closes it, and nothing else."""

    _open: ClassVar[WeakValueDictionary[int, Window]] = WeakValueDictionary()

    def __init__(
        self, title: str, size: tuple[int, int], advice: str, least: tuple[int, int] = (160, 120)
    ) -> None:
        """Open it, no larger than the screen. `advice` says what to do if there is no display."""
        need_display(advice)
        screen = pygame.display.get_desktop_sizes()[0]
        size = min(size[0], screen[0]), min(size[1], screen[1])
        self.native = pygame.Window(title, size, resizable=True)
        self.native.minimum_size = least
        self.closed = False
        self._inbox: deque[pygame.event.Event] = deque(maxlen=1000)
        self._due = time.perf_counter()
        self._id = self.native.id
        Window._open[self._id] = self

    @property
    def surface(self) -> pygame.Surface:
        return self.native.get_surface()

    def flip(self) -> None:
        self.native.flip()

    def events(self) -> list[pygame.event.Event]:
        """This window's keys and clicks since the last call. Close buttons, of any window, act here."""
        if not pygame.display.get_init():  # someone called pygame.quit()
            self.close()
        if self.closed:
            return []
        # Beside a window that pygame.display made, such as Gymnasium's play(), the input is theirs.
        shared = pygame.display.get_surface() is not None
        wanted = [pygame.WINDOWCLOSE] if shared else None
        for event in pygame.event.get(wanted):
            source = getattr(event, "window", None)
            owner = self if source is None and not shared else Window._open.get(getattr(source, "id", -1))
            if owner and event.type in (pygame.WINDOWCLOSE, pygame.QUIT):
                owner.close()
            elif owner and event.type in INPUT:
                owner._inbox.append(event)
        events = list(self._inbox)
        self._inbox.clear()
        return events

    def wait(self, fps: float) -> None:
        """Sleep until the next frame is due, answering the close button meanwhile."""
        self._due = max(self._due + 1 / fps, time.perf_counter())
        while not self.closed and (left := self._due - time.perf_counter()) > 0:
            time.sleep(min(left, 1 / 60))
            self._inbox.extend(self.events())

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            Window._open.pop(self._id, None)
            if pygame.display.get_init():
                self.native.destroy()


def need_display(advice: str) -> None:
    """Start video, or raise NoDisplayError with this advice."""
    if not getattr(pygame, "IS_CE", False):
        raise NoDisplayError(
            "a window needs pygame-ce, but the package pygame was installed over it. Run: "
            f"pip uninstall -y pygame pygame-ce, and then: pip install pygame-ce. {advice}"
        )
    # Left to itself SDL turns Ctrl-C, `kill` and the closing of our last window into a QUIT event.
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
    os.environ.setdefault("SDL_QUIT_ON_LAST_WINDOW_CLOSE", "0")
    # SDL tries Wayland, whose library prints a complaint of its own unless this is set.
    unset = "XDG_RUNTIME_DIR" not in os.environ
    os.environ.setdefault("XDG_RUNTIME_DIR", os.devnull)
    try:
        pygame.display.init()
    except pygame.error as error:
        raise NoDisplayError(f"there is no display to open a window on ({error}). {advice}") from None
    finally:
        if unset:
            del os.environ["XDG_RUNTIME_DIR"]
    if pygame.display.get_driver() in ("offscreen", "dummy") and not os.environ.get("SDL_VIDEODRIVER"):
        pygame.display.quit()
        raise NoDisplayError(f"there is no display to open a window on. {advice}")
