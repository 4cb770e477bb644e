"""A problem that is no map as a figure: a line for one coordinate, a heat map for two, panels for more."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.views.output import literal, with_fonts
from gridrl_agents.views.problems import Chart, Layout, lay_out
from gridrl_agents.views.tables import where_legal
from gridrl_envs import checks
from gridrl_envs.models import labels
from gridrl_envs.render import palette

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure, FigureBase

MOST_TICKS = 22  # that are each named
MOST_CELLS = 4_000_000  # of a heat map; more scattered states are drawn as dots
DOTS = 20_000  # for the actions that tie; past this, only the policy's own is drawn
NEEDS = {"values": ("v", "values"), "actions": ("q", "action values"), "policy": ("policy", "a policy")}


def plot_chart(
    chart: Chart, show: str | None, state: int | None, title: str | None, ax: Axes | None
) -> Figure:
    """By default the values and the policy. One `ax` takes only the first of these, and the first panel."""
    from gridrl_agents.views.showing import new_figure

    layout = lay_out(chart)
    shows = _shows(chart, layout, show)
    state = None if state is None else checks.integer("state", state, 0, len(chart.states) - 1)
    if ax is not None:
        _draw([ax], chart, layout._replace(panels=layout.panels[:1]), shows[0], state)
        if title is not None:
            ax.set_title(literal(title))
        return with_fonts(ax.figure.figure)
    rows, columns = _grid(layout, shows)
    width, height = (4.6, 3.7) if len(layout.axes) == 2 else (7.0, 2.6)
    figure = new_figure(
        (max(width * columns, 6), height * rows + 0.6), layout="constrained", facecolor=palette.PAPER
    )
    _fill(figure, chart, layout, shows, state, title)
    return with_fonts(figure)


def chart_frame(
    charts: list[tuple[str, Chart, int | None]], show: str | None, size: tuple[int, int]
) -> NDArray[np.uint8]:
    """An image of some charts side by side, each under its title and with the agent's state marked."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    dpi = 90 / len(charts) ** 0.5
    figure = Figure(
        ((size[0] + 0.01) / dpi, (size[1] + 0.01) / dpi), dpi, layout="constrained", facecolor=palette.PAPER
    )
    parts = figure.subfigures(1, len(charts), squeeze=False).flat
    for part, (title, chart, state) in zip(parts, charts, strict=True):
        layout = lay_out(chart)
        _fill(part, chart, layout, _shows(chart, layout, show), state, title)
    canvas = FigureCanvasAgg(with_fonts(figure))
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


def _shows(chart: Chart, layout: Layout, show: str | None) -> list[str]:
    if show is not None and (show not in NEEDS or getattr(chart, NEEDS[show][0]) is None):
        needed = NEEDS[show][1] if show in NEEDS else "a grid world"
        raise ValueError(f"show={show!r} needs {needed}, and there is nothing of the kind here")
    if show == "actions" and len(layout.axes) == 2:
        raise ValueError('action values are drawn only for states of one coordinate; use show="values"')
    if show in (None, "values") and chart.q is not None and len(layout.panels[0].states) == 1:
        return ["actions"]  # as of a bandit, whose one value says little
    if show in ("actions", "policy") or chart.v is None:
        return [show or "policy"]
    return ["values", "policy"] if chart.policy is not None and len(chart.actions) > 1 else ["values"]


def _grid(layout: Layout, shows: list[str]) -> tuple[int, int]:
    """A row for each thing shown and a column for each panel, but a lone heat map has one row."""
    side_by_side = len(layout.axes) == 2 and len(layout.panels) == 1
    return (1, len(shows)) if side_by_side else (len(shows), len(layout.panels))


def _fill(
    figure: FigureBase, chart: Chart, layout: Layout, shows: list[str], state: int | None, title: str | None
) -> None:
    grid = figure.subplots(*_grid(layout, shows), squeeze=False).reshape(len(shows), -1)
    for axes, show in zip(grid, shows, strict=True):
        _draw(list(axes), chart, layout, show, state)
    if layout.left_out:
        count = len(layout.panels)
        figure.supxlabel(f"{count} of {count + layout.left_out:,} panels", size="small", color=palette.MUTED)
    if title is not None:
        figure.suptitle(literal(title), color=palette.INK, fontweight="bold", wrap=True)


