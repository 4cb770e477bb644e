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
from gridrl_agents.studies.plan import KEEPS, OF_THE_ENV, Experiment, Label, Plan, named
from gridrl_agents.studies.scoring import Judge
from gridrl_envs import checks

MOST_EXPERIMENTS = 10_000
MOST_CHECKPOINTS = 1_000_000
USUAL_CHECKPOINTS = 100
USUAL_BYTES, MOST_BYTES = 1 << 30, 8 << 30  # the most that results take by default, and at all
SUMMARY_BYTES = 64  # of one run


def experiments_of(
    agents: object,
    envs: object,
    grid: object,
    masks: bool,
    first_seed: int,
    gamma: float | None = None,
    score_on: object = None,
) -> list[Experiment]:
    """Every agent, with every choice of its settings, on every env."""
    agents = _named_agents(agents)
    given: Mapping = _checked_names("env", envs) if isinstance(envs, Mapping) else {"": envs}
    grids, env_grid = _grids(grid, agents)
    count = len(given) * _size(env_grid) * sum(map(_size, grids.values()))
    if count > MOST_EXPERIMENTS:
        raise ValueError(
            f"agents, envs and grid make {count:,} combinations; the limit is {MOST_EXPERIMENTS:,}"
        )
    learners = [
        (name, each, _with(agents[name], each)) for name in agents for each in _combinations(grids[name])
    ]
    others: Mapping = score_on if isinstance(score_on, Mapping) else dict.fromkeys(given, score_on)
    for where in others:
        checks.choice("env in score_on", where, given)
    experiments = []
    for where, env in given.items():
        as_given = EnvSource(env, masks, first_seed)
        scored_on = None if others.get(where) is None else EnvSource(others[where], masks, first_seed)
        for arguments in _combinations(env_grid):
            source = as_given.changed(
                {key.removeprefix(OF_THE_ENV): value for key, value in arguments.items()}
            )
            judge = _judge(source, scored_on or source, [learner for *_, learner in learners], gamma)
            for name, settings, learner in learners:
                varied = settings | arguments
                full = named(name, varied) + (f" on {where}" if len(given) > 1 else "")
                label = Label(full, name, where or source.task.name, varied, isinstance(learner, Predictor))
                experiments.append(Experiment(label, learner, source, judge))
    _refuse_twins("results", [each.label.name for each in experiments])
    return experiments


def _judge(trained_on: EnvSource, scored_on: EnvSource, learners: list, gamma: float | None) -> Judge:
    """All agents are scored at one discount: `gamma`, or the one that they share, or else the env's."""
    ours, task = [each for each in learners if isinstance(each, Algorithm)], scored_on.task
    if scored_on is not trained_on:
        if task.model is None:
            raise ValueError(f"score_on needs an env with a Model, but {task.why_no_model}")
        trained = trained_on.task
        if ours and (task.observations, task.actions) != (trained.observations, trained.actions):
            raise ValueError(
                "score_on must have the spaces of the env that is trained on, to share its tables"
            )
    if gamma is not None:
        return Judge(scored_on, checks.number("gamma", gamma, 0, 1))
    discounted = [each for each in ours if each.average_reward is not True]
    gammas = {trained_on.task.gamma if each.gamma is None else each.gamma for each in discounted}
    gammas = gammas or ({1.0} if ours else set())
    return Judge(scored_on, gammas.pop() if len(gammas) == 1 else task.gamma, len(discounted) < len(ours))


