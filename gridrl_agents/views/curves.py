"""Learning curves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

import numpy as np

from gridrl_agents.studies.batch import BY_EPISODE
from gridrl_agents.studies.comparison import Study
from gridrl_agents.studies.statistics import BANDS, Curve
from gridrl_agents.views import axes
from gridrl_agents.views.chart import Chart, Layout
from gridrl_agents.views.lines import Line, Plottable, lines_of
from gridrl_agents.views.output import literal
from gridrl_envs import checks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_POINTS = 2_000  # on one line; more are averaged in groups
TOTALS = ("total_reward", "episodes", "regret")  # these are smooth already, so their points are only thinned


def plot_curves(
    source: Plottable,
    show: str | list[str] | None = None,
    *,
    band: str | None = "confidence",
    confidence: float = 0.95,
    smooth: int = 1,
    means: bool = True,
    **layout: Unpack[Layout],
) -> Figure:
    """Learning curves of a Run, a list of Runs, a Study, a (runs, points) array, or a dict of those.

    show: the panels, one name or a list: "returns", "lengths", or a study's metrics, "regret",
        "total_reward", "episodes" and "last_return". By default the first two; on a budget in steps,
        cumulative reward and episodes by step; and then any metrics. For arrays, it names what they hold.
    band: "confidence" (of the mean), "tolerance" (where 90% of single runs lie) or None.
    smooth: draw the mean of the last so many points.
    means: give each line's mean over all episodes, in the legend and as thin dashes.
    layout: `ylim`, `title`, `figsize` and `ax`; and False for `caption`, `legend` or `baselines`.
    """
    lines = lines_of(source, show if isinstance(show, str) else "returns")
    smooth, means = checks.integer("smooth", smooth, 1, 10**9), checks.flag("means", means)
    options = {
        "band": checks.choice("band", BANDS[0] if band is None else band, BANDS),
        "confidence": confidence,
    }
    names, is_own = _panels(lines, show, layout.get("ax")), layout.get("ax") is None
    problems = list(dict.fromkeys(line.problem for line in lines))
    rows: list[str | None] = [*problems] if isinstance(source, Study) else [None]
    # With one env, more than two panels wrap into rows; with several, each env has its row.
    columns = 2 if len(rows) == 1 and len(names) >= 4 and is_own else len(names)
    chart = Chart(len(rows) * -(-len(names) // columns), columns, layout)
    panels, bands, notes = iter(chart.grid.flat), set(), set()
    for problem in rows:
        chosen = [line for line in lines if problem in (None, line.problem)]
        axes.refuse_crowd(len(chosen))
        for name in names:
            panel, drawn = next(panels), []
            for number, line in ((number, line) for number, line in enumerate(chosen) if name in line.curves):
                curve, mean = _smoothed(line, name, smooth, options)
                shows_mean = means and name in BY_EPISODE and len(curve.x)
                label = literal(line.name) + (f" (mean {axes.number(mean)})" if shows_mean else "")
                drawn.append(_draw(panel, curve, label, number, line.counted, is_banded=band is not None))
                if shows_mean and len(chosen) <= 4:
                    panel.axhline(
                        mean, color=axes.style_of(number)["color"], linewidth=0.8, linestyle=(0, (2, 2))
                    )
                    notes.add("Thin dashes: mean over all episodes.")
                bands |= {curve.label} if band and curve.n.max(initial=0) > 1 else set()
                if (curve.n < line.counted).any():
                    notes.add(
                        f"Runs with no {name} yet are left out, and so are points where most have none."
                    )
                if np.isinf(curve.mean).any():
                    notes.add(f"The line of {line.name} has gaps where its mean {name} is infinite.")
            _label_axes(panel, name)
            is_limited = chart.limit(panel, name, drawn, first=name == names[0])
            if not is_limited and name in (*BY_EPISODE, "last_return"):
                chart.is_clipped |= _zoom(panel, drawn)
            chart.mark_baselines(panel, [line.baselines(name) for line in chosen], stretch=not is_limited)
            chart.label(panel, (problem or "") * (len(rows) > 1))
    for unused in panels:
        unused.set_visible(False)
    return chart.finish(problems[0] if len(problems) == 1 else "", _caption(lines, bands, smooth, notes))


def _panels(lines: list[Line], show: str | list[str] | None, ax: object) -> list[str]:
    known = list(dict.fromkeys(name for line in lines for name in line.curves))
    if not known:
        raise ValueError('there are no curves: no run was finished, or the study has keep="summary"')
    if show is not None:
        names = show if isinstance(show, list | tuple) and show else [show]
        return [checks.choice("curve", name, known) for name in names]
    usual = ["total_reward", "episodes"] if "episodes" in known else list(BY_EPISODE)
    usual += [name for line in lines for name in (line.results.plan.metrics if line.results else line.curves)]
    names = [name for name in dict.fromkeys(usual) if name in known]
    return names if ax is None else names[: np.array(ax, object).size]


def _smoothed(line: Line, name: str, smooth: int, options: dict) -> tuple[Curve, float]:
    """The curve in no more points than a page can show, and its mean before smoothing."""
    curve = whole = line.curve(name, smooth=1, **options)
    stride = max(1, -(-len(whole.x) // MOST_POINTS))
    # With only the mean curve at hand, a mean over points would have no band, so points are passed over.
    may_average = name not in TOTALS and (line.results is None or line.results.plan.keeps("episodes"))
    if (window := max(smooth, stride * may_average)) > 1:
        curve = line.curve(name, smooth=window, **options)
    points = np.arange(len(curve.x) - 1, -1, -stride)[::-1]
    thinned = {part: getattr(curve, part)[points] for part in ("x", "mean", "low", "high", "n")}
    return curve._replace(**thinned), whole.mean.mean() if len(points) else np.nan


def _draw(panel: Axes, curve: Curve, label: str, number: int, runs: int, *, is_banded: bool) -> np.ndarray:
    """Draw one line and its band. Returns the mean and any bounds, as rows."""
    # Leave out the points where most runs have no value, since the mean of the rest would mislead.
    series = np.where(2 * curve.n >= runs, [curve.mean, curve.low, curve.high], np.nan)
    style = axes.style_of(number) | {"linewidth": axes.preferred("lines.linewidth", 1.3)}
    if len(curve.x) < 15:
        style |= {"marker": "o", "markersize": axes.preferred("lines.markersize", 3.5)}
    panel.plot(curve.x, series[0], label=label, **style)
    if is_banded:
        panel.fill_between(curve.x, series[1], series[2], color=style["color"], alpha=0.2, linewidth=0)
    panel.set_xlabel(curve.unit.removesuffix("s").capitalize())
    return series[: 3 if is_banded else 1]


def _label_axes(panel: Axes, name: str) -> None:
    from matplotlib.ticker import MaxNLocator

    last = max((np.asarray(line.get_xdata()).max(initial=1) for line in panel.lines), default=1)
    panel.set(ylabel=axes.label_of(name), xlim=(0, 1.01 * last))
    panel.xaxis.set_major_locator(
        MaxNLocator(4 if axes.is_narrow(panel) else 6, integer=True, steps=[1, 2, 2.5, 5, 10])
    )
    panel.xaxis.set_major_formatter("{x:,.0f}")


def _zoom(panel: Axes, drawn: list[np.ndarray]) -> bool:
    """Leave the first episodes off the scale if they are far worse than others. Returns whether it did."""
    settled = np.concatenate([[], *(part[len(part) // 20 :] for parts in drawn for part in parts)])
    settled = settled[np.isfinite(settled)]
    if not len(settled) or not np.ptp(settled):
        return False
    means = np.concatenate([parts[0] for parts in drawn])
    means = means[np.isfinite(means)]
    low, high, span = settled.min(), settled.max(), np.ptp(settled)
    below, above = low - np.nanmin(means), np.nanmax(means) - high
    if max(below, above) < 2 * span:
        return False
    panel.set_ylim(low - np.clip(below, span / 20, span / 2), high + np.clip(above, span / 20, span / 2))
    return True


def _caption(lines: list[Line], bands: set[str], smooth: int, notes: set[str]) -> list[str]:
    counts = [line.counted for line in lines]
    said = [f"Mean of {axes.range_of(counts)} runs." if max(counts) > 1 else "One run."]
    said += [f"Band: {label}." for label in sorted(bands)]
    said += [f"Smoothed over {smooth:,} points."] if smooth > 1 else []
    left_out = [f"{line.left_out:,} of {line.name}" for line in lines if line.left_out]
    return [
        " ".join([*said, *sorted(notes)]),
        f"Runs left out as failed, diverged or endless: {', '.join(left_out)}." if left_out else "",
    ]
