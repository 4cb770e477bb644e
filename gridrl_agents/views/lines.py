"""Whatever can be plotted, as lines that each have their curves."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gridrl_agents.studies.comparison import Study
from gridrl_agents.studies.envs import EnvSource
from gridrl_agents.studies.plan import OF_THE_ENV, named
from gridrl_agents.studies.results import Results
from gridrl_agents.studies.scoring import Judge, return_baselines
from gridrl_agents.studies.statistics import Curve
from gridrl_agents.training import LiveRun, Run
from gridrl_envs import NoModelError, make

SCORED = {"greedy_value": "value", "value_error": "value_error", "optimal_share": "optimal_share"}
OneLine = Run | LiveRun | Sequence[Run] | Results | np.ndarray
Plottable = OneLine | Mapping[str, OneLine]


@dataclass(frozen=True)
class Line:
    name: str
    problem: str
    counted: int  # runs
    left_out: int
    curves: list[str]
    curve: Callable[..., Curve]  # of a name, with `band`, `confidence` and `smooth`
    baselines: Callable[[str], dict[str, float]]
    results: Results | None = None


def lines_of(source: Plottable, array_name: str) -> list[Line]:
    """An array has a single curve, which is given this name."""
    if isinstance(source, Study):  # each problem has its own panels, so names need not say it
        return [_of_results(_name_without_env(each), each) for each in source.values()]
    if isinstance(source, Mapping) and not source:
        raise ValueError("there is nothing to plot")
    if isinstance(source, Mapping):
        return [_line(str(name), each, array_name) for name, each in source.items()]
    return [_line(None, source, array_name)]


def _name_without_env(results: Results) -> str:
    own = {name: value for name, value in results.settings.items() if not name.startswith(OF_THE_ENV)}
    return named(results.agent, own)


def _line(name: str | None, source: object, array_name: str) -> Line:
    if isinstance(source, Results):
        return _of_results(name or source.name, source)
    given: list = list(source) if isinstance(source, list | tuple) else [source]
    runs = [run.snapshot(copy=False) if isinstance(run, LiveRun) else run for run in given]
    if runs and all(isinstance(run, Run) for run in runs):
        return _of_runs(name, runs)
    if not isinstance(source, np.ndarray | list | tuple):
        raise TypeError(
            f"plot_curves takes a Run, a list of Runs, a Study, an array or a dict, not {source!r:.60}"
        )
    try:
        values = np.array(source, np.float64, ndmin=2)
    except TypeError, ValueError:
        values = np.zeros(0)
    if values.ndim != 2 or not values.size:
        raise ValueError(f"{name or 'an array'} must be numbers of shape (runs, points), not {source!r:.60}")

    def curve(_: str, *, band: str, confidence: float, smooth: int) -> Curve:
        return Curve.of_runs(values, np.arange(1, values.shape[1] + 1), "episodes", band, confidence, smooth)

    return Line(name or "runs", "", len(values), 0, [array_name], curve, lambda _: {})


def _of_results(name: str, results: Results) -> Line:
    counted = int(results.ok.sum())
    curves, left_out = results.curves if counted else [], results.runs - counted
    return Line(name, results.problem, counted, left_out, curves, results.curve, results.baselines, results)


def _of_runs(name: str | None, runs: list[Run]) -> Line:
    first = runs[0]
    if name is None and any(run.agent != first.agent for run in runs):
        raise ValueError("a list of runs is averaged, but these have different agents; pass a dict by name")
    scored = [
        curve
        for curve, score in SCORED.items()
        if all(run.scores and not np.isnan(run.scores[score]).all() for run in runs)
    ]
    curves, how = ["returns", "lengths", *scored], (partial(_curve, runs), partial(_baselines, runs))
    return Line(name or first.agent_name, first.task.name, len(runs), 0, curves, *how)


def _curve(runs: list[Run], name: str, *, band: str, confidence: float, smooth: int) -> Curve:
    series = [run.scores[SCORED[name]] if name in SCORED else getattr(run, name) for run in runs]
    size = min(map(len, series))
    values, x, unit = np.array([each[:size] for each in series]), np.arange(1, size + 1), "episodes"
    if name in SCORED:  # scored every so many episodes, or every so many steps
        gaps = np.diff(runs[0].scores["episodes"][: size - 1], prepend=0)
        unit = "episodes" if gaps.all() and len(set(gaps)) <= 1 else "steps"
        x = runs[0].scores[unit][:size]
    return Curve.of_runs(values, x, unit, band, confidence, smooth)


def _baselines(runs: list[Run], name: str) -> dict[str, float]:
    run = runs[0]
    if name not in ("returns", "greedy_value") or any(run.task.difference(r.task) for r in runs):
        return {}
    try:
        model = run.task.need_model()
    except NoModelError:
        return {}
    if name == "returns":
        starts_anywhere = getattr(run.agent, "exploring_starts", False)
        return {} if starts_anywhere else return_baselines(model, run.task.time_limit)
    # A Run is scored with no time limit.
    env = EnvSource(make(model, max_episode_steps=-1), run.task.masks, 0)
    judge, is_average = Judge(env, run.gamma), getattr(run.agent, "average_reward", False) is True
    return judge.baselines(0) if not model.changes and judge.average == is_average else {}
