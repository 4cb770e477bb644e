"""Running one batch of seeds: ours together in the compiled loop where that serves, and else one by one."""

import math
import pickle
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.studies import outside
from gridrl_agents.studies.metrics import RunsTables, Tables, greedy_scores, phases_of
from gridrl_agents.studies.part import DIVERGED, ENDLESS, FAILED, OK, Part, blank_for, episode_curves
from gridrl_agents.studies.places import Place
from gridrl_agents.studies.plan import Arm, Protocol
from gridrl_agents.studies.statistics import Moments
from gridrl_agents.training.drivers import CompiledDriver, Driver, SteppingDriver
from gridrl_agents.training.runs import DIVERGED as TOO_LARGE
from gridrl_agents.training.runs import DivergenceError, Runs

ENDLESS_STEPS = 1_000_000  # of one episode of an outside learner, where nothing else would end it


class Stopped(BaseException):
    """The study was interrupted, or an outside learner's budget is spent. No `except Exception` hides it."""


class _RunError(Exception):
    """Training raised its `__cause__`. That fails one run, whereas any other error ends the study."""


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

        arm, seeds = self.arm, self.protocol.seeds(first, end)
        together = arm.is_compiled and not arm.place.varies
        groups = [seeds] if together else np.split(seeds, len(seeds))
        part = Part.joined([self._attempt(group, heed) for group in groups])
        return self._thinned(part)

    def _attempt(self, seeds: NDArray[np.int64], heed: Callable[[], None]) -> Part:
        heed()
        place = self.arm.place.at(int(seeds[0]))
        log = _Log(self, place, len(seeds), heed)
        try:
            return (_train_ours if self.arm.is_ours else _train_outside)(log, seeds)
        except _RunError as failure:
            if len(seeds) > 1:  # find the runs at fault by halving
                return Part.joined([self._attempt(half, heed) for half in np.array_split(seeds, 2)])
            if isinstance(failure.__cause__, DivergenceError):
                return log.nothing(DIVERGED)
            text = "".join(traceback.format_exception(failure.__cause__))
            return Part(log.nothing(FAILED).columns, errors={int(seeds[0]): text})

    def _thinned(self, part: Part) -> Part:
        """Without what is not to be kept."""
        if not self.protocol.keeps("episodes"):
            names = [name for name in part.columns if name.startswith("curve.")]
            curves = {name.removeprefix("curve."): part.columns.pop(name) for name in names}
            if self.protocol.keeps("curves"):
                curves |= episode_curves(part.columns.pop("returns"), part.columns.pop("lengths"))
                part.curves = {name: Moments.of(values) for name, values in curves.items()}
        return part


def run_packed(job: bytes, first: int, end: int) -> Part:
    """`Job.run`, in another process."""
    return _unpacked(job).run(first, end)


@lru_cache(maxsize=64)
def _unpacked(job: bytes) -> Job:
    return pickle.loads(job)  # sent by the study itself, and never read from a file


@contextmanager
def _training() -> Iterator[None]:
    try:
        yield
    except (MemoryError, Warning):
        raise
    except Exception as error:
        raise _RunError from error


