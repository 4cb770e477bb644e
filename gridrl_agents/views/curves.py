"""Learning curves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gridrl_agents.studies.comparison import Study
from gridrl_agents.studies.results import BANDS, Curve
from gridrl_agents.views import axes
from gridrl_agents.views.lines import Line, lines_of
from gridrl_agents.views.output import literal
from gridrl_envs import checks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_POINTS = 2_000  # on one line; more are averaged in groups
BY_EPISODE = ("returns", "lengths")


def plot_curves(
    source: Any,
    show: Any = None,
    *,
    band: str | None = "confidence",
    confidence: float = 0.95,
    smooth: int = 1,
    baselines: bool = True,
    ylim: tuple[float, float] | None = None,
    title: str | None = None,
    ax: Any = None,
) -> Figure:
    """Learning curves of a Run, a list of Runs, a Study, one of its Results, or a dict of those by name.

    show: the panels, one name or a list: "returns", "lengths", or a study's metrics, "total_reward",
        "episodes" and "last_return". By default the first two; on a budget in steps, cumulative reward and
        episodes by step; and then any metrics.
    band: "confidence" (of the mean), "tolerance" (where 90% of single runs lie) or None.
    smooth: draw the mean of the last so many points.
    baselines: mark what the optimal and the random policy get, where the env has a Model.
    ylim: the range of the first panel. By default, a few early extremes may fall outside it.
    ax: draw into these axes, one for each panel, and not into a new figure.
    """
    lines, smooth = lines_of(source), checks.integer("smooth", smooth, 1, 10**9)
    kind, ylim = checks.choice("band", BANDS[0] if band is None else band, BANDS), _checked_limits(ylim)
    names = _panels(lines, show, ax)
    envs = list(dict.fromkeys(line.env for line in lines)) if isinstance(source, Study) else [None]
    # With one env, more than two panels wrap into rows; with several, each env has its row.
    columns = len(names) if len(envs) > 1 or len(names) < 4 or ax is not None else 2
    figure, grid = axes.new_axes(len(envs) * -(-len(names) // columns), columns, ax)
    panels, bands, clipped, partial = iter(grid.flat), set(), False, set()
    for env in envs:
        chosen = [line for line in lines if env in (None, line.env)]
        axes.refuse_crowd(len(chosen))
        for name in names:
            panel = next(panels)
            curves = {
                number: line.curve(name, band=kind, confidence=confidence)
                for number, line in enumerate(chosen)
                if name in line.curves
            }
            limits = ylim if name == names[0] else None
            clipped |= _draw(panel, name, chosen, curves, smooth, band is not None, limits)
            bands |= {curve.label for curve in curves.values() if band and curve.n.max(initial=0) > 1}
            partial |= {name for n, curve in curves.items() if (curve.n < chosen[n].counted).any()}
            if checks.flag("baselines", baselines):
                marks = axes.shared([line.baselines(name) for line in chosen])
                axes.draw_baselines(panel, marks, stretch=limits is None)
            if len(envs) > 1:
                panel.set_title(literal(env), fontsize=10)
            axes.draw_legend(panel)
    for unused in panels:
        unused.set_visible(False)
    if title is None and ax is None and len({line.env for line in lines}) == 1:
        title = lines[0].env
    caption = _caption(lines, bands, smooth, clipped, names)
    caption += [
        f"Runs whose {name} is infinite or unknown are left out, and so are points where most are."
        for name in sorted(partial)
    ]
    return axes.finish(figure, grid, title, caption, own=ax is None)


def _checked_limits(ylim: Any) -> Any:
    if ylim is not None and np.shape(ylim) != (2,):
        raise TypeError(f"ylim must be two numbers, as in (-100, 0), not {ylim!r:.60}")
    return None if ylim is None else [end if end is None else checks.number("ylim", end) for end in ylim]


def _panels(lines: list[Line], show: Any, ax: Any) -> list[str]:
    known = list(dict.fromkeys(name for line in lines for name in line.curves))
    if not known:
        raise ValueError('there are no curves: no run was finished, or the study has keep="summary"')
    if show is not None:
        names = show if isinstance(show, list | tuple) and show else [show]
        return [checks.choice("curve", name, known) for name in names]
    usual = ["total_reward", "episodes"] if "episodes" in known else list(BY_EPISODE)
    metrics = [name for name in known if name not in (*BY_EPISODE, "total_reward", "episodes", "last_return")]
    return (usual + metrics)[: None if ax is None else np.size(ax)]


def _draw(
    panel: Axes,
    name: str,
    lines: list[Line],
    curves: dict[int, Curve],
    smooth: int,
    banded: bool,
    limits: Any,
) -> bool:
    """Returns whether any point lies off the scale."""
    from matplotlib.ticker import MaxNLocator, StrMethodFormatter

    drawn = []
    for number, curve in curves.items():
        label, style = literal(lines[number].name), axes.style_of(number)
        if name in BY_EPISODE and len(curve.x):
            label += f" (mean {axes.number(curve.mean.mean())})"
        x, mean, low, high = _thinned(curve, smooth, lines[number].counted)
        marker = "o" if len(x) < 15 else None
        panel.plot(x, mean, label=label, linewidth=1.3, marker=marker, markersize=3.5, **style)
        if banded:
            panel.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)
        if name in BY_EPISODE and len(curve.x) and len(curves) <= 4:
            panel.axhline(curve.mean.mean(), color=style["color"], linewidth=0.8, linestyle=(0, (2, 2)))
        drawn.append((mean, low, high) if banded else (mean,))
        panel.set_xlabel(curve.unit.removesuffix("s").capitalize())
    panel.set_ylabel(axes.label_of(name))
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 2.5, 5, 10]))
    panel.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    panel.set_xlim(0, 1.01 * max((curve.x.max(initial=1) for curve in curves.values()), default=1))
    if limits is not None:
        low, high = sorted(panel.set_ylim(limits))
        return any(((parts[0] < low) | (parts[0] > high)).any() for parts in drawn)
    return name in (*BY_EPISODE, "last_return") and _zoom(panel, drawn)


def _zoom(panel: Axes, drawn: list[Any]) -> bool:
    """The first episodes can be a hundred times worse than the rest, and would hide what is learned."""
    settled = np.concatenate([[], *(part[len(part) // 20 :] for parts in drawn for part in parts)])
    settled = settled[np.isfinite(settled)]
    if not len(settled) or not np.ptp(settled):
        return False
    means = np.concatenate([parts[0] for parts in drawn])
    low, high, span = settled.min(), settled.max(), np.ptp(settled)
    below, above = low - np.nanmin(means), np.nanmax(means) - high
    if max(below, above) < 2 * span:
        return False
    panel.set_ylim(low - np.clip(below, span / 20, span / 2), high + np.clip(above, span / 20, span / 2))
    return True


def _thinned(curve: Curve, smooth: int, runs: int) -> list[Any]:
    """x, the mean and its bounds: smoothed, and in no more points than a page can show."""
    # The mean of the few runs that have a value would pass for that of them all.
    x, series = curve.x, np.where(2 * curve.n >= runs, [curve.mean, curve.low, curve.high], np.nan)
    stride = -(-len(x) // MOST_POINTS)
    if max(smooth, stride) > 1:
        ends = np.unique(np.append(np.arange(stride, len(x), stride), len(x)))
        starts, known = np.maximum(ends - max(smooth, stride), 0), np.isfinite(series)
        sums, counts = (
            np.pad(a.cumsum(axis=1), ((0, 0), (1, 0))) for a in (np.where(known, series, 0), known)
        )
        with np.errstate(invalid="ignore"):
            x, series = x[ends - 1], (sums[:, ends] - sums[:, starts]) / (counts[:, ends] - counts[:, starts])
    return [x, *series]


def _caption(lines: list[Line], bands: set[str], smooth: int, clipped: bool, names: list[str]) -> list[str]:
    fewest, most = min(line.counted for line in lines), max(line.counted for line in lines)
    runs = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    said = [f"Mean of {runs} runs." if most > 1 else "One run."]
    said += [f"Band: {label}." for label in sorted(bands)]
    said += [f"Smoothed over {smooth:,} points."] if smooth > 1 else []
    if len(lines) <= 4 and set(names) & set(BY_EPISODE):
        said.append("Thin dashes: mean over all episodes.")
    said += ["Some points are off the scale."] if clipped else []
    left_out = [f"{line.left_out:,} of {line.name}" for line in lines if line.left_out]
    return [
        " ".join(said),
        f"Runs left out as failed, diverged or endless: {', '.join(left_out)}." if left_out else "",
    ]