def _draw(axes: list[Axes], chart: Chart, layout: Layout, show: str, state: int | None) -> None:
    for ax, panel in zip(axes, layout.panels, strict=True):
        ax.set_title(literal(panel.title.replace("_", " ")), size="medium")
        ax.set_xlabel(literal(layout.axes[0].replace("_", " ")))
    if len(layout.axes) == 2:
        _heat_maps(axes, chart, layout, show, state)
        return
    ax, states = axes[0], layout.panels[0].states
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=palette.RULE, linewidth=0.5, alpha=0.6)
    ax.set_axisbelow(True)
    if show == "actions" and len(states) == 1:
        _bars(ax, chart, states[0])
        return
    states = states[np.argsort(layout.places[states, 0], kind="stable")]
    across = layout.places[states, 0]
    _line(ax, chart, states, across, show)
    is_named = labels.parts(chart.states[states[0]]) is None or (
        chart.model and chart.model.coordinates is None
    )
    _ticks(ax.xaxis, across, [chart.states[s] for s in states] if is_named else across)
    if state is not None:
        ax.axvline(layout.places[state, 0], color=palette.AGENT, linewidth=2)


def _bars(ax: Axes, chart: Chart, state: int) -> None:
    assert chart.chosen is not None
    colours = np.where(chart.chosen[state] == chart.chosen[state].max(), *palette.SERIES[1::-1])
    ax.bar(np.arange(len(chart.actions)), _legal_q(chart)[state], color=colours.tolist())
    _ticks(ax.xaxis, np.arange(len(chart.actions)), chart.actions)
    ax.set(xlabel=_action_name(chart), ylabel="action value")


def _line(ax: Axes, chart: Chart, states: np.ndarray, across: np.ndarray, show: str) -> None:
    marker = "o" if len(states) <= 2 * MOST_TICKS else None
    if show == "values" and chart.v is not None:
        ax.plot(across, _finite(chart.v[states]), color=palette.SERIES[0], marker=marker)
        ax.set_ylabel("value")
    elif show == "actions" and chart.q is not None:
        if len(chart.actions) > len(palette.SERIES):
            raise ValueError(f"{len(chart.actions)} actions are too many for a line each; draw the policy")
        for action, values, colour in zip(
            chart.actions, _legal_q(chart)[states].T, palette.SERIES, strict=False
        ):
            ax.plot(across, values, color=colour, marker=marker, label=literal(action))
        ax.legend(frameon=False)
        ax.set_ylabel("action value")
    elif chart.chosen is not None:
        # Every best action gets a dot, or a dot as large as its chance. The line follows the first of them.
        chosen, first = chart.chosen[states], chart.chosen[states].argmax(axis=1)
        row, action = (
            np.nonzero(chosen) if np.count_nonzero(chosen) <= DOTS else (np.arange(len(first)), first)
        )
        ax.scatter(
            across[row], action, (60 if marker else 8) * chosen[row, action], palette.SERIES[1], linewidths=0
        )
        if not marker:
            ax.step(across, first, where="mid", color=palette.SERIES[1], linewidth=1)
        ax.set(
            ylabel=_action_name(chart),
            ylim=(-0.5 - 0.02 * len(chart.actions), 1.02 * len(chart.actions) - 0.5),
        )
        _ticks(ax.yaxis, np.arange(len(chart.actions)), chart.actions, most=9)


