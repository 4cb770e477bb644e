"""What a study is to run: its arguments checked, and its runs cut into batches."""

import functools
import inspect
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.algorithms import Algorithm, Predictor
from gridrl_agents.compiler import is_ours
from gridrl_agents.schedules import Schedule
from gridrl_agents.studies.metrics import METRICS, Metric
from gridrl_agents.studies.outside import checked_learner
from gridrl_agents.studies.part import STATUSES
from gridrl_agents.studies.places import Place
from gridrl_agents.training.drivers import CompiledDriver
from gridrl_agents.training.runs import Runs, checked_algorithm
from gridrl_agents.training.scoring import Scorer
from gridrl_envs import checks, sampling

KEEPS = ("summary", "curves", "episodes", "tables")  # each keeps all that those before it do
SEEDS = 2**32  # NumPy's global generator, and so many a library, takes no larger seed
MOST_RUNS = 100_000_000
MOST_ARMS = 10_000
MOST_CHECKPOINTS = 1_000_000
USUAL_CHECKPOINTS = 100
USUAL_BYTES, MOST_BYTES = 1 << 30, 8 << 30  # of results: unless `keep` asks for more, and even then
BATCH_BYTES, BATCH_STEPS = 12 << 20, 50_000_000  # at most
USUAL_BATCHES, FEWEST_BATCHES = 24, 4  # in a short study
PAUSE_STEPS = 100_000  # between checkpoints, over a batch's runs, for a pause to cost little
SUMMARY_BYTES = 64  # of one run
COLUMN_NAMES = {  # of results and their CSV files
    *("name", "agent", "env", "runs", "seed", "status", "episode", "step", "return", "length", *STATUSES),
    *("mean_return", "mean_length", "total_reward", "last_return", "steps", "episodes", "cut_off", "optimal"),
    *("curve", "unit", "at", "mean", "low", "high"),
}
TABLE_NAMES = ("returns", "lengths", "q", "v", "policy")


class Label(NamedTuple):
    """Which agent, with which settings from the grid, on which env."""

    name: str
    agent: str
    env: str
    settings: dict[str, Any]
    predicts: bool  # it learns the values of a given policy


