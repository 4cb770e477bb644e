"""Charts of one number for each agent and setting."""

from __future__ import annotations

import numbers
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gridrl_agents.studies.comparison import Sensitivity, Study
from gridrl_agents.studies.plan import shown
from gridrl_agents.views import axes
from gridrl_agents.views.curves import plot_curves
from gridrl_agents.views.output import literal
from gridrl_envs import checks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plot_study(study: Study, show: Any = None, **options: Any) -> Figure:
    """The chart that suits a study, or that suits `show`: a curve's name, or a measure's."""
    everyone = list(study.values())
    curves = {name for each in everyone for name in each.curves}
    varied = any(
        len({shown(each.settings[s]) for each in everyone if s in each.settings}) > 1
        for s in _settings(study)
    )
    gridded = varied and len({(each.agent, each.env) for each in everyone}) < len(everyone)
    if isinstance(show, str):
        checks.choice("curve or measure", show, sorted(curves.union(*(each.measures for each in everyone))))
    if (show is None and curves and not gridded) or (
        show is not None and (not isinstance(show, str) or show in curves)
    ):
        return plot_curves(study, show, **options)
    return (plot_sensitivity if gridded else plot_means)(study, measure=show, **options)


def plot_sensitivity(
    study: Study,
    setting: str | None = None,
    measure: str | None = None,
    *,
    lower: bool | None = None,
    confidence: float = 0.95,
    baselines: bool = True,
    title: str | None = None,
    ax: Any = None,
) -> Figure:
    """A measure against a setting of the grid, with a line for each agent and each choice of the others.

    measure: by default the online return or, for prediction, the final error. See `Results.measure`.
    lower: whether less is better, for marking the best.
    """
    measure = _measure(study, measure)
    setting = study.sensitivity(setting, measure, lower=lower)[0].setting
    envs = list(dict.fromkeys(each.env for each in study.values()))
    columns = min(len(envs), 2) if ax is None else len(envs)
    figure, grid = axes.new_axes(-(-len(envs) // columns), columns, ax, height=4.2)
    for unused in grid.flat[len(envs) :]:
        unused.set_visible(False)
    drawn: list[Sensitivity] = []
    for env, panel in zip(envs, grid.flat, strict=False):
        part = study.select(env=env)
        curves = part.sensitivity(setting, measure, lower=lower, confidence=confidence)
        axes.refuse_crowd(len(curves))
        _draw_lines(panel, curves)
        drawn += curves
        fixed = [each for each in part.values() if setting not in each.settings and measure in each.measures]
        for number, each in enumerate(fixed, len(curves)):
            text = f"{literal(each.name)} (has no {literal(setting)})"
            panel.axhline(each.mean(measure).estimate, label=text, linewidth=1.4, **axes.style_of(number))
        panel.set(xlabel=literal(setting), ylabel=axes.label_of(measure))
        if checks.flag("baselines", baselines):
            axes.draw_baselines(panel, axes.shared([each.baselines(measure) for each in part.values()]))
        if len(envs) > 1:
            panel.set_title(literal(env), fontsize=10)
        axes.draw_legend(panel)
    notes = [curve.note for curve in drawn if curve.note]
    if len(notes) > 3:
        notes = [f"On {len(notes)} lines the best {setting} lies at the edge of the grid."]
    caption = [f"{_runs(study)} Bars: {drawn[0].label}. Rings: the best.", " ".join(notes)]
    caption += _left_out(study, measure)
    if any(_of_few(curve).any() for curve in drawn):
        caption.append("Crosses, off the lines: means that leave out most runs.")
    return axes.finish(figure, grid, _title(study, title, ax), caption, own=ax is None)


def _draw_lines(panel: Axes, curves: list[Sensitivity]) -> None:
    values = list(dict.fromkeys(value for curve in curves for value in curve.values))
    numeric = all(isinstance(value, numbers.Real) and not isinstance(value, bool) for value in values)
    for curve, style in zip(curves, _styles(curves), strict=True):
        x = np.array(
            [value if numeric else literal(textwrap.fill(shown(value), 14)) for value in curve.values]
        )
        colour, few, best = style["color"], _of_few(curve), curve.values.index(curve.best)
        bars = np.nan_to_num([curve.mean - curve.low, curve.high - curve.mean])
        panel.errorbar(x, curve.mean, bars, color=colour, linestyle="none", capsize=2, linewidth=1)
        panel.plot(x, np.where(few, np.nan, curve.mean), label=literal(curve.name), linewidth=1.4, **style)
        if few.any():
            panel.plot(x[few], curve.mean[few], "x", color=colour)
        panel.plot([x[best]], [curve.mean[best]], "o", color=colour, fillstyle="none", markersize=11)
    if numeric and min(values) > 0 and _is_geometric(sorted(values)):
        panel.set_xscale("log")
        panel.minorticks_off()
    if numeric and len(values) <= 10:
        panel.set_xticks(values, [f"{value:.3g}" for value in values])
    panel.margins(x=0.05 if numeric else 0.15)


def _of_few(curve: Sensitivity) -> Any:
    """Where the mean of a few surviving runs would pass for that of them all."""
    return (curve.counted > 0) & (curve.counted < 0.5)


def plot_means(
    study: Study,
    measure: str | None = None,
    *,
    confidence: float = 0.95,
    baselines: bool = True,
    title: str | None = None,
    ax: Any = None,
) -> Figure:
    """Each agent's mean of a measure, with its confidence interval."""
    measure = _measure(study, measure)
    everyone = [each for each in study.values() if measure in each.measures]
    axes.refuse_crowd(len(everyone))
    figure, grid = axes.new_axes(1, 1, ax, height=1.6 + 0.3 * len(everyone))
    panel = grid[0, 0]
    for row, each in enumerate(everyone):
        mean, low, high, _, label = each.mean(measure, confidence)
        bar = np.nan_to_num([[mean - low], [high - mean]])
        panel.errorbar(mean, row, xerr=bar, marker="o", capsize=3, color=axes.style_of(row)["color"])
    panel.set_yticks(range(len(everyone)), [literal(each.name) for each in everyone])
    panel.set(xlabel=axes.label_of(measure), ylim=(len(everyone) - 0.4, -0.6))
    if checks.flag("baselines", baselines):
        axes.draw_baselines(panel, axes.shared([each.baselines(measure) for each in everyone]), across=False)
    axes.draw_legend(panel, above=True)
    caption = [f"{_runs(study)} Bars: {label}.", *_left_out(study, measure)]
    return axes.finish(figure, grid, _title(study, title, ax), caption, own=ax is None)


def _styles(curves: list[Sensitivity]) -> Iterator[dict[str, Any]]:
    """With several agents, a colour for each, and dashes and markers for their other settings."""
    agents = [curve.agent for curve in curves]
    names = list(dict.fromkeys(agents))
    for number, agent in enumerate(agents):
        style, variant = axes.style_of(number), number
        if 1 < len(names) < len(agents):
            variant = agents[:number].count(agent)
            style = axes.style_of(names.index(agent)) | {"linestyle": axes.DASHES[variant % len(axes.DASHES)]}
        yield style | {"marker": axes.MARKERS[variant % len(axes.MARKERS)], "markersize": 4}


def _settings(study: Study) -> set[str]:
    return {setting for each in study.values() for setting in each.settings}


def _measure(study: Study, measure: str | None) -> str:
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


def _title(study: Study, title: str | None, ax: Any) -> str | None:
    envs = {each.env for each in study.values()}
    return envs.pop() if title is None and ax is None and len(envs) == 1 else title


def _runs(study: Study) -> str:
    counts = [each.runs for each in study.values()]
    runs = f"{max(counts):,}" if min(counts) == max(counts) else f"{min(counts):,} to {max(counts):,}"
    return f"{runs} runs of {study.plan.length:,} {study.plan.unit}."


def _left_out(study: Study, measure: str) -> list[str]:
    counts = {
        each.name: each.runs - (int(each.counted(measure).sum()) if measure in each.measures else 0)
        for each in study.values()
    }
    named = [f"{count:,} of {name}" for name, count in counts.items() if count]
    which = ", ".join(named) if len(named) <= 6 else f"{sum(counts.values()):,} in all"
    why = "loop, failed or diverged" if measure == "greedy_value" else "failed, diverged or have no value"
    return [f"Runs that {why} are in no mean: {which}."] if named else []
