"""What surrounds the data in a chart: its limits, baselines, legend, title and caption."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from gridrl_agents.views.axes import OF_REWARDS, Limits, is_narrow, new_axes, number, preferred, shorten_ticks
from gridrl_agents.views.output import literal, with_fonts
from gridrl_envs import checks
from gridrl_envs.render import palette

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BASELINE_DASHES = {"optimal": (0, (6, 3)), "random": (0, (7, 2, 1, 2))}
SMALL_POINTS = 8.0  # the text of a narrow chart
LETTER_WIDTH = 0.55  # on average, as a share of the font's size
OFF_THE_SCALE = "Some points are off the scale."


class Layout(TypedDict, total=False):
    """The options that every chart takes."""

    ylim: Limits | None  # the range of the measure, in the first panel
    title: str | None  # by default the env's name, unless the chart is narrow; "" for none
    caption: bool  # the small print
    legend: bool
    baselines: bool  # the dashed lines of the optimal and the random policy
    figsize: tuple[float, float] | None  # in inches
    ax: Axes | Sequence[Axes] | np.ndarray | None  # draw into these, one for each panel


class Chart:
    """A figure's panels, and the options that apply to them all."""

    def __init__(self, rows: int, columns: int, layout: Layout, height: float = 3.8) -> None:
        checks.keywords("this chart", layout, sorted(Layout.__optional_keys__))
        self.ylim, size = (_pair(name, layout.get(name)) for name in ("ylim", "figsize"))
        self.has_caption, self.has_legend, self.has_baselines = (
            checks.flag(name, layout.get(name, True)) for name in ("caption", "legend", "baselines")
        )
        self.title, self.is_own = layout.get("title"), layout.get("ax") is None
        size = size or preferred("figure.figsize", None)
        self.may_grow = self.is_own and size is None
        self.figure, self.grid = new_axes(rows, columns, layout.get("ax"), height, size)
        self.is_clipped, self.is_small = False, is_narrow(self.grid[0, 0])
        self.points = preferred("font.size", SMALL_POINTS if self.is_small else 10.0)
        for ax in self.grid.flat if self.is_small else ():
            for axis, letter in ((ax.xaxis, "x"), (ax.yaxis, "y")):
                axis.set_tick_params(labelsize=preferred(f"{letter}tick.labelsize", self.points))
                axis.label.set_fontsize(preferred("axes.labelsize", self.points))

    def limit(
        self, ax: Axes, name: str, series: list[np.ndarray], *, first: bool = True, across: bool = True
    ) -> bool:
        """Apply `ylim`, or else leave what diverges off the scale. Returns whether it did either."""
        limits = self.ylim if first and self.ylim else _without_divergence(name, series)
        if limits is not None:
            low, high = sorted((ax.set_ylim if across else ax.set_xlim)(*limits))
            self.is_clipped |= any(((each[0] < low) | (each[0] > high)).any() for each in series)
        return limits is not None

    def mark_baselines(
        self, ax: Axes, baselines: list[dict[str, float]], *, across: bool = True, stretch: bool
    ) -> None:
        """Draw the baselines that all lines share. One that is far from the data is only in the legend."""
        if not (self.has_baselines and baselines and all(other == baselines[0] for other in baselines)):
            return
        low, high = ax.get_ylim() if across else ax.get_xlim()
        reach = (high - low) * 0.75 * stretch
        for name, value in baselines[0].items():
            text = f"{name} policy: {number(value)}"
            style: dict = {"color": palette.INK, "linewidth": 1, "linestyle": BASELINE_DASHES[name]}
            if low - reach <= value <= high + reach or (name == "optimal" and across and stretch):
                (ax.axhline if across else ax.axvline)(value, label=text, zorder=1.5, **style)
                margin = 0.04 * stretch * (max(high, value) - min(low, value))
                low, high = min(low, value - margin), max(high, value + margin)
            elif not is_narrow(ax):  # a small chart has no room for a line that is not there
                ax.plot([], [], label=f"{text} (off the scale)", **style)
        (ax.set_ylim if across else ax.set_xlim)(low, high)

    def label(self, ax: Axes, heading: str = "", *, above: bool = False) -> None:
        """Add a panel's heading and legend. The legend goes inside only where there is room for it."""
        shorten_ticks(ax, across=not above)
        count = len(ax.get_legend_handles_labels()[1]) * self.has_legend
        style = {
            "fontsize": preferred("legend.fontsize", self.points * (0.78 if self.is_small else 0.85)),
            "edgecolor": palette.RULE,
        }
        if not self.is_own and ax is self.grid[0, 0]:
            heading = self.title or heading
        if count and (above or is_narrow(ax)):
            style |= {"loc": "lower right", "bbox_to_anchor": (1, 1), "frameon": False, "borderpad": 0}
            style |= {"borderaxespad": 0.3, "columnspacing": 1, "handlelength": 1.6, "handletextpad": 0.4}
            for columns in range(min(count, 4), 0, -1):
                legend = ax.legend(
                    ncols=columns,
                    title=literal(heading),
                    title_fontsize=self.points,
                    labelspacing=0.25,
                    **style,
                )
                if legend.get_window_extent().width <= 1.2 * ax.get_window_extent().width:
                    return
            return
        if heading:
            ax.set_title(literal(heading), fontsize=preferred("axes.titlesize", self.points))
        if count > 7:
            ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2, **style)
        elif count:
            ax.legend(framealpha=0.9, **style)

    def finish(self, title: str, caption: list[str]) -> Figure:
        """Add the title and the small print. In the user's axes, the print goes under the x label."""
        figure, last = self.figure, self.grid[-1, 0]
        first = f"{caption[0]} {OFF_THE_SCALE}" if self.is_clipped else caption[0]
        caption = [first, *caption[1:]] if self.has_caption else []
        if self.is_small:  # each line of text takes room from the data
            caption, title = [" ".join(filter(None, caption))], ""
        size = max(5.0, self.points * (0.7 if self.is_small else 0.85))
        width = figure.get_figwidth() * (0.97 if self.is_own else last.get_position().width)
        small = "\n".join(literal(_wrapped(line, width, size)) for line in caption if line)
        if small and self.is_own:
            figure.supxlabel(small, fontsize=size, color=palette.MUTED)
        elif small:
            place: dict = {"xycoords": last.xaxis.label, "textcoords": "offset points", "xytext": (0, -4)}
            last.annotate(small, (0.5, 0), ha="center", va="top", fontsize=size, color=palette.MUTED, **place)
        if self.is_own and (title := title if self.title is None else self.title):
            figure.suptitle(literal(title), fontsize=preferred("figure.titlesize", self.points * 1.2))
        if self.may_grow:
            crowd = max(len(ax.get_legend_handles_labels()[1]) for ax in self.grid.flat)
            extra = 0.15 * small.count("\n") + (0.1 * crowd * len(self.grid) if crowd > 7 else 0)
            figure.set_figheight(figure.get_figheight() + extra)
        for ax in self.grid.flat:
            room = (0.75 if self.is_small else 1) * ax.get_position().height * figure.get_figheight()
            ax.yaxis.label.set_text(_wrapped(ax.get_ylabel(), room, ax.yaxis.label.get_fontsize()))
        has_only_our_axes = len(figure.axes) == self.grid.size
        if figure.get_layout_engine() is None and has_only_our_axes and last.get_subplotspec():
            with_fonts(figure).tight_layout(pad=0.4)
        return with_fonts(figure)