class _Log:
    """What is noted about some runs at each checkpoint, and made into a Part at the end."""

    def __init__(self, job: Job, place: Place, count: int, heed: Callable[[], None]) -> None:
        self.job, self.protocol, self.place, self.heed = job, job.protocol, place, heed
        self.scorer = job.arm.scorer(place)
        shape = count, len(self.protocol.checkpoints)
        self.episodes, self.unfinished = np.zeros(shape, np.int64), np.zeros(shape)
        self.metrics = {name: np.full(shape, np.nan) for name in self.protocol.metrics}

    def note(self, point: int, episodes: Any, unfinished: Any, groups: list[tuple[Any, Tables]]) -> None:
        """`unfinished` is the reward of the episode under way, and `groups` pairs rows with their tables."""
        self.episodes[:, point], self.unfinished[:, point] = episodes, unfinished
        for name, metric in self.protocol.metrics.items():
            for rows, tables in groups:
                self.heed()
                self.metrics[name][rows, point] = metric.measure(name, tables)

    def nothing(self, status: int) -> Part:
        """The part of one run that left no results."""
        none = np.zeros((1, 0), np.int64)
        return self.part(
            np.array([status]), np.zeros(1), np.zeros(1), np.zeros(1), none * 0.0, none, none, []
        )

    def part(
        self,
        status: NDArray[Any],
        steps: NDArray[Any],
        episodes: NDArray[Any],
        unfinished: NDArray[Any],
        returns: NDArray[Any],
        lengths: NDArray[Any],
        cut_off: NDArray[Any],
        groups: list[tuple[Any, Tables]],
    ) -> Part:
        protocol, width, ok = self.protocol, int(episodes.max()), status == OK
        returns, lengths, total = returns[:, :width], lengths[:, :width], returns[:, :width].sum(axis=1)
        ended = np.where(episodes > 0, episodes, np.nan)
        measures = {
            "mean_return": total / ended,
            "mean_length": (lengths.sum(axis=1) if protocol.steps else steps) / ended,
            "total_reward": total + unfinished,
        }
        for name, values in self.metrics.items():
            measures |= {name: values[:, -1].copy(), f"mean_{name}": values.mean(axis=1)}
        measures |= self._curves(returns) | self._final_scores(groups, steps, ok)
        if protocol.keeps("curves"):
            if episodes.min() < width:
                returns[np.arange(width) >= episodes[:, None]] = np.nan
            measures |= {"returns": returns, "lengths": lengths}
        if not ok.all():
            for values in measures.values():
                values[~ok] = blank_for(values.dtype)
        counts = {
            "steps": steps,
            "episodes": episodes,
            "cut_off": cut_off[:, :width].sum(axis=1, dtype=np.int32),
        }
        counts = {
            name: values.astype(np.int64 if name == "steps" else np.int32) for name, values in counts.items()
        }
        return Part({"status": status.astype(np.int8)} | counts | measures)

    def _curves(self, returns: NDArray[Any]) -> dict[str, NDArray[Any]]:
        curves = dict(self.metrics)
        if self.protocol.checkpoints and self.protocol.keeps("curves"):
            padded = np.pad(returns, ((0, 0), (1, 0)))
            last, before = (np.take_along_axis(a, self.episodes, 1) for a in (padded, padded.cumsum(axis=1)))
            curves["total_reward"] = before + self.unfinished
            if self.protocol.unit == "steps":
                curves["episodes"] = self.episodes.astype(np.float64)
                curves["last_return"] = np.where(self.episodes > 0, last, np.nan)
        return {f"curve.{name}": values for name, values in curves.items()}

    def _final_scores(self, groups: list[tuple[Any, Tables]], steps: Any, ok: Any) -> dict[str, NDArray[Any]]:
        from_tables: dict[str, Callable[[Tables], Any]] = {}
        scored = self.protocol.score and self.scorer is not None
        if scored and self.job.arm.predicts:
            from_tables["value_error"] = lambda tables: tables.truth.value_error(tables.v, tables.true_v)
        if self.protocol.keeps("tables"):
            from_tables |= {"q": lambda tables: tables.q, "v": lambda tables: tables.v}
        greedy = scored and not self.job.arm.predicts
        if greedy or (self.protocol.keeps("tables") and (self.job.arm.is_ours or self.scorer)):
            from_tables["policy"] = lambda tables: tables.policy.astype(
                np.min_scalar_type(tables.policy.max())
            )
        columns: dict[str, NDArray[Any]] = {}
        for rows, tables in groups:
            for name, read in from_tables.items():
                if (values := read(tables)) is not None:
                    columns.setdefault(name, np.zeros((len(ok), *values.shape[1:]), values.dtype))[rows] = (
                        values
                    )
        if greedy and self.scorer and groups and not self.job.scores_later:
            policies = columns["policy"] if self.protocol.keeps("tables") else columns.pop("policy")
            columns |= greedy_scores(self.scorer, policies, steps, ok, self.heed)
        return columns


def _train_ours(log: _Log, seeds: NDArray[np.int64]) -> Part:
    runs = Runs(log.job.arm.agent, log.place.task, seeds)
    if log.job.arm.is_compiled and runs.task.model is not None:
        return _drive(log, runs, CompiledDriver(runs))
    with closing(log.place.new_env(int(seeds[0]))) as env:
        return _drive(log, runs, SteppingDriver(runs, env))


def _drive(log: _Log, runs: Runs, driver: Driver) -> Part:
    agents, progress, protocol = runs.agents, runs.progress, log.protocol

    def groups(wanted: NDArray[np.bool_]) -> list[tuple[Any, Tables]]:
        indices = phases_of(runs.task.model, agents["steps"], wanted)
        return [(rows, RunsTables(runs, rows, log.scorer)) for rows in indices]

    for point, totals in enumerate(protocol.totals()):
        with _training(), runs.explaining_errors():
            for _ in driver.chunks(*totals, patient=protocol.steps is not None):
                log.heed()
        if protocol.checkpoints:
            log.note(
                point, agents["episodes"], progress["total"], groups(_sound(runs)) if protocol.metrics else []
            )
    status = np.where(_sound(runs), np.where(progress["endless"], ENDLESS, OK), DIVERGED)
    episodes = (progress[name] for name in ("total", "returns", "lengths", "cut_off"))
    return log.part(status, agents["steps"], agents["episodes"], *episodes, groups(status == OK))  # type: ignore[call-arg]


