"""Charts of one number for each agent and setting."""

from __future__ import annotations

import numbers
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from gridrl_agents.studies.comparison import Sensitivity, Study
from gridrl_agents.studies.plan import OF_THE_ENV, shown
from gridrl_agents.studies.results import Measure, name_of
from gridrl_agents.views import axes
from gridrl_agents.views.chart import Chart, Layout
from gridrl_agents.views.curves import plot_curves
from gridrl_agents.views.output import literal
from gridrl_envs import checks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_study(study: Study, show: Measure | list[str] | None = None, **options: Any) -> Figure:
    """The chart that suits a study, or that suits `show`: a curve's name, or a measure's."""
    everyone = list(study.values())
    curves = {name for each in everyone for name in each.curves}
    varied = [setting for setting in _settings(study) if len(_values(study, setting)) > 1]
    is_tuned = len({(each.agent, each.problem) for each in everyone}) < len(everyone)
    is_grid = bool(varied) and (is_tuned or any(setting.startswith(OF_THE_ENV) for setting in varied))
    if isinstance(show, str):
        checks.choice("curve or measure", show, sorted(curves.union(*(each.measures for each in everyone))))
    if show is None or callable(show):
        is_curve = show is None and bool(curves) and not is_grid
    else:  # regret is both a curve and a measure, and a grid of agents' settings has too many curves
        is_curve = not isinstance(show, str) or (show in curves and not (show == "regret" and is_tuned))
    if is_curve:
        return plot_curves(study, show, **options)  # type: ignore[arg-type]
    return (plot_sensitivity if is_grid else plot_means)(study, measure=show, **options)  # type: ignore[arg-type]


