"""The arguments of `study`, checked and made into a plan."""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gridrl_agents.core.budget import Budget
from gridrl_agents.evaluation import outside
from gridrl_agents.rules import Algorithm, Predictor
from gridrl_agents.rules.mistakes import checked_algorithm
from gridrl_agents.studies.batch import COLUMN_NAMES, TABLE_NAMES
from gridrl_agents.studies.envs import EnvSource
from gridrl_agents.studies.metrics import METRICS, Metric
from gridrl_agents.studies.plan import KEEPS, Experiment, Label, Plan, shown
from gridrl_agents.studies.scoring import Judge
from gridrl_envs import checks

MOST_EXPERIMENTS = 10_000
MOST_CHECKPOINTS = 1_000_000
USUAL_CHECKPOINTS = 100
USUAL_BYTES, MOST_BYTES = 1 << 30, 8 << 30  # of results: unless `keep` asks for more, and even then
SUMMARY_BYTES = 64  # of one run


def experiments_of(
    agents: object, envs: object, grid: object, masks: bool, first_seed: int
) -> list[Experiment]:
    named, values = _named_agents(agents), _checked_grid(grid)
    given: Mapping = _checked_names("env", envs) if isinstance(envs, Mapping) else {"": envs}
    takes = {name: _settings_of(agent) for name, agent in named.items()}
    for setting in values:
        checks.choice("grid setting", setting, sorted(set().union(*takes.values())))
    grids = {name: {key: values[key] for key in values if key in takes[name]} for name in named}
    count = len(given) * sum(math.prod(map(len, each.values())) for each in grids.values())
    if count > MOST_EXPERIMENTS:
        raise ValueError(
            f"agents, envs and grid make {count:,} combinations; the limit is {MOST_EXPERIMENTS:,}"
        )
    experiments, judge_of = [], functools.cache(Judge)  # agents with the same discount share one
    for where, env in given.items():
        source = EnvSource(env, masks, first_seed)
        for name, agent in named.items():
            for settings in _combinations(grids[name]):
                words = [name, *(f"{setting}={shown(value)}" for setting, value in settings.items())]
                words += ["on", where] if len(given) > 1 else []
                label = Label(
                    " ".join(words), name, where or source.task.name, settings, isinstance(agent, Predictor)
                )
                changed = _with(agent, settings)
                own = changed.gamma if isinstance(changed, Algorithm) else None
                experiments.append(
                    Experiment(
                        label, changed, source, judge_of(source, source.task.gamma if own is None else own)
                    )
                )
    _refuse_twins("results", [each.label.name for each in experiments])
    return experiments


def _combinations(grid: dict[str, list]) -> list[dict[str, object]]:
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def _named_agents(agents: object) -> dict[str, object]:
    if not isinstance(agents, Mapping):
        listed = list(agents) if isinstance(agents, list | tuple) else [agents]
        names = [getattr(agent, "__name__", type(agent).__name__) for agent in listed]
        _refuse_twins("agents", names)
        agents = dict(zip(names, listed, strict=True))
    for agent in _checked_names("agent", agents).values():
        ours = isinstance(agent, Algorithm) or (isinstance(agent, type) and issubclass(agent, Algorithm))
        (checked_algorithm if ours else outside.checked_learner)(agent)
    return dict(agents)


def _checked_names(what: str, named: Mapping) -> Mapping:
    if not named:
        raise ValueError(f"give at least one {what}")
    for name in named:
        if not isinstance(name, str) or not name.strip():
            raise TypeError(f"the name of each {what} must be text, not {name!r:.60}")
    return named


def _refuse_twins(what: str, names: list[str]) -> None:
    if len(set(names)) < len(names):
        twin = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"two {what} would both be called {twin!r}; give each its own name or settings")


def _checked_grid(grid: object) -> dict[str, list]:
    if not isinstance(grid, Mapping | None):
        raise TypeError(f'grid must be like {{"alpha": [0.1, 0.5]}}, not {grid!r:.60}')
    checked = {}
    for setting, values in (grid or {}).items():
        values = values.tolist() if isinstance(values, np.ndarray) and values.ndim < 2 else values
        if not isinstance(values, list | tuple | range | np.ndarray):
            raise TypeError(f"the grid needs a list of values for {setting}, not {values!r:.60}")
        checks.integer(f"the number of values for {setting}", len(values), 1, MOST_EXPERIMENTS)
        checked[setting] = [value.item() if isinstance(value, np.generic) else value for value in values]
    return checked