def _without_divergence(name: str, series: list[np.ndarray]) -> Limits | None:
    """The range of those series that are not vastly larger than most. Each has its means in its first row."""
    finite = [np.where(np.isfinite(each), each, np.nan) for each in series if np.isfinite(each[0]).any()]
    if name in OF_REWARDS or not finite:
        return None
    sizes = np.array([np.nanmax(np.abs(each[0])) for each in finite])
    usual = max(1, np.quantile(sizes, 0.25, method="lower"))
    is_sound = sizes <= usual * (100 if "error" in name else 10_000)
    if is_sound.all():
        return None
    kept = np.concatenate([each.ravel() for each, sound in zip(finite, is_sound, strict=True) if sound])
    low, high = np.nanmin(kept), np.nanmax(kept)
    margin = 0.1 * (high - low or abs(high) or 1)
    return low - margin, high + margin


def _pair(name: str, given: object) -> Limits | None:
    if given is None:
        return None
    if not isinstance(given, list | tuple | np.ndarray) or np.shape(given) != (2,):
        raise TypeError(f"{name} must be two numbers, not {given!r:.60}")
    return [None if end is None else checks.number(name, end) for end in given]


def _wrapped(text: str, inches: float, points: float) -> str:
    return textwrap.fill(text, max(10, int(72 * inches / (LETTER_WIDTH * points))), break_long_words=False)
