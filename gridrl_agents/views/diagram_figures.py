"""Drawing a diagram: a line for one coordinate, a heat map for two, panels for more."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.views.diagrams import Diagram, Placement, place_states
from gridrl_agents.views.output import literal, with_fonts
from gridrl_envs import checks
from gridrl_envs.models import labels
from gridrl_envs.render import palette

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure, FigureBase

MOST_TICKS = 22  # on one axis
MOST_CELLS = 4_000_000  # of a heat map; more scattered states are drawn as dots
DOTS = 20_000  # for the actions that tie; past this, only the policy's own is drawn
NEEDS = {"values": ("v", "values"), "actions": ("q", "action values"), "policy": ("policy", "a policy")}


def plot_diagram(
    diagram: Diagram, show: str | None, state: int | None, title: str | None, ax: Axes | None
) -> Figure:
    """By default the values and the policy. One `ax` takes only the first of these, and the first panel."""
    from gridrl_agents.views.showing import new_figure

    placement = place_states(diagram)
    shows = _shows(diagram, placement, show)
    state = None if state is None else checks.integer("state", state, 0, len(diagram.states) - 1)
    if ax is not None:
        _draw([ax], diagram, placement._replace(panels=placement.panels[:1]), shows[0], state)
        if title is not None:
            ax.set_title(literal(title))
        return with_fonts(ax.figure.figure)
    rows, columns = _grid(placement, shows)
    width, height = (4.6, 3.7) if len(placement.axes) == 2 else (7.0, 2.6)
    figure = new_figure(
        (max(width * columns, 6), height * rows + 0.6), layout="constrained", facecolor=palette.PAPER
    )
    _fill(figure, diagram, placement, shows, state, title)
    return with_fonts(figure)


def diagram_frame(
    diagrams: list[tuple[str, Diagram, int | None]], show: str | None, size: tuple[int, int]
) -> NDArray[np.uint8]:
    """An image of some diagrams side by side, each under its title and with the agent's state marked."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    dpi = 90 / len(diagrams) ** 0.5
    figure = Figure(
        ((size[0] + 0.01) / dpi, (size[1] + 0.01) / dpi), dpi, layout="constrained", facecolor=palette.PAPER
    )
    parts = figure.subfigures(1, len(diagrams), squeeze=False).flat
    for part, (title, diagram, state) in zip(parts, diagrams, strict=True):
        placement = place_states(diagram)
        _fill(part, diagram, placement, _shows(diagram, placement, show), state, title)
    canvas = FigureCanvasAgg(with_fonts(figure))
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


def _shows(diagram: Diagram, placement: Placement, show: str | None) -> list[str]:
    if show is not None and (show not in NEEDS or getattr(diagram, NEEDS[show][0]) is None):
        needed = NEEDS[show][1] if show in NEEDS else "a grid world"
        raise ValueError(f"show={show!r} needs {needed}, and there is nothing of the kind here")
    if show == "actions" and len(placement.axes) == 2:
        raise ValueError('action values are drawn only for states of one coordinate; use show="values"')
    if show in (None, "values") and diagram.q is not None and len(placement.panels[0].states) == 1:
        return ["actions"]  # a bandit has one state, whose value alone would say little
    if show in ("actions", "policy") or diagram.v is None:
        return [show or "policy"]
    return ["values", "policy"] if diagram.policy is not None and len(diagram.actions) > 1 else ["values"]


def _grid(placement: Placement, shows: list[str]) -> tuple[int, int]:
    """A row for each thing shown and a column for each panel, but a lone heat map has one row."""
    side_by_side = len(placement.axes) == 2 and len(placement.panels) == 1
    return (1, len(shows)) if side_by_side else (len(shows), len(placement.panels))


def _fill(
    figure: FigureBase,
    diagram: Diagram,
    placement: Placement,
    shows: list[str],
    state: int | None,
    title: str | None,
) -> None:
    grid = figure.subplots(*_grid(placement, shows), squeeze=False).reshape(len(shows), -1)
    for axes, show in zip(grid, shows, strict=True):
        _draw(list(axes), diagram, placement, show, state)
    if placement.left_out:
        count = len(placement.panels)
        figure.supxlabel(
            f"{count} of {count + placement.left_out:,} panels", size="small", color=palette.MUTED
        )
    if title is not None:
        figure.suptitle(literal(title), color=palette.INK, fontweight="bold", wrap=True)


