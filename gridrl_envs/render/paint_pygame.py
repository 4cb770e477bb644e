"""Painting shapes on a pygame surface. This starts neither video nor audio."""

import math
import os
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from gridrl_envs.render import lettering, palette
from gridrl_envs.render.palette import rgb
from gridrl_envs.render.shapes import Box, Facets, Label, Line, Outline, Raster, Shape, Stamps, disc, turned

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
import pygame

FINE = 4  # smooth shapes are drawn this many times too large, then shrunk


def blank(size: tuple[int, int]) -> pygame.Surface:
    surface = pygame.Surface(size, depth=32)
    surface.fill(palette.PAPER)
    return surface


def pixels_of(surface: pygame.Surface) -> NDArray[np.uint8]:
    """A new (height, width, 3) array."""
    width, height = surface.get_size()
    return np.frombuffer(pygame.image.tobytes(surface, "RGB"), np.uint8).reshape(height, width, 3).copy()


def paint(surface: pygame.Surface, shapes: Iterable[Shape]) -> None:
    for shape in shapes:
        match shape:
            case Label(x, y, text, size, colour, align, bold):
                image = _lettered(text, size, colour, bold)
                x -= image.get_width() * {"left": 0, "center": 0.5, "right": 1}[align]
                surface.blit(image, (round(x), round(y - image.get_height() / 2)))
            case Box(x, y, width, height, colour):
                box = pygame.Rect(round(x), round(y), round(width), round(height))
                surface.fill(rgb(colour), box.clip(surface.get_rect()))
            case Stamps(outline, places, colour) if places:
                image, left, top = _sprite(outline, colour)
                blit_all = getattr(surface, "fblits", surface.blits)  # only pygame-ce has the faster one
                blit_all([(image, (int(x) + left, int(y) + top)) for x, y in places])
            case Facets(outline, places, colours):
                for (x, y), fill in zip(places, colours.tolist(), strict=True):
                    pygame.draw.polygon(surface, fill, [(x + dx, y + dy) for dx, dy in outline])
            case Line():
                _line(surface, shape)
            case Raster(x, y, width, height, pixels):
                surface.blit(_stretched(pixels, width, height), (x, y))


def _line(surface: pygame.Surface, line: Line) -> None:
    half, colour = line.width / 2, rgb(line.colour)
    if line.width <= 4:  # as on a large map, where a polygon for each step would be slow
        for shift in np.arange(0.5 - half, half, 0.5).tolist():
            pygame.draw.aalines(surface, colour, False, [(x, y + shift) for x, y in line.points])
            pygame.draw.aalines(surface, colour, False, [(x + shift, y) for x, y in line.points])
        return
    for (x0, y0), (x1, y1) in pairwise(line.points):
        if length := math.hypot(x1 - x0, y1 - y0):
            side = half - 0.5  # pygame fills a polygon's far edge too
            band = turned([(0, -side), (length, -side), (length, side), (0, side)], (x1 - x0, y1 - y0))
            corners = [(int(x0) + x - 0.5, int(y0) + y - 0.5) for x, y in band]
            pygame.draw.aalines(surface, colour, True, corners)
            pygame.draw.polygon(surface, colour, [(round(x), round(y)) for x, y in corners])
    paint(surface, [Stamps(disc(half), line.points, line.colour)])


def _stretched(pixels: NDArray[np.uint8], width: int, height: int) -> pygame.Surface:
    rows, columns, _ = pixels.shape
    image = blank((columns, rows))
    image.blit(pygame.image.frombytes(pixels.tobytes(), (columns, rows), "RGB"), (0, 0))
    whole = columns * math.ceil(width / columns), rows * math.ceil(height / rows)
    image = pygame.transform.scale(image, whole)
    # Averaging keeps every thin wall of a maze visible, where picking pixels would drop some.
    return image if whole == (width, height) else pygame.transform.smoothscale(image, (width, height))


@lru_cache(maxsize=2048)
def _sprite(outline: Outline, colour: str) -> tuple[pygame.Surface, int, int]:
    """The polygon with smooth edges, and where its top left corner lies."""
    xs, ys = zip(*outline, strict=True)
    left, top = math.floor(min(xs)), math.floor(min(ys))
    width, height = math.ceil(max(xs)) - left + 1, math.ceil(max(ys)) - top + 1
    large = pygame.Surface((width * FINE, height * FINE), pygame.SRCALPHA)
    large.fill((*rgb(colour), 0))
    pygame.draw.polygon(large, rgb(colour), [((x - left) * FINE, (y - top) * FINE) for x, y in outline])
    return pygame.transform.smoothscale(large, (width, height)), left, top


@lru_cache(maxsize=4096)
def _lettered(text: str, size: int, colour: str, bold: bool) -> pygame.Surface:
    # Fonts are opened anew after anyone's pygame.quit(), which leaves the open ones unusable.
    if not pygame.font.get_init():
        pygame.font.init()
    parts = [
        _font(size, bold, wide).render("".join(run), True, rgb(colour))
        for wide, run in groupby(text, lettering.is_wide)
    ]
    if len(parts) == 1:
        return parts[0]
    height = max((part.get_height() for part in parts), default=0)
    image, x = pygame.Surface((sum(part.get_width() for part in parts), height), pygame.SRCALPHA), 0
    for part in parts:
        x += image.blit(part, (x, (height - part.get_height()) // 2)).width
    return image


@lru_cache(maxsize=128)
def _font(size: int, bold: bool, wide: bool) -> pygame.font.Font:
    pygame.register_quit(_font.cache_clear)
    return pygame.font.Font((wide and _wide_font_file()) or lettering.font_file(bold), size)


@cache
def _wide_font_file() -> str | None:
    return pygame.font.match_font(lettering.WIDE_FAMILIES)
