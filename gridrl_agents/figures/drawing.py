"""What the figures have in common. Lines are drawn from the table of numbers, so the two always agree."""

from collections.abc import Callable, Iterator
from typing import Any, TypedDict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from gridrl_agents.figures.numbers import Numbers, where
from gridrl_agents.views.axes import new_axes, style_of
from gridrl_agents.views.showing import new_figure
from gridrl_envs.render import palette

Drawn = tuple[Figure, Numbers]
Progress = Callable[[float], object] | None


class Options(TypedDict):
    """What `make_figure` hands to a figure that learns, for it to hand on to `study`."""

    runs: int
    seed: int
    workers: int | None
    progress: Progress


def seeds(options: Options) -> Iterator[int]:
    """A seed for each run, for a figure that makes its runs one by one. This reports the progress."""
    runs, progress = options["runs"], options["progress"]
    rng = np.random.default_rng(options["seed"])
    for run in range(runs):
        yield int(rng.integers(2**62))
        if progress:
            progress(run / runs)


def panels(mosaic: str, width: float, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    """A figure in inches, and its axes in alphabetical order. `mosaic` places them, as in "ab;cc"."""
    figure = new_figure((width, height), layout=ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.08))
    axes = figure.subplot_mosaic(mosaic, subplot_kw={"anchor": "N"}, **options)
    return figure, [axes[letter] for letter in sorted(axes)]


def lines(ax: Axes, table: Numbers, x: str, ylabel: str, *, label: str = "{}", **style: Any) -> None:
    """Draw `value` against the column `x` for each `line` of the table, in a band if it has one."""
    new_axes(1, 1, ax)
    for number, name in enumerate(dict.fromkeys(table["line"].tolist())):
        line = where(table, table["line"] == name)
        look: dict[str, Any] = style_of(number) | {"linewidth": 1.4, "markersize": 4} | style
        ax.plot(line[x], line["value"], label=label.format(name), **look)
        if "low" in line:
            ax.fill_between(line[x], line["low"], line["high"], color=look["color"], alpha=0.2, linewidth=0)
    ax.set(xlabel=x.capitalize(), ylabel=ylabel)
    ax.margins(x=0.02)


def surface(ax: Axes, table: Numbers, x: str, y: str, title: str) -> Axes:
    """Put in place of `ax` a wire surface of `value` over two columns, whose rows fill a rectangle by `x`."""
    solid = ax.figure.add_subplot(ax.get_subplotspec(), projection="3d")
    ax.remove()
    grids = (table[name].reshape(len(np.unique(table[x])), -1) for name in (x, y, "value"))
    solid.plot_wireframe(*grids, color=palette.SERIES[0], linewidth=0.8)
    solid.set(xlabel=x.replace("_", " ").capitalize(), ylabel=y.replace("_", " ").capitalize(), title=title)
    solid.set_box_aspect((1, 1, 0.6), zoom=0.92)
    solid.view_init(elev=25, azim=-125)
    solid.tick_params(labelsize=8, pad=0)
    return solid


def mark(ax: Axes, name: str, *, x: float | None = None, y: float | None = None) -> None:
    """A dotted line to compare with, at `x` or at `y`."""
    draw, at = (ax.axvline, x) if y is None else (ax.axhline, y)
    draw(at or 0, label=name, color=palette.INK, linewidth=1, linestyle=":")


def run_count(options: Options) -> str:
    return "One run." if options["runs"] == 1 else f"Mean of {options['runs']:,} runs."


def caption(figure: Figure, text: str, runs: int | None = None) -> None:
    """The small print: the settings, and what is behind each point."""
    if runs is not None:
        text += f"\nMean of {runs:,} runs, with its 95% confidence band." if runs > 1 else "\nOne run."
    figure.supxlabel(text, fontsize=9, color=palette.MUTED)