def _heat_maps(axes: list[Axes], chart: Chart, layout: Layout, show: str, state: int | None) -> None:
    from matplotlib.colors import ListedColormap, Normalize

    shown = np.concatenate([panel.states for panel in layout.panels])
    colours: list[str] | np.ndarray
    if show == "values":
        table = _finite(chart.v)
        colours, scale = palette.ramp("value") / 255, Normalize()
        scale.autoscale(np.ma.masked_invalid(table[shown]))
    else:
        table = _finite(chart.policy)
        colours, scale = _action_colours(chart.actions), Normalize(-0.5, len(chart.actions) - 0.5)
    style = {"cmap": ListedColormap(colours), "norm": scale}
    # Each distinct value of a coordinate has a column or a row, however unevenly they are spaced.
    steps = [np.unique(column) for column in layout.places[shown].T]
    for ax, panel in zip(axes, layout.panels, strict=True):
        x, y = (
            np.searchsorted(own, column)
            for own, column in zip(steps, layout.places[panel.states].T, strict=True)
        )
        if len(steps[0]) * len(steps[1]) > MOST_CELLS:
            drawn: ScalarMappable = ax.scatter(x, y, 4, table[panel.states], **style)  # type: ignore[arg-type]
        else:
            cells = np.full((len(steps[1]), len(steps[0])), np.nan)
            cells[y, x] = table[panel.states]
            drawn = ax.imshow(cells, origin="lower", aspect="auto", interpolation="nearest", **style)  # type: ignore[arg-type]
        here = panel.states == state
        ax.plot(x[here], y[here], "o", color=palette.AGENT, markeredgecolor=palette.PAPER, markersize=9)
        ax.set_facecolor(palette.MUTED)
        for axis, own in zip((ax.xaxis, ax.yaxis), steps, strict=True):
            _ticks(axis, np.arange(len(own)), own, most=12)
    axes[0].set_ylabel(literal(layout.axes[1].replace("_", " ")))
    bar = axes[0].figure.colorbar(drawn, ax=axes, label="value" if show == "values" else _action_name(chart))
    if show == "policy":
        _ticks(bar.ax.yaxis, np.arange(len(chart.actions)), chart.actions, most=12)


def _action_colours(actions: Sequence) -> list[str] | np.ndarray:
    """A scale where actions are amounts, and else colours that are far apart."""
    is_amounts = all(isinstance(action, labels.NUMBERS) for action in actions) and actions != range(
        len(actions)
    )
    distinct = [*palette.SERIES[:6], palette.PATH, palette.PANEL, palette.SERIES[7]]
    if len(actions) <= len(distinct) and not is_amounts:
        return distinct[: len(actions)]
    ramp = palette.ramp("error" if is_amounts and min(actions) == -max(actions) else "amount")
    return ramp[np.linspace(0, 255, len(actions)).astype(int)] / 255


def _ticks(axis: Axis, places: np.ndarray, names: Sequence | np.ndarray, most: int = MOST_TICKS) -> None:
    """Name each place or, if there are many, some that are evenly spaced, with round numbers if possible."""
    from matplotlib.ticker import MaxNLocator

    picked = np.arange(len(places))
    if len(places) > most and isinstance(names[0], labels.NUMBERS):
        rounded = MaxNLocator(min(most, 10), steps=[1, 2, 5, 10]).tick_values(min(names), max(names))
        picked = picked[np.isin(names, rounded)]
    if not 2 < len(picked) <= most:
        picked = np.arange(0, len(places), -(-len(places) // most))
    texts = (f"{names[i]:g}" if isinstance(names[i], float) else f"{names[i]!s:.24}" for i in picked.tolist())
    axis.set_ticks(places[picked], [literal(text) for text in texts])
    if axis is axis.axes.xaxis and sum(len(text.get_text()) for text in axis.get_ticklabels()) > 70:
        axis.set_tick_params(rotation=90)


def _action_name(chart: Chart) -> str:
    axes: Sequence[str] = getattr(chart.actions, "axes", ())
    return literal(axes[0].replace("_", " ")) if len(axes) == 1 else "action"


def _legal_q(chart: Chart) -> NDArray[np.float64]:
    return _finite(where_legal(chart.q, None if chart.model is None else chart.model.mask))


def _finite(table: np.ndarray | None) -> NDArray[np.float64]:
    numbers = np.asarray(table, np.float64)
    return np.where(np.isfinite(numbers), numbers, np.nan)
