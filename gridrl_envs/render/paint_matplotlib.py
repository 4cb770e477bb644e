"""Painting shapes on matplotlib axes. Text stays text, and scales with the axes."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.text import Text

from gridrl_envs.render import lettering
from gridrl_envs.render.layout import Picture
from gridrl_envs.render.shapes import Box, Facets, Label, Line, Raster, Stamps


def add_east_asian_fonts(text: Text) -> None:
    """If the text has East Asian characters, let it fall back on an installed font that has them."""
    if any(map(lettering.is_wide, text.get_text())):
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *_wide_families()])))
        text.set_fontweight("normal")  # many such fonts have no bold


@cache
def _wide_families() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [family for family in lettering.WIDE_FAMILIES if family in installed]


def _points_per_pixel(artist: Any) -> float:
    return float(abs(artist.axes.transData.get_matrix()[0, 0]) * 72 / artist.figure.dpi)


class _ScaledText(Text):
    pixels: float

    def draw(self, renderer: RendererBase) -> None:
        self.set_fontsize(self.pixels * _points_per_pixel(self))
        super().draw(renderer)


class _ScaledLine(Line2D):
    pixels: float

    def draw(self, renderer: RendererBase) -> None:
        self.set_linewidth(self.pixels * _points_per_pixel(self))
        super().draw(renderer)


def paint(ax: Axes, picture: Picture) -> None:
    """Fill the axes with the picture, one data unit to the pixel."""
    artist: Any
    for order, shape in enumerate(picture.shapes):
        match shape:
            case Label(x, y, text, size, colour, align, bold):
                artist = _ScaledText(x, y + 0.35 * size, text, color=colour, ha=align, parse_math=False)
                artist.set(fontfamily=lettering.FAMILY, fontweight="bold" if bold else "normal", usetex=False)
                add_east_asian_fonts(artist)
                artist.pixels = size
                ax.add_artist(artist)
            case Box(x, y, width, height, colour):
                artist = ax.add_artist(Rectangle((x, y), width, height, facecolor=colour, linewidth=0))
            case Stamps(outline, places, _) | Facets(outline, places, _) if places:
                polygons: Any = np.array(places)[:, None] + np.array(outline)
                if isinstance(shape, Stamps):
                    artist = PolyCollection(polygons, facecolors=shape.colour, linewidths=0)
                else:
                    fills = shape.colours / 255
                    artist = PolyCollection(polygons, facecolors=fills, edgecolors="face", lw=0.2)
                ax.add_collection(artist, autolim=False)
            case Line(points, width, colour):
                xs, ys = zip(*points, strict=True)
                artist = _ScaledLine(xs, ys, color=colour, solid_capstyle="round", solid_joinstyle="round")
                artist.pixels = width
                ax.add_artist(artist)
            case Raster(x, y, width, height, pixels):
                smoothing = "none" if width >= 3 * pixels.shape[1] else "antialiased"
                extent = (x, x + width, y + height, y)
                artist = ax.imshow(pixels, extent=extent, origin="upper", interpolation=smoothing)
            case _:
                continue
        artist.set(zorder=order, in_layout=False, snap=False)  # snapping would wipe out thin lines
    ax.set(xlim=(0, picture.size[0]), ylim=(picture.size[1], 0), aspect="equal")
    ax.set_axis_off()