def _draw(axes: list[Axes], diagram: Diagram, placement: Placement, show: str, state: int | None) -> None:
    for ax, panel in zip(axes, placement.panels, strict=True):
        ax.set_title(literal(panel.title.replace("_", " ")), size="medium")
        ax.set_xlabel(literal(placement.axes[0].replace("_", " ")))
    if len(placement.axes) == 2:
        _heat_maps(axes, diagram, placement, show, state)
        return
    ax, states = axes[0], placement.panels[0].states
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=palette.RULE, linewidth=0.5, alpha=0.6)
    ax.set_axisbelow(True)
    if show == "actions" and len(states) == 1:
        _bars(ax, diagram, states[0])
        return
    states = states[np.argsort(placement.places[states, 0], kind="stable")]
    across = placement.places[states, 0]
    _line(ax, diagram, states, across, show)
    is_named = labels.parts(diagram.states[states[0]]) is None or (
        diagram.model and diagram.model.coordinates is None
    )
    _ticks(ax.xaxis, across, [diagram.states[s] for s in states] if is_named else across)
    if state is not None:
        ax.axvline(placement.places[state, 0], color=palette.AGENT, linewidth=2)


def _bars(ax: Axes, diagram: Diagram, state: int) -> None:
    assert diagram.chosen is not None
    colours = np.where(diagram.chosen[state] == diagram.chosen[state].max(), *palette.SERIES[1::-1])
    ax.bar(np.arange(len(diagram.actions)), _finite(diagram.q)[state], color=colours.tolist())
    _ticks(ax.xaxis, np.arange(len(diagram.actions)), diagram.actions)
    ax.set(xlabel=_action_name(diagram), ylabel="action value")


def _line(ax: Axes, diagram: Diagram, states: np.ndarray, across: np.ndarray, show: str) -> None:
    marker = "o" if len(states) <= 2 * MOST_TICKS else None
    if show == "values" and diagram.v is not None:
        ax.plot(across, _finite(diagram.v[states]), color=palette.SERIES[0], marker=marker)
        ax.set_ylabel("value")
    elif show == "actions" and diagram.q is not None:
        if len(diagram.actions) > len(palette.SERIES):
            raise ValueError(f"{len(diagram.actions)} actions are too many for a line each; draw the policy")
        for action, values, colour in zip(
            diagram.actions, _finite(diagram.q)[states].T, palette.SERIES, strict=False
        ):
            ax.plot(across, values, color=colour, marker=marker, label=literal(action))
        ax.legend(frameon=False)
        ax.set_ylabel("action value")
    elif diagram.chosen is not None:
        # Every best action gets a dot, or a dot as large as its chance. The line follows the first of them.
        chosen, first = diagram.chosen[states], diagram.chosen[states].argmax(axis=1)
        row, action = (
            np.nonzero(chosen) if np.count_nonzero(chosen) <= DOTS else (np.arange(len(first)), first)
        )
        ax.scatter(
            across[row], action, (60 if marker else 8) * chosen[row, action], palette.SERIES[1], linewidths=0
        )
        if not marker:
            ax.step(across, first, where="mid", color=palette.SERIES[1], linewidth=1)
        ax.set(
            ylabel=_action_name(diagram),
            ylim=(-0.5 - 0.02 * len(diagram.actions), 1.02 * len(diagram.actions) - 0.5),
        )
        _ticks(ax.yaxis, np.arange(len(diagram.actions)), diagram.actions, most=9)


def _heat_maps(
    axes: list[Axes], diagram: Diagram, placement: Placement, show: str, state: int | None
) -> None:
    from matplotlib.colors import ListedColormap, Normalize

    shown = np.concatenate([panel.states for panel in placement.panels])
    colours: list[str] | np.ndarray
    if show == "values":
        table = _finite(diagram.v)
        colours, scale = palette.ramp("value") / 255, Normalize()
        scale.autoscale(np.ma.masked_invalid(table[shown]))
    else:
        table = _finite(diagram.policy)
        colours, scale = _action_colours(diagram.actions), Normalize(-0.5, len(diagram.actions) - 0.5)
    style = {"cmap": ListedColormap(colours), "norm": scale}
    # Each distinct value of a coordinate has a column or a row, however unevenly they are spaced.
    steps = [np.unique(column) for column in placement.places[shown].T]
    for ax, panel in zip(axes, placement.panels, strict=True):
        x, y = (
            np.searchsorted(own, column)
            for own, column in zip(steps, placement.places[panel.states].T, strict=True)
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
    axes[0].set_ylabel(literal(placement.axes[1].replace("_", " ")))
    bar = axes[0].figure.colorbar(
        drawn, ax=axes, label="value" if show == "values" else _action_name(diagram)
    )
    if show == "policy":
        _ticks(bar.ax.yaxis, np.arange(len(diagram.actions)), diagram.actions, most=12)


def _action_colours(actions: Sequence) -> list[str] | np.ndarray:
    """A scale where actions are amounts, and else colours that are far apart."""
    is_numbered = actions == range(len(actions))
    is_amounts = not is_numbered and all(isinstance(action, labels.NUMBERS) for action in actions)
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


def _action_name(diagram: Diagram) -> str:
    axes: Sequence[str] = getattr(diagram.actions, "axes", ())
    return literal(axes[0].replace("_", " ")) if len(axes) == 1 else "action"


def _finite(table: np.ndarray | None) -> NDArray[np.float64]:
    numbers = np.asarray(table, np.float64)
    return np.where(np.isfinite(numbers), numbers, np.nan)
