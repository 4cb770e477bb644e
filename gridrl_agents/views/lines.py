"""Whatever can be plotted, as lines that each have their curves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gridrl_agents.studies.comparison import Study
from gridrl_agents.studies.envs import EnvSource
from gridrl_agents.studies.results import Curve, Results
from gridrl_agents.studies.scoring import Judge, return_baselines
from gridrl_agents.studies.statistics import Moments, tolerance_interval
from gridrl_agents.training import LiveRun, Run
from gridrl_envs import NoModelError, make

SCORED = {"greedy_value": "value", "value_error": "value_error", "optimal_share": "optimal_share"}


@dataclass(frozen=True)
class Line:
    name: str
    env: str
    counted: int  # runs
    left_out: int
    curves: list[str]
    curve: Callable[..., Curve]
    baselines: Callable[[str], dict[str, float]]


def lines_of(source: Any) -> list[Line]:
    named = source.items() if isinstance(source, Mapping) else [(None, source)]
    # In a study each env has its own panels, so names need not say it.
    lines = [_line(name, each, short=isinstance(source, Study)) for name, each in named]
    if not lines:
        raise ValueError("there is nothing to plot")
    return lines


def _line(name: Any, source: Any, *, short: bool) -> Line:
    if isinstance(source, Results):
        name, counted = source.name if name is None else str(name), int(source.ok.sum())
        name = name.removesuffix(f" on {source.env}") if short else name
        curves = source.curves if counted else []
        return Line(name, source.env, counted, source.runs - counted, curves, source.curve, source.baselines)
    runs = list(source) if isinstance(source, list | tuple) else [source]
    runs = [run.snapshot(copy=False) if isinstance(run, LiveRun) else run for run in runs]
    if not runs or not all(isinstance(run, Run) for run in runs):
        raise TypeError(
            f"plot_curves takes a Run, a list of Runs, a Study or a dict of those, not {source!r:.60}"
        )
    first = runs[0]
    if name is None and any(run.agent != first.agent for run in runs):
        raise ValueError("a list of runs is averaged, but these have different agents; pass a dict by name")
    scored = [
        curve
        for curve, score in SCORED.items()
        if all(run.scores and not np.isnan(run.scores[score]).all() for run in runs)
    ]
    name, curves = first.agent_name if name is None else str(name), ["returns", "lengths", *scored]
    return Line(name, first.task.name, len(runs), 0, curves, partial(_curve, runs), partial(_baselines, runs))


def _curve(runs: list[Run], name: str, *, band: str, confidence: float) -> Curve:
    series = [run.scores[SCORED[name]] if name in SCORED else getattr(run, name) for run in runs]
    size = min(map(len, series))
    values, x, unit = np.array([each[:size] for each in series]), np.arange(1, size + 1), "episodes"
    if name in SCORED:  # scored every so many episodes, or every so many steps
        gaps = np.diff(runs[0].scores["episodes"][: size - 1], prepend=0)
        unit = "episodes" if gaps.all() and len(set(gaps)) <= 1 else "steps"
        x = runs[0].scores[unit][:size]
    mean, low, high, n, label = Moments.of(values).interval(confidence)
    if band == "tolerance":
        _, low, high, _, label = tolerance_interval(values, confidence=confidence)
    return Curve(x, mean, low, high, n, unit, label)


def _baselines(runs: list[Run], name: str) -> dict[str, float]:
    run = runs[0]
    if name not in ("returns", "greedy_value") or any(run.task.difference(r.task) for r in runs):
        return {}
    try:
        env = make(run.task.need_model(), max_episode_steps=run.task.time_limit or -1)
    except NoModelError:
        return {}
    if name == "greedy_value":
        return Judge(EnvSource(env, run.task.masks, 0), run.gamma).baselines
    anywhere = getattr(run.agent, "exploring_starts", False)
    return {} if anywhere else return_baselines(run.task.need_model(), run.task.time_limit)
