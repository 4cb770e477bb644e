"""What a study is to run: what all runs share, each agent on each env, and the size of their batches."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.compiler import is_ours
from gridrl_agents.core.schedules import Schedule
from gridrl_agents.planning.scorer import Scorer
from gridrl_agents.rules import Algorithm
from gridrl_agents.studies.part import STATUSES
from gridrl_agents.studies.places import Place
from gridrl_agents.training.engine import CompiledDriver, Engine
from gridrl_agents.training.engine.reading import learned_by
from gridrl_envs import sampling

KEEPS = ("summary", "curves", "episodes", "tables")  # each keeps all that those before it do
SEEDS = 2**32  # NumPy's global generator, and so many a library, takes no larger seed
MOST_RUNS = 100_000_000
BATCH_BYTES, BATCH_STEPS = 12 << 20, 50_000_000  # at most
USUAL_BATCHES, FEWEST_BATCHES = 24, 4  # in a short study, and in a very short one
# Python's work for a batch, and for each of its checkpoints, is small beside this many compiled steps.
START_STEPS, PAUSE_STEPS = 600_000, 100_000
FEW_RUNS = 4  # to a batch, where there are enough: the compiled loop interleaves them in pairs
COLUMN_NAMES = {  # of results and their CSV files
    *("name", "agent", "env", "runs", "seed", "status", "episode", "step", "return", "length", *STATUSES),
    *("mean_return", "mean_length", "total_reward", "last_return", "steps", "episodes", "cut_off", "optimal"),
    *("curve", "unit", "at", "mean", "low", "high"),
}
TABLE_NAMES = ("returns", "lengths", "q", "v", "policy", "probabilities")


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
        seeds = [0] if self.place.varies else [0, 1]  # one run and several compile to different loops
        runs = Engine(self.agent, self.place.task, seeds)
        tables = sum(runs.agents[name].nbytes for name in runs.agents.fills)
        size = (tables + runs.agents.records.nbytes) // len(seeds)
        if runs.task.why_stepped:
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
        if self.is_ours and not learned_by(type(self.agent)):
            scorer = None
        elif self.is_ours and self.agent.gamma is not None:
            scorer = place.scorer(self.agent.gamma)
        else:
            scorer = place.scorer(place.gamma)
        return self._scorers.setdefault(place, scorer) if place is self.place else scorer

    def baselines(self, name: str) -> dict[str, float]:
        scorer, anywhere = self.scorer(self.place), getattr(self.agent, "exploring_starts", False)
        return self.place.baselines(name, scorer.gamma, exploring_starts=anywhere) if scorer else {}

    def batch_size(self, protocol: Protocol, arms: int) -> int:
        """Runs to a batch. It must not depend on the workers, since sums are rounded batch by batch."""
        steps = min(protocol.steps or math.inf, (protocol.episodes or math.inf) * self.place.usual_length)
        size = self.table_bytes + 17 * protocol.most_episodes
        size += 8 * len(protocol.checkpoints) * (len(protocol.metrics) + 4)
        work = steps * (1 if self.is_compiled else 200) + 100_000 * self.place.varies  # of one run
        total, interleaved = protocol.runs * arms, self.is_compiled and not self.place.varies
        batches = min(USUAL_BATCHES, total * work / (START_STEPS + PAUSE_STEPS * len(protocol.checkpoints)))
        if interleaved:
            batches = min(batches, max(total / FEW_RUNS, 2 * FEWEST_BATCHES))
        wanted = math.ceil(total / max(batches, FEWEST_BATCHES))
        runs = max(1, int(min(wanted, BATCH_BYTES / size, BATCH_STEPS / work)))
        runs = math.ceil(protocol.runs / math.ceil(protocol.runs / runs))  # as even as they can be
        return runs + runs % 2 if interleaved and runs > 1 else runs


def first_seed_of(seed: int) -> int:
    """Seed 0 runs the seeds 0, 1, 2 and so on; any other starts far away, so that studies do not overlap."""
    return int(sampling.bits(seed)) >> 32


def shown(value: Any) -> str:
    """A setting's value, as it appears in a name."""
    if isinstance(value, Schedule):
        return re.sub(r"start=|end=|, unit='episodes'", "", repr(value))
    return f"{value:.12g}" if isinstance(value, float) else " ".join(str(value).split())
