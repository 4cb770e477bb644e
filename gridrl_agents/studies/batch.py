"""The results of a batch of runs, as columns that can be sent between processes and saved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gridrl_agents.studies.metrics import Tally
from gridrl_agents.studies.plan import Plan
from gridrl_agents.studies.scoring import Optimum
from gridrl_agents.studies.statistics import Moments, with_nan

STATUSES = ("ok", "diverged", "endless", "failed")
OK, DIVERGED, ENDLESS, FAILED = range(len(STATUSES))
BY_EPISODE = ("returns", "lengths")
TABLE_NAMES = (*BY_EPISODE, "q", "v", "policy", "probabilities", "table of weights")
COLUMN_NAMES = {  # of results and their CSV files
    *("name", "agent", "env", "runs", "seed", "status", "episode", "step", "return", "length", *STATUSES),
    *("mean_return", "mean_length", "total_reward", "last_return", "steps", "episodes", "cut_off", "optimal"),
    *("curve", "unit", "at", "mean", "low", "high"),
}
Columns = dict[str, np.ndarray]


@dataclass
class Batch:
    """Each column has a row for every run. Those named `curve.NAME` have a value at every checkpoint."""

    columns: Columns
    curves: dict[str, Moments] = field(default_factory=dict)  # in place of columns that are not kept
    errors: dict[int, str] = field(default_factory=dict)  # tracebacks, by seed

    @property
    def runs(self) -> int:
        return len(self.columns["status"])

    @classmethod
    def joined(cls, batches: Sequence[Batch]) -> Batch:
        if len(batches) == 1:
            return batches[0]
        names = dict.fromkeys(name for batch in batches for name in batch.columns)
        columns = {name: stacked([batch.columns for batch in batches], name) for name in names}
        return cls(columns, errors={seed: text for batch in batches for seed, text in batch.errors.items()})

    def difference_from(self, earlier: list[Columns]) -> tuple[int, str] | None:
        """A row that came out otherwise than in these batches of one, and how. None if all are alike."""
        for name in (name for name in self.columns if any(name in run for run in earlier)):
            old, new = stacked([*earlier, self.columns], name).reshape(2, self.runs, -1)
            if not (alike := np.isclose(old, new, rtol=1e-9, atol=1e-12, equal_nan=True)).all():
                row, at = np.argwhere(~alike)[0]
                return row, f"{name.removeprefix('curve.')} {new[row, at]}, not {old[row, at]}"
        return None

    def average_curves(self, plan: Plan, optimum: Optimum | str) -> None:
        """Keep the mean of each curve over the runs, and no longer each run's own."""
        if isinstance(optimum, Optimum) and "regret" not in plan.metrics:
            self.columns["curve.regret"] = regret_curves(plan, optimum, self.columns.__getitem__)
        for name in [name for name in self.columns if name in BY_EPISODE or name.startswith("curve.")]:
            values = self.columns.pop(name)
            self.curves[name.removeprefix("curve.")] = Moments.of(with_nan(values))


