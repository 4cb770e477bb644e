"""What a study is to run: what all runs share, each agent on each env, and the size of their batches."""

import hashlib
import inspect
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.compiler import is_ours
from gridrl_agents.core.budget import MOST_EPISODES, NEVER, Budget
from gridrl_agents.core.schedules import Schedule
from gridrl_agents.rules import Algorithm
from gridrl_agents.studies.envs import EnvSource
from gridrl_agents.studies.metrics import Metric
from gridrl_agents.studies.scoring import (
    Judge,
    Optimum,
    Scoring,
    is_quick_to_solve,
    optimum_of,
    return_baselines,
)
from gridrl_agents.training.engine import CompiledDriver, Engine

KEEPS = ("summary", "curves", "episodes", "tables")  # each keeps all that those before it do
SEEDS = 2**32  # NumPy's global generator, and so many a library, takes no larger seed
MOST_RUNS = 100_000_000
BATCH_BYTES, BATCH_STEPS = 12 << 20, 50_000_000  # at most
USUAL_BATCHES, FEWEST_BATCHES = 24, 4  # in a short study, and in a very short one
# Python's work for a batch, and for each of its checkpoints, is small beside this many compiled steps.
START_STEPS, PAUSE_STEPS = 600_000, 100_000
OF_THE_ENV = "env."  # begins the name of a setting in the grid that is an argument of the env
FEW_RUNS = 4  # the fewest in a batch, if there are enough: the compiled loop takes them in pairs


class Label(NamedTuple):
    """Which agent, with which settings from the grid, on which env."""

    name: str
    agent: str
    env: str
    settings: dict[str, Any]
    predicts: bool  # it learns the values of a given policy

    @property
    def problem(self) -> str:
        """The env with its arguments from the grid. Only results on the same problem are compared."""
        return named(
            self.env, {key: value for key, value in self.settings.items() if key.startswith(OF_THE_ENV)}
        )