@dataclass(frozen=True)
class Protocol:
    """What is the same for every run: the budget, and what is measured and kept."""

    runs: int
    first_seed: int
    episodes: int | None
    steps: int | None
    checkpoints: tuple[int, ...]  # empty, or ending with the budget
    metrics: Mapping[str, Any]
    keep: str
    score: bool

    @property
    def unit(self) -> str:
        """What checkpoints count."""
        return "steps" if self.episodes is None else "episodes"

    def keeps(self, level: str) -> bool:
        return KEEPS.index(self.keep) >= KEEPS.index(level)

    def seeds(self, first: int, end: int) -> NDArray[np.int64]:
        return (self.first_seed + np.arange(first, end)) % SEEDS

    def totals(self) -> Iterator[tuple[int | None, int | None]]:
        """The steps and episodes at which to pause."""
        for point in self.checkpoints or [getattr(self, self.unit)]:
            yield (point, None) if self.episodes is None else (self.steps, point)

    @property
    def most_episodes(self) -> int:
        """A generous guess, if the budget is in steps."""
        return min(self.episodes or MOST_RUNS * 2, self.steps // 4 + 1 if self.steps else MOST_RUNS * 2)


@dataclass(frozen=True, eq=False)
class Arm:
    """One agent with one choice of settings on one env."""

    label: Label
    agent: Any
    place: Place
    _scorers: dict[Place, Scorer | None] = field(default_factory=dict)

    def __reduce__(self) -> Any:
        return Arm, (self.label, self.agent, self.place)

    @property
    def is_ours(self) -> bool:
        return isinstance(self.agent, Algorithm)

    @property
    def predicts(self) -> bool:
        return self.label.predicts

    @cached_property
    def _trial(self) -> tuple[bool, int]:
        """Whether the compiled loop serves, and a run's bytes. Settings that misfit the env raise here."""
        if not self.is_ours:
            return False, 0
        runs = Runs(self.agent, self.place.task, [0])
        size = sum(runs.agents[name].nbytes for name in runs.agents.fills) + runs.agents.records.nbytes
        if runs.task.model is None:
            return False, size
        driver = CompiledDriver(runs)
        return is_ours(type(self.agent)) or driver.is_possible, size

    @property
    def is_compiled(self) -> bool:
        return self._trial[0]

    @property
    def table_bytes(self) -> int:
        return self._trial[1]

    def scorer(self, place: Place) -> Scorer | None:
        """For `place`, which is the arm's own unless each run has another."""
        if place in self._scorers:
            return self._scorers[place]
        if self.predicts:
            runs = Runs(self.agent, place.task, [0])
            scorer = place.scorer(runs.gamma, runs.agents["guide"])
        elif self.is_ours and self.agent.gamma is not None:
            scorer = place.scorer(self.agent.gamma)
        else:
            scorer = place.scorer(place.gamma)
        return self._scorers.setdefault(place, scorer) if place is self.place else scorer

    def batch_size(self, protocol: Protocol, arms: int) -> int:
        """Runs to a batch. It must not depend on the workers, since sums are rounded batch by batch."""
        steps = min(protocol.steps or math.inf, (protocol.episodes or math.inf) * self.place.usual_length)
        size = self.table_bytes + 17 * protocol.most_episodes
        size += 8 * len(protocol.checkpoints) * (len(protocol.metrics) + 4)
        slowness = 1 if self.is_compiled else 200
        most = min(BATCH_BYTES / size, BATCH_STEPS / (steps * slowness + 100_000 * self.place.varies))
        batches, pauses = float(USUAL_BATCHES), len(protocol.checkpoints)
        if pauses > 10:  # each batch pays for each pause in Python, so a short study is cut up less
            batches = min(
                batches, max(FEWEST_BATCHES, protocol.runs * arms * steps * slowness / (pauses * PAUSE_STEPS))
            )
        return max(1, min(int(most), math.ceil(protocol.runs * arms / batches), protocol.runs))


def first_seed_of(seed: int) -> int:
    """Seed 0 runs the seeds 0, 1, 2 and so on; any other starts far away, so that studies do not overlap."""
    return int(sampling.bits(seed)) >> 32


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


def shown(value: Any) -> str:
    """A setting's value, as it appears in a name."""
    if isinstance(value, Schedule):
        return re.sub(r"start=|end=|, unit='episodes'", "", repr(value))
    return f"{value:.12g}" if isinstance(value, float) else " ".join(str(value).split())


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
        taken = (
            name in (*COLUMN_NAMES, *TABLE_NAMES)
            or name.startswith("curve.")
            or (name in METRICS and metric != name)
        )
        if taken or (name.startswith("mean_") and name[5:] in metrics):
            raise ValueError(f"a study measures {name!r} by itself; give your metric another name")
        if isinstance(metric, str):
            metric = METRICS[checks.choice("metric", metric, METRICS)]
            if lacking := [arm.label.env for arm in arms if arm.place.model is None]:
                raise ValueError(f"the metric {name!r} needs the exact answer, but {lacking[0]} has no Model")
        elif not (isinstance(metric, Metric) or callable(metric)):
            raise TypeError(f"the metric {name!r} must be a function of a run, not {metric!r:.60}")
        checked[name] = metric if isinstance(metric, Metric) else Metric(metric)
    return checked


def checked_checkpoints(checkpoints: Any, budget: int, *, needed: bool) -> tuple[int, ...]:
    if checkpoints is None:
        if not needed:
            return ()
        checkpoints = math.ceil(budget / USUAL_CHECKPOINTS)
    if not isinstance(checkpoints, list | tuple | range | np.ndarray):
        every = checks.integer("checkpoints", checkpoints, 1)
        checkpoints = range(every, budget, every)
    checks.integer("the number of checkpoints", len(checkpoints), 0, MOST_CHECKPOINTS)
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