class Log:
    """The counts and metrics of some runs at each checkpoint, from which their Batch is made."""

    def __init__(self, plan: Plan, runs: int) -> None:
        self.plan, shape = plan, (runs, len(plan.checkpoints))
        self.episodes, self.unfinished = np.zeros(shape, np.int64), np.zeros(shape)
        self.metrics = {name: np.full(shape, np.nan) for name in plan.metrics}

    def batch(self, status: np.ndarray, end: Tally, final: Columns, optimum: Optimum | str = "") -> Batch:
        """`final` is what the runs' last tables gave. A run that is not ok has only its counts."""
        width, ok = int(end.episodes.max()), status == OK
        returns, lengths = end.returns[:, :width], end.lengths[:, :width]
        ended = np.where(end.episodes > 0, end.episodes, np.nan)
        # `sum` adds in pairs, so its rounding would depend on the padding, and so on the rest of the batch.
        total = returns.cumsum(axis=1)[:, -1] if self.plan.budget.steps and width else returns.sum(axis=1)
        curves = self._curves(returns) if self.plan.keeps("curves") or self.plan.lists_regret else {}
        if self.plan.lists_regret and isinstance(optimum, Optimum):
            earned = curves["total_reward"]
            self.metrics["regret"] = optimum.regret(self.episodes, self.plan.checkpoints, earned)
        measures: dict[str, np.ndarray] = {
            "mean_return": total / ended,
            "final_return": final_returns(returns, end.episodes),
            "mean_length": (lengths.sum(axis=1) if self.plan.budget.steps else end.steps) / ended,
            "total_reward": total + end.unfinished,
        }
        for name, values in self.metrics.items():
            with np.errstate(invalid="ignore"):
                measures |= {name: values[:, -1].copy(), f"mean_{name}": values.mean(axis=1)}
        if self.plan.keeps("curves"):
            measures |= {"returns": returns, "lengths": lengths}
            measures |= {f"curve.{name}": values for name, values in (self.metrics | curves).items()}
            if end.episodes.min() < width:
                returns[np.arange(width) >= end.episodes[:, None]] = np.nan
        measures |= final
        if not ok.all():
            measures = {name: spread_out(values[ok], ok) for name, values in measures.items()}
        counts: dict[str, np.ndarray] = {
            "status": status.astype(np.int8),
            "steps": end.steps.astype(np.int64),
            "episodes": end.episodes.astype(np.int32),
            "cut_off": end.cut_off[:, :width].sum(axis=1, dtype=np.int32),
        }
        return Batch(counts | measures)

    def _curves(self, returns: np.ndarray) -> Columns:
        curves = {}
        if self.plan.checkpoints:
            padded = np.pad(returns, ((0, 0), (1, 0)))
            last, before = (np.take_along_axis(a, self.episodes, 1) for a in (padded, padded.cumsum(axis=1)))
            curves["total_reward"] = before + self.unfinished
            if self.plan.unit == "steps":
                curves["episodes"] = self.episodes.astype(np.float64)
                curves["last_return"] = np.where(self.episodes > 0, last, np.nan)
        return curves


def final_returns(returns: np.ndarray, episodes: np.ndarray) -> np.ndarray:
    """Each run's mean over the last tenth of its episodes."""
    means = np.full(len(returns), np.nan)
    for end in set(episodes.tolist()) - {0}:
        rows = episodes == end
        means[rows] = returns[rows, end * 9 // 10 : end].mean(axis=1)
    return means


def regret_curves(plan: Plan, optimum: Optimum, column: Callable[[str], np.ndarray]) -> np.ndarray:
    """(runs, episodes) or, on a budget in steps, (runs, checkpoints)."""
    if plan.unit == "episodes":
        return (optimum.per_episode - column("returns")).cumsum(axis=1)
    return optimum.regret(column("curve.episodes"), plan.checkpoints, column("curve.total_reward"))


def without_results(plan: Plan, status: int) -> Batch:
    """The batch for one run that went wrong."""
    zero, none = np.zeros(1, np.int64), np.zeros((1, 0), np.int64)
    return Log(plan, 1).batch(zero + status, Tally(zero, zero, zero, none + 0.0, none, none), {})


def _blank(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.full(shape, np.nan if dtype.kind == "f" else 0, dtype)


def spread_out(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The values in those rows that are True, and NaN or 0 in the others."""
    column = _blank((len(rows), *values.shape[1:]), values.dtype)
    column[rows] = values
    return column


def stacked(batches: Sequence[Columns], name: str) -> np.ndarray:
    """One column of many batches. What a batch lacks, rows or their ends, is NaN or 0."""
    arrays = [batch[name] for batch in batches if name in batch]
    if len(arrays) == len(batches) and len({array.shape[1:] for array in arrays}) == 1:
        return np.concatenate(arrays)
    ends = np.cumsum([len(batch["status"]) for batch in batches])
    column = _blank((ends[-1], *np.max([array.shape for array in arrays], axis=0)[1:]), arrays[0].dtype)
    for batch, end in zip(batches, ends, strict=True):
        if name in batch:
            column[(slice(end - len(batch[name]), end), *map(slice, batch[name].shape[1:]))] = batch[name]
    return column
