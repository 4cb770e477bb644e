"""An env's `rgb_array` frames and `human` window. pygame is loaded at the first of either."""

import io
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gridrl_envs.render import palette
from gridrl_envs.render.layout import Picture, checked_size, lay_out, natural_size
from gridrl_envs.render.overlay import Overlay, checked_pose
from gridrl_envs.worlds import World

if TYPE_CHECKING:
    from pygame import Surface

    from gridrl_envs.render.window import Window

MOST_PATCHES = 2048
MOST_LAYERS = 16
Patch = tuple[tuple[slice, slice], NDArray[np.uint8]]


class Renderer:
    """Draws a world with the agent in it. Copies and pickles leave the window and the caches behind."""

    def __init__(self, world: World, size: tuple[int, int] | None = None) -> None:
        """`size` is the (width, height) of a frame; by default, one that suits the map."""
        self._window: Window | None = None
        self._size = None if size is None else checked_size(size, (16, 16))
        self.set_world(world)

    def __reduce__(self) -> tuple[object, ...]:
        return Renderer, (self.world, self._size)

    def set_world(self, world: World) -> None:
        """Draw another map from now on. Frames keep their size, as a video needs."""
        if not isinstance(world, World):
            raise TypeError(f"world must be a World, such as env.unwrapped.world, not {world!r:.60}")
        self.world = world
        self._bare: dict[int, tuple[Picture, Surface, NDArray[np.uint8]]] = {}  # by layer
        self._patches: dict[tuple[int, int | None], Patch] = {}

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of a frame."""
        self._size = self._size or natural_size(self.world)
        return self._size

    def frame(
        self, state: int | None, action: int | None, overlay: Overlay | None = None
    ) -> NDArray[np.uint8]:
        """A new (height, width, 3) image. The agent, if in a state, points the way of `action`."""
        if overlay is not None:
            from gridrl_envs.render.paint_pygame import blank, pixels_of

            surface = blank(self.size)
            self._paint(surface, state, action, overlay)
            return pixels_of(surface)
        if state is None:
            return self._bare_layer(0)[2].copy()
        where, pixels = self._patches.get((state, action)) or self._paint_patch(state, action)
        frame = self._bare_layer(self.world.layer_of(state))[2].copy()
        frame[where] = pixels
        return frame

    def show(self, state: int | None, action: int | None, fps: float, overlay: Overlay | None = None) -> None:
        """Draw in this renderer's window, at most `fps` times a second, until the user closes it."""
        from gridrl_envs.render.window import Window

        if self._window is None:
            advice = 'Use render_mode="rgb_array" or "ansi", or --record on the command line.'
            self._window = Window(f"gridrl: {self.world.name}", self.size, advice)
        self._window.events()
        if not self._window.closed:
            self._window.surface.fill(palette.PAPER)
            self._paint(self._window.surface, state, action, overlay)
            self._window.flip()
            self._window.wait(fps)

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None

    def _paint(
        self, surface: Surface, state: int | None, action: int | None, overlay: Overlay | None
    ) -> None:
        from gridrl_envs.render.paint_pygame import paint

        state, move = checked_pose(self.world, state, action)
        picture = lay_out(self.world, overlay, surface.get_size(), layer=self.world.layer_of(state or 0))
        paint(surface, picture.shapes)
        if state is not None:
            paint(surface, picture.agent(state, move))

    def _bare_layer(self, layer: int) -> tuple[Picture, Surface, NDArray[np.uint8]]:
        if layer not in self._bare:
            from gridrl_envs.render.paint_pygame import blank, paint, pixels_of

            picture, surface = lay_out(self.world, None, self.size, layer=layer), blank(self.size)
            paint(surface, picture.shapes)
            if len(self._bare) >= MOST_LAYERS:
                self._bare.clear()
            self._bare[layer] = picture, surface, pixels_of(surface)
        return self._bare[layer]

    def _paint_patch(self, state: int, action: int | None) -> Patch:
        """The few pixels that the agent changes."""
        from gridrl_envs.render.paint_pygame import paint, pixels_of, pygame

        _, move = checked_pose(self.world, state, action)
        picture, surface, _ = self._bare_layer(self.world.layer_of(state))
        ((x, y),) = picture.grid.places([state])
        reach = max(int(picture.grid.cell / 2), 7)
        box = pygame.Rect(int(x) - reach, int(y) - reach, 2 * reach, 2 * reach).clip(surface.get_rect())
        under = surface.subsurface(box).copy()
        paint(surface, picture.agent(state, move))
        patch = np.s_[box.top : box.bottom, box.left : box.right], pixels_of(surface.subsurface(box))
        surface.blit(under, box)
        if len(self._patches) >= MOST_PATCHES:
            self._patches.clear()
        self._patches[state, action] = patch
        return patch


def world_png(world: World) -> bytes:
    """The bare map as a PNG file."""
    return png_of(Renderer(world).frame(None, None))


def png_of(pixels: NDArray[np.uint8], compress_level: int = 6) -> bytes:
    """A (height, width, 3) image as a PNG file."""
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png", compress_level=compress_level)
    return file.getvalue()
