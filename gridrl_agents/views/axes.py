"""The look that all charts share."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from gridrl_agents.views.output import literal, with_fonts
from gridrl_envs.render import palette

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DASHES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)))
MARKERS = "os^Dv<>P"
BASELINE_DASHES = {"optimal": (0, (6, 3)), "random": (0, (7, 2, 1, 2))}
MOST_LINES = 64
AXIS_LABELS = {
    "returns": "Return of the episode",
    "lengths": "Steps in the episode",
    "total_reward": "Cumulative reward",
    "episodes": "Episodes finished",
    "last_return": "Return of the latest episode",
    "mean_return": "Online return per episode",
    "mean_length": "Steps per episode",
    "greedy_value": "Exact value of the greedy policy",
    "value_error": "RMS error of the values",
    "mean_value_error": "RMS error, mean over checkpoints",
    "optimal_share": "Share of states with an optimal action",
    "optimal": "Share of greedy policies that are optimal",
    "loops": "Share of greedy policies that loop",
}


class CrowdError(ValueError):
    """A chart would have too many lines to read."""


def new_axes(rows: int, columns: int, given: Any, height: float = 3.8) -> tuple[Figure, Any]:
    """A figure and its (rows, columns) axes, or those that the user gave."""
    from matplotlib.axes import Axes

    from gridrl_agents.views.showing import new_figure

    if given is None:
        size = (max(7.0, 5.4 * columns), height * rows + 0.6)
        figure = new_figure(size, layout="constrained", facecolor=palette.PAPER)
        grid = figure.subplots(rows, columns, squeeze=False)
    elif not all(isinstance(ax, Axes) for ax in np.ravel(given)):
        raise TypeError(f"ax must be matplotlib axes, not {given!r:.60}")
    elif np.size(given) == rows * columns:
        grid = np.reshape(given, (rows, columns))
        figure = grid[0, 0].get_figure().figure
    else:
        raise ValueError(f"this chart has {rows * columns} panels; pass as many axes, or pick one with show=")
    for ax in grid.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(palette.MUTED)
        ax.tick_params(colors=palette.MUTED, labelcolor=palette.INK)
        ax.grid(color=palette.RULE, linewidth=0.5, alpha=0.6)
        ax.set_axisbelow(True)
    return figure, grid


def style_of(number: int) -> dict[str, Any]:
    """Colours first, and other dashes once those run out."""
    lap, colour = divmod(number, len(palette.SERIES))
    return {"color": palette.SERIES[colour], "linestyle": DASHES[lap % len(DASHES)]}


def refuse_crowd(count: int) -> None:
    if count > MOST_LINES:
        raise CrowdError(f"{count:,} lines are too many to read; pick some with .select(...) or .best()")


def label_of(name: str) -> str:
    return AXIS_LABELS.get(name) or literal(name)


def shared(baselines: list[dict[str, float]]) -> dict[str, float]:
    """The baselines that hold for every line."""
    return baselines[0] if baselines and all(other == baselines[0] for other in baselines) else {}


def draw_baselines(
    ax: Axes, baselines: dict[str, float], *, across: bool = True, stretch: bool = True
) -> None:
    """One that lies far from the data is only named, since showing it would flatten the rest."""
    low, high = ax.get_ylim() if across else ax.get_xlim()
    reach = (high - low) * 0.75 * stretch
    for name, value in baselines.items():
        near = low - reach <= value <= high + reach or (name == "optimal" and across and stretch)
        text = f"{name} policy: {number(value)}"
        style: dict[str, Any] = {"color": palette.INK, "linewidth": 1, "linestyle": BASELINE_DASHES[name]}
        if near:
            (ax.axhline if across else ax.axvline)(value, label=text, zorder=1.5, **style)
            margin = 0.04 * stretch * (max(high, value) - min(low, value))
            low, high = min(low, value - margin), max(high, value + margin)
        else:
            ax.plot([], [], label=f"{text} (off the scale)", **style)
    (ax.set_ylim if across else ax.set_xlim)(low, high)


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def draw_legend(ax: Axes, *, above: bool = False) -> None:
    """Unless `above` the axes: inside if it is short, and under them if not."""
    count = len(ax.get_legend_handles_labels()[1])
    style: dict[str, Any] = {"fontsize": 8.5, "edgecolor": palette.RULE}
    if above and count:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, **style)
    elif count > 7:
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2, **style)
    elif count:
        ax.legend(loc="best", framealpha=0.9, **style)


def finish(figure: Figure, grid: Any, title: str | None, caption: list[str], *, own: bool) -> Figure:
    """Add the title and the small print. In the user's axes, the print goes under the x label."""
    width = int(figure.get_figwidth() * 15) if own else 70
    small = "\n".join(literal(textwrap.fill(line, width)) for line in caption if line)
    if own:
        figure.supxlabel(small, fontsize=8.5, color=palette.MUTED)
        crowd = max(len(ax.get_legend_handles_labels()[1]) for ax in grid.flat)
        extra = 0.15 * small.count("\n") + (0.1 * crowd * len(grid) if crowd > 7 else 0)
        figure.set_figheight(figure.get_figheight() + extra)
    else:
        ax = grid[-1, 0]
        place: dict[str, Any] = {"xycoords": ax.xaxis.label, "textcoords": "offset points", "xytext": (0, -4)}
        ax.annotate(small, (0.5, 0), ha="center", va="top", fontsize=8, color=palette.MUTED, **place)
    if title:
        (figure.suptitle if own else grid[0, 0].set_title)(literal(title))
    return with_fonts(figure)
