"""The look that all charts share. Whatever the user has set in matplotlib's rcParams comes before ours."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gridrl_agents.views.output import literal
from gridrl_envs import checks
from gridrl_envs.render import palette

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DASHES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)))
MARKERS = "os^Dv<>P"
MOST_LINES = 64
NARROW_INCHES = 4.5  # a panel narrower than this has its legend above it
OF_REWARDS = {  # these come from the rewards, so they cannot diverge even if the values do
    "returns": "Return of the episode",
    "lengths": "Steps in the episode",
    "total_reward": "Cumulative reward",
    "regret": "Cumulative regret",
    "episodes": "Episodes finished",
    "last_return": "Return of the latest episode",
    "mean_return": "Online return per episode",
    "final_return": "Return in the last tenth of the episodes",
    "mean_length": "Steps per episode",
}
AXIS_LABELS = OF_REWARDS | {
    "greedy_value": "Exact value of the greedy policy",
    "value_error": "RMS error of the values",
    "mean_value_error": "RMS error, mean over checkpoints",
    "optimal_share": "Share of states with an optimal action",
    "optimal": "Share of greedy policies that are optimal",
    "loops": "Share of greedy policies that loop",
}
Limits = Sequence[float | None]


class CrowdError(ValueError):
    """A chart would have too many lines to read."""


def new_axes(
    rows: int, columns: int, given: object, height: float = 3.8, size: Limits | None = None
) -> tuple[Figure, np.ndarray]:
    """A figure and its (rows, columns) axes, or those that the user gave."""
    from matplotlib.axes import Axes

    from gridrl_agents.views.showing import new_figure

    grid = np.array(given, object)
    if given is None:
        inches = [checks.number("figsize", n, 0.5, 200) for n in size or ()]
        width, height = inches or (max(7.0, 5.4 * columns), height * rows + 0.6)
        figure = new_figure(
            (width, height), layout="constrained", facecolor=preferred("figure.facecolor", palette.PAPER)
        )
        grid = figure.subplots(rows, columns, squeeze=False)
    elif not all(isinstance(ax, Axes) for ax in grid.flat):
        raise TypeError(f"ax must be matplotlib axes, not {given!r:.60}")
    elif grid.size == rows * columns:
        grid = grid.reshape(rows, columns)
        figure = grid[0, 0].get_figure().figure
    else:
        raise ValueError(f"this chart has {rows * columns} panels; pass as many axes, or pick one with show=")
    for ax in grid.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(preferred("axes.edgecolor", palette.MUTED))
        ax.tick_params(color=palette.MUTED, labelcolor=preferred("xtick.color", palette.INK))
        ax.grid(color=preferred("grid.color", palette.RULE), linewidth=0.5, alpha=0.6)
        ax.set_axisbelow(True)
    return figure, grid


def preferred(key: str, ours: object) -> Any:
    """The user's value of one of matplotlib's rcParams, if they have set it."""
    from matplotlib import rcParams, rcParamsDefault

    return ours if rcParams[key] == rcParamsDefault[key] else rcParams[key]  # type: ignore[index]


def style_of(number: int) -> dict[str, Any]:
    """Colours first, and other dashes once those run out."""
    cycle = list(preferred("axes.prop_cycle", None) or [{"color": colour} for colour in palette.SERIES])
    lap, place = divmod(number, len(cycle))
    ours = {"color": palette.SERIES[number % len(palette.SERIES)], "linestyle": DASHES[lap % len(DASHES)]}
    return {key: cycle[place].get(key, value) for key, value in ours.items()}


def is_narrow(ax: Axes) -> bool:
    grid = ax.get_gridspec()
    return ax.figure.bbox.width / ax.figure.dpi / (grid.ncols if grid else 1) < NARROW_INCHES


def refuse_crowd(count: int) -> None:
    if count > MOST_LINES:
        raise CrowdError(f"{count:,} lines are too many to read; pick some with .select(...) or .best()")


def label_of(name: str) -> str:
    return AXIS_LABELS.get(name) or literal(name)


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def range_of(counts: Sequence[int]) -> str:
    """Such as "30", or "28 to 30" if the counts differ."""
    return f"{max(counts):,}" if min(counts) == max(counts) else f"{min(counts):,} to {max(counts):,}"


def shorten_ticks(ax: Axes, *, across: bool = True) -> None:
    """Write 2.5M for large numbers. matplotlib's own "1e6" in the corner would run into a legend."""
    from matplotlib.ticker import EngFormatter

    axis = ax.yaxis if across else ax.xaxis
    if 1e5 <= np.abs(axis.get_view_interval()).max() < 1e12:
        axis.set_major_formatter(EngFormatter(sep=""))
