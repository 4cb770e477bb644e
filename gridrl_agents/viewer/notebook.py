"""The viewer in a notebook's cell. jupyter_rfb carries the frames to the browser, and the input back.

A frame is made only once the browser has asked for the last one, so a viewer out of sight does no work.
"""

import asyncio
import base64
import math
import time
import traceback
from collections import deque
from collections.abc import Callable

import numpy as np
from IPython.display import display
from jupyter_rfb import RemoteFrameBuffer
from numpy.typing import NDArray

from gridrl_agents.viewer.displays import LONGEST_FRAME, SMALLEST, Input, Pointer
from gridrl_envs.render.paint_pygame import blank, pixels_of
from gridrl_envs.render.renderer import png_of

FPS = 40
PATIENCE = 5.0  # seconds with no change in the picture, after which it waits for input
MOST_PIXELS = 1920 * 1080
KEYS = {" ": "space", "ArrowUp": "up", "ArrowDown": "down", "ArrowLeft": "left", "ArrowRight": "right"}


class NotebookCell(RemoteFrameBuffer):
    """Its `animate` returns at once, and the frames follow on the kernel's event loop."""

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__(css_width=f"min(100%, {size[0]}px)", css_height=f"{size[1]}px")
        self.surface, self.closed = blank(size), False
        self._scale = 1.0  # our pixels to one of the page's
        self._size, self._pixels = size, pixels_of(self.surface)
        self._inbox: deque[Input] = deque(maxlen=1000)
        self._frame: Callable[[float], None] | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._drawn_at = self._changed_at = time.perf_counter()
        self._output = None

    # ---- For the viewer ----

    def inputs(self) -> list[Input]:
        return [self._inbox.popleft() for _ in range(len(self._inbox))]

    def flip(self) -> None:
        pixels = pixels_of(self.surface)
        if not np.array_equal(pixels, self._pixels):
            self._pixels, self._changed_at = pixels, time.perf_counter()
            if self._loop:
                self._loop.call_soon_threadsafe(self.request_draw)

    def animate(self, frame: Callable[[float], None]) -> None:
        self._frame = frame
        frame(0.0)
        # The picture is for wherever the saved notebook is read with no kernel.
        bundle = self._repr_mimebundle_()[0] | self._still()
        self._output = display(bundle, raw=True, display_id=True)

    def close(self) -> None:
        """Stop for good. The last frame stays as a picture."""
        if not getattr(self, "closed", True):
            self.closed, self._frame = True, None
            if self._output:
                self._output.update(self._still(), raw=True)
            super().close()

    def _still(self) -> dict[str, str]:
        return {"image/png": base64.b64encode(png_of(self._pixels)).decode(), "text/plain": "gridrl's viewer"}

    # ---- For jupyter_rfb ----

    def get_frame(self) -> NDArray[np.uint8]:
        self._plan_frame()
        return self._pixels

    def handle_event(self, event: dict) -> None:
        kind = event["type"]
        if kind == "close":
            self.close()
        elif kind == "resize":
            width, height = event["width"], event["height"]
            sharpest = min(event["ratio"], math.sqrt(MOST_PIXELS / (width * height)))
            self._scale = max(sharpest, SMALLEST[0] / width, SMALLEST[1] / height)
            self._size = round(width * self._scale), round(height * self._scale)
        elif kind == "key_down" and not {"Control", "Meta", "Alt"} & set(event["modifiers"]):
            self._inbox.append(KEYS.get(event["key"], event["key"].lower()))
        elif kind in ("pointer_down", "pointer_up") or (kind == "pointer_move" and event["buttons"]):
            button = {1: "left", 2: "right"}.get(event["button"], "") if kind == "pointer_down" else ""
            x, y = event["x"] * self._scale, event["y"] * self._scale
            self._inbox.append(Pointer(x, y, button, held=kind == "pointer_move"))
        else:
            return
        self._plan_frame()

    # ---- Time ----

    def _plan_frame(self) -> None:
        if self._frame and not self._timer:
            self._loop = asyncio.get_running_loop()
            wait = self._drawn_at + 1 / FPS - time.perf_counter()
            self._timer = self._loop.call_later(max(wait, 0), self._next_frame)

    def _next_frame(self) -> None:
        now, frame, self._timer = time.perf_counter(), self._frame, None
        seconds, self._drawn_at = min(now - self._drawn_at, LONGEST_FRAME), now
        if self.surface.get_size() != self._size:
            self.surface = blank(self._size)
        try:
            if frame:
                frame(seconds)
        except Exception:
            self.print(traceback.format_exc())
            self.close()
        if now - PATIENCE < self._changed_at < now:  # nothing new, so the browser will not ask for more
            self._plan_frame()