def plot_sensitivity(
    study: Study,
    setting: str | None = None,
    measure: Measure | None = None,
    *,
    lower: bool | None = None,
    confidence: float = 0.95,
    **layout: Unpack[Layout],
) -> Figure:
    """A measure against a setting of the grid, with a line for each agent and each choice of the others.

    measure: by default the online return or, for prediction, the final error. See `Results.measure`.
    lower: whether less is better, for marking the best.
    layout: as for `plot_curves`.
    """
    measure = _measure(study, measure)
    setting, name = study.sensitivity(setting, measure, lower=lower)[0].setting, name_of(measure)
    is_tuned = not setting.startswith(OF_THE_ENV)  # no value of an env's setting is marked as the best
    parts = study.split(lambda each: each.problem if is_tuned else each.env)
    columns = min(len(parts), 2) if layout.get("ax") is None else len(parts)
    chart = Chart(-(-len(parts) // columns), columns, layout, height=4.2)
    for unused in chart.grid.flat[len(parts) :]:
        unused.set_visible(False)
    drawn: list[Sensitivity] = []
    for (problem, part), panel in zip(parts.items(), chart.grid.flat, strict=False):
        curves = part.sensitivity(setting, measure, lower=lower, confidence=confidence)
        axes.refuse_crowd(len(curves))
        _draw_lines(panel, curves, rings=is_tuned)
        drawn += curves
        points = [
            point for curve in curves for point in np.array([curve.mean, curve.low, curve.high]).T[..., None]
        ]
        fixed = [each for each in part.values() if setting not in each.settings and each.has(measure)]
        for number, each in enumerate(fixed, len(curves)):
            text, mean = f"{literal(each.name)} (has no {literal(setting)})", each.mean(measure).estimate
            panel.axhline(mean, label=text, linewidth=1.4, **axes.style_of(number))
            points.append(np.array([[mean]]))
        panel.set(xlabel=literal(setting.removeprefix(OF_THE_ENV)), ylabel=axes.label_of(name))
        is_limited = chart.limit(panel, name, points)
        chart.mark_baselines(panel, _baselines(part, measure), stretch=not is_limited)
        chart.label(panel, problem * (len(parts) > 1))
    notes = [curve.note for curve in drawn if curve.note]
    if len(notes) > (1 if chart.is_small else 3):
        notes = [f"On {len(notes)} lines the best {setting} lies at the edge of the grid."]
    caption = [f"{_runs(study)} Bars: {drawn[0].label}." + " Rings: the best." * is_tuned, " ".join(notes)]
    caption += _left_out(study, measure)
    if any(_lacks_most_runs(curve).any() for curve in drawn):
        caption.append("Crosses, off the lines: means that leave out most runs.")
    return chart.finish(next(iter(parts)) * (len(parts) == 1), caption)


def _draw_lines(panel: Axes, curves: list[Sensitivity], *, rings: bool) -> None:
    values = list(dict.fromkeys(value for curve in curves for value in curve.values))
    numeric = all(isinstance(value, numbers.Real) and not isinstance(value, bool) for value in values)
    for curve, style in zip(curves, _styles(curves), strict=True):
        x = np.array(
            [value if numeric else literal(textwrap.fill(shown(value), 14)) for value in curve.values]
        )
        colour, few, best = style["color"], _lacks_most_runs(curve), curve.values.index(curve.best)
        bars = _bars(curve.mean, curve.low, curve.high)
        panel.errorbar(x, curve.mean, bars, color=colour, linestyle="none", capsize=2, linewidth=1)
        panel.plot(x, np.where(few, np.nan, curve.mean), label=literal(curve.name), **style)
        if few.any():
            panel.plot(x[few], curve.mean[few], "x", color=colour)
        if rings:
            size = 2.6 * style["markersize"]
            panel.plot([x[best]], [curve.mean[best]], "o", color=colour, fillstyle="none", markersize=size)
    if numeric and min(values) > 0 and _is_geometric(sorted(values)):
        panel.set_xscale("log")
        panel.minorticks_off()
    if numeric and len(values) <= 10:
        panel.set_xticks(values, [axes.number(float(f"{value:.3g}")) for value in values])
    panel.margins(x=0.05 if numeric else 0.15)


def _bars(mean: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.nan_to_num([mean - low, high - mean], posinf=0)


def _lacks_most_runs(curve: Sensitivity) -> np.ndarray:
    """True where most runs failed or diverged, so that the mean of the rest would mislead."""
    return (curve.counted > 0) & (curve.counted < 0.5)


def plot_means(
    study: Study, measure: Measure | None = None, *, confidence: float = 0.95, **layout: Unpack[Layout]
) -> Figure:
    """Each agent's mean of a measure, with its confidence interval.

    layout: as for `plot_curves`. `ylim` is the range of the measure, which here runs across the page.
    """
    measure = _measure(study, measure)
    everyone, name = [each for each in study.values() if each.has(measure)], name_of(measure)
    axes.refuse_crowd(len(everyone))
    chart = Chart(1, 1, layout, height=1.6 + 0.3 * len(everyone))
    panel, means = chart.grid[0, 0], [each.mean(measure, confidence) for each in everyone]
    points = [np.array(mean[:3])[:, None] for mean in means]
    for row, point in enumerate(points):
        panel.errorbar(
            point[0], [row], xerr=_bars(*point), marker="o", capsize=3, color=axes.style_of(row)["color"]
        )
    panel.set_yticks(range(len(everyone)), [literal(each.name) for each in everyone])
    panel.set(xlabel=axes.label_of(name), ylim=(len(everyone) - 0.4, -0.6))
    is_limited = chart.limit(panel, name, points, across=False)
    chart.mark_baselines(panel, _baselines(study, measure), across=False, stretch=not is_limited)
    low, high = panel.get_xlim()
    for row, mean in enumerate(means):
        if mean.estimate < low or mean.estimate > high:
            edge, arrow = (low, "<") if mean.estimate < low else (high, ">")
            panel.plot(edge, row, arrow, color=axes.style_of(row)["color"], clip_on=False, scalex=False)
    chart.label(panel, above=True)
    problems = list(study.split(lambda each: each.problem))
    caption = [f"{_runs(study)} Bars: {means[0].label}.", *_left_out(study, measure)]
    return chart.finish(problems[0] * (len(problems) == 1), caption)


def _baselines(study: Study, measure: Measure) -> list[dict[str, float]]:
    return [each.baselines(measure) for each in study.values() if isinstance(measure, str)]


def _styles(curves: list[Sensitivity]) -> Iterator[dict]:
    """With several agents, a colour for each, and dashes and markers for their other settings."""
    agents = [curve.agent for curve in curves]
    names = list(dict.fromkeys(agents))
    for number, agent in enumerate(agents):
        style, variant = axes.style_of(number), number
        if 1 < len(names) < len(agents):
            variant = agents[:number].count(agent)
            style = axes.style_of(names.index(agent)) | {"linestyle": axes.DASHES[variant % len(axes.DASHES)]}
        sizes = {
            "markersize": axes.preferred("lines.markersize", 4),
            "linewidth": axes.preferred("lines.linewidth", 1.4),
        }
        yield style | sizes | {"marker": axes.MARKERS[variant % len(axes.MARKERS)]}


def _settings(study: Study) -> set[str]:
    return {setting for each in study.values() for setting in each.settings}


def _values(study: Study, setting: str) -> set[str]:
    return {shown(each.settings[setting]) for each in study.values() if setting in each.settings}


def _measure(study: Study, measure: Measure | None) -> Measure:
    if not isinstance(study, Study):
        raise TypeError(f"this chart takes a Study, not {study!r:.60}")
    if not any(each.ok.any() for each in study.values()):
        raise ValueError("there is nothing to plot: no run was finished")
    return study.checked_measure(measure)


def _is_geometric(values: list[float]) -> bool:
    """Whether the values are spread more evenly on a logarithmic axis than on a linear one."""
    gaps, ratios = np.diff(values), np.diff(np.log(values))
    wide = len(values) > 2 and values[-1] >= 8 * values[0]
    return bool(wide and ratios.std() / ratios.mean() < gaps.std() / gaps.mean())


def _runs(study: Study) -> str:
    runs = axes.range_of([each.runs for each in study.values()])
    return f"{runs} runs of {study.plan.length:,} {study.plan.unit}."


def _left_out(study: Study, measure: Measure) -> list[str]:
    counts = {
        each.name: each.runs - (int(each.counted(measure).sum()) if each.has(measure) else 0)
        for each in study.values()
    }
    named = [f"{count:,} of {name}" for name, count in counts.items() if count]
    which = ", ".join(named) if len(named) <= 6 else f"{sum(counts.values()):,} in all"
    said = [f"Runs that failed, diverged or have no value are in no mean: {which}."] if named else []
    infinite = [
        name for name, each in study.items() if each.has(measure) and np.isinf(each.mean(measure).estimate)
    ]
    return said + ([f"The mean is infinite for {', '.join(infinite):.200}."] if infinite else [])
