"""Running one batch of seeds: together in the compiled loop where that serves, and else one by one."""

import pickle
import threading
import traceback
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.budget import Budget
from gridrl_agents.core.estimates import Estimates
from gridrl_agents.studies.log import Ending, Groups, Log, RunError, Stopped, training
from gridrl_agents.studies.metrics import RunsTables, phases_of
from gridrl_agents.studies.part import DIVERGED, ENDLESS, FAILED, OK, Part, lengths_or_nan
from gridrl_agents.studies.plan import Arm, Protocol
from gridrl_agents.studies.recorder import train_outside
from gridrl_agents.studies.statistics import Moments
from gridrl_agents.training.engine import CompiledDriver, DivergenceError, Driver, Engine, SteppingDriver


@dataclass(frozen=True)
class Job:
    arm: Arm
    protocol: Protocol
    scores_later: bool  # keep the greedy policies, to be scored when first asked for

    def run(self, first: int, end: int, stop: threading.Event | None = None) -> Part:
        """The runs from `first` to `end - 1`."""

        def heed() -> None:
            if stop and stop.is_set():
                raise Stopped

        seeds = self.protocol.seeds(first, end)
        together = self.arm.is_compiled and not self.arm.place.varies
        groups = [seeds] if together else np.split(seeds, len(seeds))
        part = Part.joined([self._attempt(group, heed) for group in groups])
        if self.protocol.keep == "curves":
            names = [name for name in part.columns if name.startswith("curve.")]
            curves = {"returns": part.columns.pop("returns")}
            curves["lengths"] = lengths_or_nan(part.columns.pop("lengths"))
            curves |= {name.removeprefix("curve."): part.columns.pop(name) for name in names}
            part.curves = {name: Moments.of(values) for name, values in curves.items()}
        return part

    def _attempt(self, seeds: NDArray[np.int64], heed: Callable[[], None]) -> Part:
        heed()
        seed = int(seeds[0])
        log = Log(self.arm, self.protocol, self.arm.place.at(seed), len(seeds), heed, self.scores_later)
        try:
            return _train(log, seeds) if self.arm.is_ours else train_outside(log, seed)
        except RunError as failure:
            if len(seeds) > 1:  # find the runs at fault by halving
                return Part.joined([self._attempt(half, heed) for half in np.array_split(seeds, 2)])
            if isinstance(failure.__cause__, DivergenceError):
                return log.nothing(DIVERGED)
            text = "".join(traceback.format_exception(failure.__cause__))
            return Part(log.nothing(FAILED).columns, errors={seed: text})


def run_packed(job: bytes, first: int, end: int) -> Part:
    """`Job.run`, in another process."""
    return _unpacked(job).run(first, end)


@lru_cache(maxsize=16)
def _unpacked(job: bytes) -> Job:
    return pickle.loads(job)  # sent by the study itself, and never read from a file


def _train(log: Log, seeds: NDArray[np.int64]) -> Part:
    runs = Engine(log.arm.agent, log.place.task, seeds)
    if log.arm.is_compiled and not runs.task.why_stepped:
        return _drive(log, runs, CompiledDriver(runs))
    with closing(log.place.new_env(int(seeds[0]))) as env:
        return _drive(log, runs, SteppingDriver(runs, env))


def _drive(log: Log, runs: Engine, driver: Driver) -> Part:
    agents, progress, protocol = runs.agents, runs.progress, log.protocol

    def look() -> tuple[Estimates | None, NDArray[np.bool_]]:
        estimates = runs.estimates() if runs.has_estimates else None
        return estimates, ~runs.diverged(estimates)

    def groups(estimates: Estimates | None, wanted: NDArray[np.bool_]) -> Groups:
        indices = phases_of(runs.task.model, agents["steps"], wanted)
        return [(rows, RunsTables(runs, estimates, rows, log.scorer)) for rows in indices]

    for point, totals in enumerate(protocol.totals()):
        with training(), runs.explaining_errors():
            for _ in driver.chunks(Budget(*reversed(totals)), patient=protocol.steps is not None):
                log.heed()
        if protocol.checkpoints:
            measured = groups(*look()) if protocol.metrics else []
            log.note(point, agents["episodes"], progress["total"], measured)
    estimates, sound = look()
    status = np.where(sound, np.where(progress["endless"], ENDLESS, OK), DIVERGED)
    episodes = (progress[name] for name in ("total", "returns", "lengths", "cut_off"))
    return log.part(
        Ending(status, agents["steps"], agents["episodes"], *episodes), groups(estimates, status == OK)
    )