def _settings_of(agent: object) -> set[str]:
    return set(agent.settings) if isinstance(agent, Algorithm) else outside.settings_of(agent)


def _with(agent: Any, settings: dict[str, object]) -> object:
    if not settings:
        return agent
    return agent.replace(**settings) if isinstance(agent, Algorithm) else functools.partial(agent, **settings)


def checked_metrics(metrics: Any, experiments: list[Experiment]) -> dict[str, Metric]:
    if not isinstance(metrics, Mapping):
        listed = [] if metrics is None else metrics if isinstance(metrics, list | tuple) else [metrics]
        names = [getattr(getattr(metric, "function", metric), "__name__", metric) for metric in listed]
        _refuse_twins("metrics", names)
        metrics = dict(zip(names, listed, strict=True))
    checked = {}
    for name, metric in (_checked_names("metric", metrics) if metrics else {}).items():
        if _is_taken(name, metrics) or (name in METRICS and metric != name):
            raise ValueError(f"a study measures {name!r} by itself; give your metric another name")
        if isinstance(metric, str):
            metric = METRICS[checks.choice("metric", metric, METRICS)]
            if lacking := [each.label.env for each in experiments if each.judge.env.task.model is None]:
                raise ValueError(f"the metric {name!r} needs the exact answer, but {lacking[0]} has no Model")
        elif not (isinstance(metric, Metric) or callable(metric)):
            raise TypeError(f"the metric {name!r} must be a function of a run, not {metric!r:.60}")
        checked[name] = metric if isinstance(metric, Metric) else Metric(metric)
    return checked


def _is_taken(name: str, metrics: Mapping) -> bool:
    """By a column that a study makes, perhaps from another metric."""
    stem, _, end = name.rpartition("_")
    return (
        name in (*COLUMN_NAMES, *TABLE_NAMES)
        or name.startswith("curve.")
        or (name.startswith("mean_") and name.removeprefix("mean_") in metrics)
        or (end in ("low", "high") and stem in (*metrics, *METRICS, *COLUMN_NAMES))
    )


def checked_checkpoints(checkpoints: object, budget: Budget, *, needed: bool) -> tuple[int, ...]:
    end = getattr(budget, budget.unit)
    if checkpoints is None:
        if not needed:
            return ()
        checkpoints = math.ceil(end / USUAL_CHECKPOINTS)
    if not isinstance(checkpoints, list | tuple | range | np.ndarray):
        every = checks.integer("checkpoints", checkpoints, 1)
        checkpoints = range(every, end, every)
    if len(checkpoints[: MOST_CHECKPOINTS + 1]) > MOST_CHECKPOINTS:
        raise ValueError(f"the number of checkpoints must be at most {MOST_CHECKPOINTS:,}")
    return tuple(sorted({end, *(checks.integer("a checkpoint", at, 0, end) for at in checkpoints)}))


def checked_keep(keep: str | None, experiments: list[Experiment], plan: Plan) -> str:
    """`keep` if the results will fit in memory, and by default the most, short of tables, that fits well."""
    curves = 2 * plan.most_episodes + len(plan.checkpoints) * (len(plan.metrics) + 3)
    needs = {"summary": len(experiments) * plan.runs * (SUMMARY_BYTES + 16 * len(plan.metrics))}
    needs["curves"] = needs["summary"] + len(experiments) * 24 * curves
    policies = sum(each.env.task.model.n_states for each in experiments if each.env.task.model)
    needs["episodes"] = needs["summary"] + plan.runs * (len(experiments) * 8 * curves + policies)
    needs["tables"] = needs["episodes"] + plan.runs * sum(each.needs.table_bytes for each in experiments)
    if keep is None:
        keep = next((level for level in ("episodes", "curves") if needs[level] <= USUAL_BYTES), "summary")
    if needs[checks.choice("keep", keep, KEEPS)] > MOST_BYTES:
        fitting = [level for level in KEEPS if needs[level] <= MOST_BYTES]
        advice = f'Use keep="{fitting[-1]}"' if fitting else "Use fewer runs"
        raise ValueError(
            f'keep="{keep}" would need about {needs[keep] >> 30:,} GiB of memory, and the limit is '
            f"{MOST_BYTES >> 30} GiB. {advice}"
        )
    return keep