def _sound(runs: Runs) -> NDArray[np.bool_]:
    """Which runs have not diverged. One pass over all the tables usually settles it."""
    if runs.table.min() > -TOO_LARGE and runs.table.max() < TOO_LARGE:
        return np.ones(len(runs.seeds), bool)
    return ~runs.diverged


class Recorder(gym.Wrapper[Any, Any, Any, Any]):
    """Keeps an outside learner's returns, and pauses it at checkpoints, whoever runs the loop."""

    def __init__(self, env: gym.Env[Any, Any], seed: int, log: _Log) -> None:
        super().__init__(env)
        self.log, self.first_seed, self.is_seeded = log, seed, False
        self.learner: Any = None
        self.ended: list[tuple[float, int, bool]] = []
        self.steps, self.length, self.total, self.is_endless = 0, 0, 0.0, False
        self.pauses = [
            [math.inf if total is None else total for total in pair] for pair in log.protocol.totals()
        ]
        self.passed = 0
        self.patience = math.inf if log.protocol.steps or log.place.time_limit else ENDLESS_STEPS
        self.metric_error: Exception | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._end_episode(cut_off=True)
        seed, self.is_seeded = None if self.is_seeded else self.first_seed, True
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        # Pausing before the next step, and not after the last, lets the learner learn from that one.
        while self.steps >= self.pauses[self.passed][0] or len(self.ended) >= self.pauses[self.passed][1]:
            if self.passed == len(self.pauses) - 1:
                raise Stopped
            try:
                self.note()
            except Exception as error:  # a faulty metric is not the run's failure
                self.metric_error = error
                raise Stopped from None
        if not self.steps % 64:
            self.log.heed()
        _, reward, terminated, truncated, _ = outcome = self.env.step(action)
        self.steps, self.length, self.total = self.steps + 1, self.length + 1, self.total + float(reward)
        if not math.isfinite(self.total):
            raise ValueError("the env gave a reward that is NaN or infinite")
        if terminated or truncated:
            self._end_episode(cut_off=not terminated)
        elif self.length >= self.patience:
            self.is_endless = True
            raise Stopped
        return outcome

    def _end_episode(self, *, cut_off: bool) -> None:
        if self.length:
            self.ended.append((self.total, self.length, cut_off))
        self.length, self.total = 0, 0.0

    def groups(self, *, last: bool) -> list[tuple[Any, Tables]]:
        """The learner's tables, unless they have diverged."""
        counts = self.first_seed, self.steps, len(self.ended)
        tables = outside.LearnerTables(self.learner, self.env, self.log.scorer, *counts, last=last)
        return [(slice(None), tables)] if tables.q is None or not np.isnan(tables.q).any() else []

    def note(self, groups: Any = None) -> None:
        if self.log.protocol.checkpoints:
            self.log.note(self.passed, len(self.ended), self.total, groups or self.groups(last=False))
        self.passed += 1


def _train_outside(log: _Log, seeds: NDArray[np.int64]) -> Part:
    seed, steps = int(seeds[0]), log.protocol.steps
    with outside.seeded_globally(seed), closing(Recorder(log.place.new_env(seed), seed, log)) as env:
        env.action_space.seed(seed + 1)  # `seed` itself would repeat the env's own draws
        env.learner = outside.new_learner(log.job.arm.agent, env, seed)
        outside.refuse_without_steps(env.learner, steps)
        try:
            with _training():
                outside.teach(env.learner, env, steps)
        except Stopped:
            log.heed()
        if env.metric_error:
            raise env.metric_error
        groups = env.groups(last=True)
        if env.is_endless or not groups:
            return log.nothing(ENDLESS if env.is_endless else DIVERGED)
        while env.passed < len(env.pauses):
            env.note(groups)
        returns, lengths, cut_off = np.array(env.ended).reshape(-1, 3).T[:, None]
        counts = (np.array([number]) for number in (OK, env.steps, len(env.ended), env.total))
        return log.part(*counts, returns.copy(), lengths.astype(np.int64), cut_off > 0, groups)  # type: ignore[call-arg]
