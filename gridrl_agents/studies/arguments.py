"""The arguments of `study`, checked and made into a plan."""

import functools
import inspect
import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gridrl_agents.evaluation.outside import checked_learner
from gridrl_agents.rules import Algorithm, Predictor
from gridrl_agents.rules.mistakes import checked_algorithm
from gridrl_agents.studies.metrics import METRICS, Metric
from gridrl_agents.studies.places import Place
from gridrl_agents.studies.plan import COLUMN_NAMES, KEEPS, TABLE_NAMES, Arm, Label, Protocol, shown
from gridrl_envs import checks

MOST_ARMS = 10_000
MOST_CHECKPOINTS = 1_000_000
USUAL_CHECKPOINTS = 100
USUAL_BYTES, MOST_BYTES = 1 << 30, 8 << 30  # of results: unless `keep` asks for more, and even then
SUMMARY_BYTES = 64  # of one run


def arms_of(agents: Any, envs: Any, grid: Any, masks: bool, first_seed: int) -> list[Arm]:
    agents, grid = _named_agents(agents), _checked_grid(grid)
    places = {
        name: Place(env, masks, first_seed)
        for name, env in (_checked_names("env", envs) if isinstance(envs, Mapping) else {"": envs}).items()
    }
    takes = {name: _settings_of(agent) for name, agent in agents.items()}
    for setting in grid:
        checks.choice("grid setting", setting, sorted(set().union(*takes.values())))
    varied = {name: [setting for setting in grid if setting in takes[name]] for name in agents}
    count = len(places) * sum(math.prod(len(grid[setting]) for setting in some) for some in varied.values())
    if count > MOST_ARMS:
        raise ValueError(f"agents, envs and grid make {count:,} combinations; the limit is {MOST_ARMS:,}")
    arms = []
    for (where, place), (name, agent) in itertools.product(places.items(), agents.items()):
        env_name = where or _env_name(place.sample)
        for values in itertools.product(*(grid[setting] for setting in varied[name])):
            settings = dict(zip(varied[name], values, strict=True))
            words = [name, *(f"{setting}={shown(value)}" for setting, value in settings.items())]
            words += ["on", where] if len(places) > 1 else []
            label = Label(" ".join(words), name, env_name, settings, isinstance(agent, Predictor))
            arms.append(Arm(label, _with(agent, settings), place))
    _refuse_twins("results", [arm.label.name for arm in arms])
    return arms


def _env_name(env: Any) -> str:
    return str(env.unwrapped.spec.id if env.unwrapped.spec else type(env.unwrapped).__name__)


def _named_agents(agents: Any) -> dict[str, Any]:
    if not isinstance(agents, Mapping):
        listed = list(agents) if isinstance(agents, list | tuple) else [agents]
        names = [getattr(agent, "__name__", type(agent).__name__) for agent in listed]
        _refuse_twins("agents", names)
        agents = dict(zip(names, listed, strict=True))
    for agent in _checked_names("agent", agents).values():
        ours = isinstance(agent, Algorithm) or (isinstance(agent, type) and issubclass(agent, Algorithm))
        (checked_algorithm if ours else checked_learner)(agent)
    return dict(agents)


def _checked_names(what: str, named: Mapping[Any, Any]) -> Mapping[str, Any]:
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


def _checked_grid(grid: Any) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping | None):
        raise TypeError(f'grid must be like {{"alpha": [0.1, 0.5]}}, not {grid!r:.60}')
    checked = {}
    for setting, values in (grid or {}).items():
        values = values.tolist() if isinstance(values, np.ndarray) and values.ndim < 2 else values
        if not isinstance(values, list | tuple | range | np.ndarray):
            raise TypeError(f"the grid needs a list of values for {setting}, not {values!r:.60}")
        checks.integer(f"the number of values for {setting}", len(values), 1, MOST_ARMS)
        checked[setting] = [value.item() if isinstance(value, np.generic) else value for value in values]
    return checked


def _settings_of(agent: Any) -> set[str]:
    if isinstance(agent, Algorithm):
        return set(agent.settings)
    makes = isinstance(agent, type) or (callable(agent) and not hasattr(agent, "act"))
    return set(inspect.signature(agent).parameters) - {"env", "seed"} if makes else set()


def _with(agent: Any, settings: dict[str, Any]) -> Any:
    if not settings:
        return agent
    return agent.replace(**settings) if isinstance(agent, Algorithm) else functools.partial(agent, **settings)


def checked_metrics(metrics: Any, arms: list[Arm]) -> dict[str, Metric]:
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
            if lacking := [arm.label.env for arm in arms if arm.place.model is None]:
                raise ValueError(f"the metric {name!r} needs the exact answer, but {lacking[0]} has no Model")
        elif not (isinstance(metric, Metric) or callable(metric)):
            raise TypeError(f"the metric {name!r} must be a function of a run, not {metric!r:.60}")
        checked[name] = metric if isinstance(metric, Metric) else Metric(metric)
    return checked


def _is_taken(name: str, metrics: Mapping[str, Any]) -> bool:
    """By a column that a study makes, perhaps from another metric."""
    stem, _, end = name.rpartition("_")
    return (
        name in (*COLUMN_NAMES, *TABLE_NAMES)
        or name.startswith("curve.")
        or (name.startswith("mean_") and name.removeprefix("mean_") in metrics)
        or (end in ("low", "high") and stem in (*metrics, *METRICS, *COLUMN_NAMES))
    )


def checked_checkpoints(checkpoints: Any, budget: int, *, needed: bool) -> tuple[int, ...]:
    if checkpoints is None:
        if not needed:
            return ()
        checkpoints = math.ceil(budget / USUAL_CHECKPOINTS)
    if not isinstance(checkpoints, list | tuple | range | np.ndarray):
        every = checks.integer("checkpoints", checkpoints, 1)
        checkpoints = range(every, budget, every)
    if len(checkpoints[: MOST_CHECKPOINTS + 1]) > MOST_CHECKPOINTS:
        raise ValueError(f"the number of checkpoints must be at most {MOST_CHECKPOINTS:,}")
    return tuple(sorted({budget, *(checks.integer("a checkpoint", at, 0, budget) for at in checkpoints)}))


def checked_keep(keep: Any, arms: list[Arm], protocol: Protocol) -> str:
    """`keep` if the results will fit in memory, and by default the most, short of tables, that fits well."""
    curves = 2 * protocol.most_episodes + len(protocol.checkpoints) * (len(protocol.metrics) + 3)
    needs = {"summary": len(arms) * protocol.runs * (SUMMARY_BYTES + 16 * len(protocol.metrics))}
    needs["curves"] = needs["summary"] + len(arms) * 24 * curves
    policies = sum(arm.place.model.n_states for arm in arms if arm.place.model)
    needs["episodes"] = needs["summary"] + protocol.runs * (len(arms) * 8 * curves + policies)
    needs["tables"] = needs["episodes"] + protocol.runs * sum(arm.table_bytes for arm in arms)
    if keep is None:
        keep = next((level for level in ("episodes", "curves") if needs[level] <= USUAL_BYTES), "summary")
    if needs[checks.choice("keep", keep, KEEPS)] > MOST_BYTES:
        fitting = [level for level in KEEPS if needs[level] <= MOST_BYTES]
        advice = f'Use keep="{fitting[-1]}"' if fitting else "Use fewer runs"
        raise ValueError(
            f'keep="{keep}" would need about {needs[keep] >> 30:,} GiB of memory, and the limit is '
            f"{MOST_BYTES >> 30} GiB. {advice}"
        )
    return str(keep)
