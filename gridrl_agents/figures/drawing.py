"""What the figures' drawing has in common."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from gridrl_agents.figures.numbers import Numbers

Drawn = tuple[Figure, Numbers]


def panels(mosaic: str, width: float, height: float, **options: Any) -> tuple[Figure, list[Any]]:
    """A figure in inches, and its axes in alphabetical order. `mosaic` places them, as in "ab;cc"."""
    figure = Figure((width, height), layout=ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.08))
    axes = figure.subplot_mosaic(mosaic, subplot_kw={"anchor": "N"}, **options)
    return figure, [axes[letter] for letter in sorted(axes)]