def _grids(grid: object, agents: dict[str, object]) -> tuple[dict[str, dict[str, list]], dict[str, list]]:
    """The values to try for each agent, and for the env."""
    if not isinstance(grid, Mapping | None):
        raise TypeError(f'grid must be like {{"alpha": [0.1, 0.5]}}, not {grid!r:.60}')
    takes = {name: _settings_of(agent) for name, agent in agents.items()}
    grids: dict[str, dict[str, list]] = {name: {} for name in agents}
    env_grid = {}
    for key, values in (grid or {}).items():
        if isinstance(values, Mapping):
            checks.choice("agent in the grid", key, agents)
            for setting in values:
                checks.choice(f"setting of {key}", setting, sorted(takes[key]))
                grids[key][setting] = _checked_values(setting, values[setting])
        elif str(key).startswith(OF_THE_ENV):
            env_grid[key] = _checked_values(key, values)
        else:
            checks.choice("grid setting", key, sorted(set().union(*takes.values())))
            for name in (name for name in agents if key in takes[name]):
                grids[name].setdefault(key, _checked_values(key, values))  # an agent's own values come first
    return grids, env_grid


def _size(grid: dict[str, list]) -> int:
    return math.prod(map(len, grid.values()))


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
        (checked_algorithm if ours else outside.check_learner)(agent)
    return dict(agents)


def _checked_names(what: str, given: Mapping) -> Mapping:
    if not given:
        raise ValueError(f"give at least one {what}")
    for name in given:
        if not isinstance(name, str) or not name.strip():
            raise TypeError(f"the name of each {what} must be text, not {name!r:.60}")
    return given


def _refuse_twins(what: str, names: list[str]) -> None:
    if len(set(names)) < len(names):
        twin = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"two {what} would both be called {twin!r}; give each its own name or settings")


def _checked_values(setting: str, values: object) -> list:
    values = values.tolist() if isinstance(values, np.ndarray) and values.ndim < 2 else values
    if not isinstance(values, list | tuple | range | np.ndarray):
        raise TypeError(f"the grid needs a list of values for {setting}, not {values!r:.60}")
    checks.integer(f"the number of values for {setting}", len(values), 1, MOST_EXPERIMENTS)
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def _settings_of(agent: object) -> set[str]:
    return set(agent.settings) if isinstance(agent, Algorithm) else outside.settings_of(agent)


def _with(agent: Any, settings: dict[str, object]) -> object:
    if not settings:
        return agent
    return agent.replace(**settings) if isinstance(agent, Algorithm) else functools.partial(agent, **settings)


def checked_metrics(metrics: Any, experiments: list[Experiment]) -> dict[str, Metric | None]:
    if not isinstance(metrics, Mapping):
        listed = [] if metrics is None else metrics if isinstance(metrics, list | tuple) else [metrics]
        names = [getattr(getattr(metric, "function", metric), "__name__", metric) for metric in listed]
        _refuse_twins("metrics", names)
        metrics = dict(zip(names, listed, strict=True))
    checked: dict[str, Metric | None] = {}
    for name, metric in (_checked_names("metric", metrics) if metrics else {}).items():
        if _is_taken(name, metrics) or (METRICS.get(name) and metric != name):
            raise ValueError(f"a study measures {name!r} by itself; give your metric another name")
        if metric == "regret":
            checked[checks.choice("name for the regret", name, ["regret"])] = None
            continue
        if isinstance(metric, str):
            metric = METRICS[checks.choice("metric", metric, METRICS)]
            if lacking := [each.label.env for each in experiments if each.judge.env.task.model is None]:
                raise ValueError(f"the metric {name!r} needs the exact answer, but {lacking[0]} has no Model")
        elif not (isinstance(metric, Metric) or callable(metric)):
            raise TypeError(f"the metric {name!r} must be a function of a run, not {metric!r:.60}")
        checked[name] = metric if isinstance(metric, Metric) else Metric(metric)
    return checked


def _is_taken(name: str, metrics: Mapping) -> bool:
    """Whether a study makes a column of this name by itself, perhaps from another metric."""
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


def check_regret(experiments: list[Experiment], plan: Plan) -> None:
    for each in experiments if plan.lists_regret else ():
        if isinstance(why := each.optimum(plan), str):
            raise ValueError(f"{each.label.name} can have no regret on {each.label.env}: {why}")


def checked_keep(keep: str | None, experiments: list[Experiment], plan: Plan) -> str:
    """`keep`, if its results fit in memory. The default is the fullest level below "tables" that is small."""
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
