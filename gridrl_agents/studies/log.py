"""What is noted about some runs while they learn, and the columns that it is made into."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.studies.metrics import METRICS, Tables, greedy_scores
from gridrl_agents.studies.part import OK, Columns, Part, blank_for
from gridrl_agents.studies.places import Place
from gridrl_agents.studies.plan import Arm, Protocol

Groups = list[tuple[Any, Tables]]  # some rows of the batch, and their tables


class Stopped(BaseException):
    """The study was interrupted, or an outside learner's budget is spent. No `except Exception` hides it."""


class RunError(Exception):
    """Training raised its `__cause__`. That fails one run, whereas any other error ends the study."""


@contextmanager
def training() -> Iterator[None]:
    try:
        yield
    except (MemoryError, Warning):
        raise
    except Exception as error:
        raise RunError from error


class Ending(NamedTuple):
    """How some runs stood at their end. The last three are (runs, episodes or more), padded with 0."""

    status: NDArray[Any]
    steps: NDArray[Any]
    episodes: NDArray[Any]
    unfinished: NDArray[Any]  # the reward of the episode under way
    returns: NDArray[np.float64]
    lengths: NDArray[np.int64]
    cut_off: NDArray[Any]


class Log:
    """`heed` raises Stopped once the study has been interrupted."""

    def __init__(
        self,
        arm: Arm,
        protocol: Protocol,
        place: Place,
        count: int,
        heed: Callable[[], None],
        scores_later: bool,
    ) -> None:
        self.arm, self.protocol, self.place, self.heed = arm, protocol, place, heed
        self.scorer, self.scores_later = arm.scorer(place), scores_later
        shape = count, len(protocol.checkpoints)
        self.episodes, self.unfinished = np.zeros(shape, np.int64), np.zeros(shape)
        self.metrics = {name: np.full(shape, np.nan) for name in protocol.metrics}

    def note(self, point: int, episodes: Any, unfinished: Any, groups: Groups) -> None:
        """At the checkpoint with this number."""
        self.episodes[:, point], self.unfinished[:, point] = episodes, unfinished
        for name, metric in self.protocol.metrics.items():
            for rows, tables in groups:
                self.heed()
                self.metrics[name][rows, point] = metric.measure(name, tables)

    def nothing(self, status: int) -> Part:
        """The part of one run that left no results."""
        zero, none = np.zeros(1, np.int64), np.zeros((1, 0), np.int64)
        self.episodes[:] = 0
        return self.part(Ending(zero + status, zero, zero, zero, np.zeros((1, 0)), none, none), [])

    def part(self, end: Ending, groups: Groups) -> Part:
        width, ok = int(end.episodes.max()), end.status == OK
        returns, lengths = end.returns[:, :width], end.lengths[:, :width]
        total, ended = returns.sum(axis=1), np.where(end.episodes > 0, end.episodes, np.nan)
        measures = {
            "mean_return": total / ended,
            "mean_length": (lengths.sum(axis=1) if self.protocol.steps else end.steps) / ended,
            "total_reward": total + end.unfinished,
        }
        for name, values in self.metrics.items():
            with np.errstate(invalid="ignore"):
                measures |= {name: values[:, -1].copy(), f"mean_{name}": values.mean(axis=1)}
        if self.protocol.keeps("curves"):
            measures |= self._curves(returns) | {"returns": returns, "lengths": lengths}
            if end.episodes.min() < width:
                returns[np.arange(width) >= end.episodes[:, None]] = np.nan
        measures |= self._from_final_tables(groups, end.steps, ok)
        if not ok.all():
            for values in measures.values():
                values[~ok] = blank_for(values.dtype)
        counts = {
            "status": end.status.astype(np.int8),
            "steps": end.steps.astype(np.int64),
            "episodes": end.episodes.astype(np.int32),
            "cut_off": end.cut_off[:, :width].sum(axis=1, dtype=np.int32),
        }
        return Part(counts | measures)

    def _curves(self, returns: NDArray[Any]) -> Columns:
        curves = dict(self.metrics)
        if self.protocol.checkpoints:
            padded = np.pad(returns, ((0, 0), (1, 0)))
            last, before = (np.take_along_axis(a, self.episodes, 1) for a in (padded, padded.cumsum(axis=1)))
            curves["total_reward"] = before + self.unfinished
            if self.protocol.unit == "steps":
                curves["episodes"] = self.episodes.astype(np.float64)
                curves["last_return"] = np.where(self.episodes > 0, last, np.nan)
        return {f"curve.{name}": values for name, values in curves.items()}

    def _from_final_tables(self, groups: Groups, steps: Any, ok: Any) -> Columns:
        scorer, keeps_tables = self.scorer if self.protocol.score else None, self.protocol.keeps("tables")
        readers: dict[str, Callable[[Tables], Any]] = {}
        if scorer and self.arm.predicts:
            readers["value_error"] = METRICS["value_error"].function
        if keeps_tables:
            readers |= {"q": lambda tables: tables.q, "v": lambda tables: tables.v}
        if (scorer and not self.arm.predicts) or (keeps_tables and (self.arm.is_ours or self.scorer)):
            actions = self.scorer.model.n_actions if self.scorer else self.place.task.n_actions
            readers["policy"] = lambda tables: tables.policy.astype(np.min_scalar_type(actions))
        if scorer and not self.arm.predicts:
            readers["probabilities"] = lambda tables: tables.estimates.probabilities
        columns: Columns = {}
        for rows, tables in groups:
            for name, read in readers.items():
                if (values := read(tables)) is not None:
                    columns.setdefault(name, np.zeros((len(ok), *values.shape[1:]), values.dtype))
                    columns[name][rows] = values
        if scorer and groups and not (self.arm.predicts or self.scores_later):
            policies = columns["policy"] if keeps_tables else columns.pop("policy")
            policies = columns.pop("probabilities", policies)
            columns |= greedy_scores(scorer, policies, steps, ok, self.heed)
        return columns