@dataclass(frozen=True)
class Plan:
    """What is the same for every run: the budget, and what is measured and kept."""

    runs: int
    first_seed: int
    budget: Budget
    checkpoints: tuple[int, ...]  # empty, or ending with the budget
    metrics: Mapping[str, Metric | None]  # a loaded study has only their names
    keep: str
    score: bool

    @property
    def unit(self) -> str:
        """What checkpoints count."""
        return self.budget.unit

    @property
    def length(self) -> int:
        """The budget, in that unit."""
        return getattr(self.budget, self.unit)

    @property
    def lists_regret(self) -> bool:
        """Whether the built-in regret is among the metrics."""
        return "regret" in self.metrics and self.metrics["regret"] is None

    def keeps(self, level: str) -> bool:
        return KEEPS.index(self.keep) >= KEEPS.index(level)

    def seeds(self, runs: Sequence[int] | np.ndarray) -> NDArray[np.int64]:
        return (self.first_seed + np.asarray(runs, np.int64)) % SEEDS

    def pauses(self) -> list[Budget]:
        """The totals at which to measure, or else just the end."""
        return [self.budget._replace(**{self.unit: at}) for at in self.checkpoints] or [self.budget]

    @staticmethod
    def clock(pause: Budget) -> int:
        """On a map that changes, all runs are scored on the one in force after this many steps."""
        return NEVER if pause.steps is None else pause.steps

    @property
    def most_episodes(self) -> int:
        """A generous guess, if the budget is in steps."""
        episodes, steps = self.budget
        return min(episodes or MOST_EPISODES, steps // 4 + 1 if steps else MOST_EPISODES)


class Needs(NamedTuple):
    """What it takes to run an experiment."""

    is_compiled: bool = False
    table_bytes: int = 0  # of one run
    is_stochastic: bool = False  # its policy is a table of probabilities


@dataclass(frozen=True, eq=False)
class Experiment:
    """One agent, with one choice of settings, on one env."""

    label: Label
    agent: object  # an Algorithm, or what an outside learner is made from
    env: EnvSource
    judge: Judge

    def __reduce__(self) -> tuple:
        return Experiment, (self.label, self.agent, self.env, self.judge)

    def of_run(self, seed: int) -> Experiment:
        """The same experiment, with the envs that this seed makes."""
        env = self.env.of_run(seed)
        scored_on = env if self.judge.env is self.env else self.judge.env.of_run(seed)
        if scored_on is not self.judge.env:
            return replace(self, env=env, judge=replace(self.judge, env=scored_on))
        return self if env is self.env else replace(self, env=env)

    @property
    def varies(self) -> bool:
        return self.env.varies or self.judge.env.varies

    @cached_property
    def needs(self) -> Needs:
        """This sets up a run or two, so settings that do not fit the env raise here."""
        if not isinstance(self.agent, Algorithm):
            return Needs()
        seeds = [0] if self.varies else [0, 1]  # one run and several compile to different loops
        engine = Engine(self.agent, self.env.task, seeds)
        arrays = {name: engine.agents[name] for name in engine.agents.fills} | {"": engine.agents.records}
        learned = engine.estimates().tables if engine.has_estimates else {}
        size = sum(array.nbytes for array in (arrays | learned).values()) // len(seeds)
        driver = None if engine.task.why_stepped else CompiledDriver(engine)
        is_compiled = driver is not None and (is_ours(type(self.agent)) or driver.is_possible)
        return Needs(is_compiled, size, "probabilities" in learned)

    @property
    def runs_together(self) -> bool:
        """Whether the compiled loop takes a whole batch at once."""
        return self.needs.is_compiled and not self.varies

    def scoring(self, plan: Plan) -> Scoring | None:
        """None if nothing is scored exactly."""
        judge, task = self.judge, self.judge.env.task
        if task.model is None or not (plan.score or plan.metrics):
            return None
        changes = [at for at, _ in task.model.changes if at <= Plan.clock(plan.budget)]
        map_from = 0 if plan.unit == "steps" else max(changes, default=0)
        scoring = Scoring(judge.gamma, judge.limit, judge.average, map_from)
        return scoring if judge.env is self.env else scoring._replace(env=task.name, digest=task.model.digest)

    def optimum(self, plan: Plan) -> Optimum | str:
        """What regret is measured against or, if there is no such optimum, the reason."""
        task = self.env.task
        if getattr(self.agent, "exploring_starts", False):
            return "its episodes start anywhere"
        is_cheap = not self.env.varies and (not task.model or is_quick_to_solve(task.model, task.time_limit))
        if plan.lists_regret or (plan.score and is_cheap):
            return optimum_of(task, plan.budget)
        return 'this study works it out only if it is asked for, with metrics=["regret"]'

    def baselines(self, plan: Plan, name: str) -> dict[str, float]:
        """What the optimal and the random policy get of "returns" or "greedy_value"; or the "optimum"."""
        task, model = self.env.task, self.judge.env.task.model
        if name == "optimum":
            return {} if isinstance(optimum := self.optimum(plan), str) else optimum._asdict()
        if name == "returns" and not (self.env.varies or getattr(self.agent, "exploring_starts", False)):
            return return_baselines(task.model, task.time_limit)
        first, last = Plan.clock(plan.pauses()[0]), Plan.clock(plan.budget)
        is_one_map = model is not None and model.phase_at(first) == model.phase_at(last)
        return self.judge.baselines(last) if name == "greedy_value" and is_one_map else {}

    def batch_size(self, plan: Plan, experiments: int) -> int:
        """Runs to a batch. It must not depend on the workers, since sums are rounded batch by batch."""
        task, (episodes, steps) = self.env.task, plan.budget
        usual_length = min(task.step_limit, task.model.n_states if task.model else 1000)
        length = min(steps or math.inf, (episodes or math.inf) * usual_length)
        work = length * (1 if self.needs.is_compiled else 200) + 100_000 * self.varies  # of one run
        size = self.needs.table_bytes + 17 * plan.most_episodes
        size += 8 * len(plan.checkpoints) * (len(plan.metrics) + 4)
        total = plan.runs * experiments
        batches = min(USUAL_BATCHES, total * work / (START_STEPS + PAUSE_STEPS * len(plan.checkpoints)))
        if self.runs_together:
            batches = min(batches, max(total / FEW_RUNS, 2 * FEWEST_BATCHES))
        wanted = math.ceil(total / max(batches, FEWEST_BATCHES))
        runs = max(1, int(min(wanted, BATCH_BYTES / size, BATCH_STEPS / work)))
        runs = math.ceil(plan.runs / math.ceil(plan.runs / runs))  # as even as they can be
        return runs + runs % 2 if self.runs_together and runs > 1 else runs


def named(name: str, settings: Mapping[str, object]) -> str:
    return " ".join([name, *(f"{setting}={shown(value)}" for setting, value in settings.items())])


def shown(value: object) -> str:
    """A setting's value, as it appears in a name. A table is known by its shape and a digest."""
    if isinstance(value, Schedule):
        return re.sub(r"start=|end=|, unit='episodes'", "", repr(value))
    if isinstance(value, list | tuple) and len(str(value)) > 40:
        with suppress(ValueError, TypeError):
            value = np.array(value, np.float64)
    if isinstance(value, np.ndarray) and value.ndim:
        data = (
            value.astype(np.float64).tobytes() if value.dtype.kind in "biuf" else str(value.tolist()).encode()
        )
        digest = hashlib.sha256(data).hexdigest()
        return f"table({'x'.join(map(str, value.shape))}, {digest[:8]})"
    if inspect.isroutine(value) and value.__name__.isidentifier():
        return value.__name__
    return f"{value:.12g}" if isinstance(value, float) else " ".join(str(value).split())


def plain(value: object) -> int | float | str | None:
    """A setting as JSON and CSV can hold it."""
    return value if isinstance(value, int | float | str | None) else shown(value)
