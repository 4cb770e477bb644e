"""The runs of one agent, with one choice of settings, on one env."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import loky
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_agents.studies.batch import (
    BY_EPISODE,
    OK,
    STATUSES,
    TABLE_NAMES,
    Batch,
    Columns,
    regret_curves,
    spread_out,
    stacked,
)
from gridrl_agents.studies.plan import Label, Plan
from gridrl_agents.studies.scoring import SCORES, Judge, Optimum, Scoring
from gridrl_agents.studies.statistics import (
    BANDS,
    Curve,
    Interval,
    Moments,
    iqm_interval,
    mean_interval,
    median_interval,
    moving_average,
    tolerance_interval,
)
from gridrl_envs import checks

NOT_MEASURES = ("status", *TABLE_NAMES)

# A name, or a function that gives a number for each run.
Measure = str | Callable[["Results"], ArrayLike | Interval]


class Results:
    """Arrays have a row for each run. The row of a run that is not `ok` holds NaN (or 0, for integers).

    `name` is the key in the Study; `agent`, `env` and `settings` (those from the grid) are its parts.
    """

    def __init__(
        self,
        label: Label,
        plan: Plan,
        scoring: Scoring | None,
        baselines: Callable[[str], dict[str, float] | None],
        judge: Judge | None = None,  # of the policies that are left to be scored
    ) -> None:
        self.name, self.agent, self.env, self.settings, self.predicts = label
        self.problem, self.scoring = label.problem, scoring
        self.plan, self._baselines, self._judge = plan, baselines, judge
        self.errors: dict[int, str] = {}  # the traceback of each failed run, by seed
        self._batches: dict[int, Columns] = {}  # by the number of their first run
        self._columns: Columns = {}  # those that have been read, and so joined
        self._names: dict[str, None] = {}  # of the columns, in order
        self._summed: dict[str, Moments] = {}  # the mean curves of the runs before `_summed_to`
        self._summed_to = 0
        self._unsummed: dict[int, dict[str, Moments]] = {}

    # ---- Filling ----

    def add(self, first: int, batch: Batch) -> None:
        """Take in a batch. Mean curves are summed in the order of the runs, so that rounding never varies."""
        self._batches[first], self._unsummed[first] = batch.columns, batch.curves
        self._names |= dict.fromkeys(batch.columns)
        self.errors |= batch.errors
        while self._summed_to in self._unsummed:
            self._summed = _sum_of([self._summed, self._unsummed.pop(self._summed_to)])
            self._summed_to += len(self._batches[self._summed_to]["status"])

    @property
    def _spans(self) -> list[range]:
        return [range(first, first + len(batch["status"])) for first, batch in sorted(self._batches.items())]

    @property
    def gaps(self) -> list[range]:
        """The numbers of the runs that are yet to be carried out."""
        ends = [0, *(end for span in self._spans for end in (span.start, span.stop)), self.plan.runs]
        return [gap for gap in map(range, ends[::2], ends[1::2], strict=True) if gap]

    def notable_runs(self) -> dict[int, Columns]:
        """The first, the best and the worst run so far, by number, each as a batch of one."""
        batches = sorted(self._batches.items())
        earned = stacked([batch for _, batch in batches], "total_reward")
        rows = [0] if np.isnan(earned).all() else [0, int(np.nanargmax(earned)), int(np.nanargmin(earned))]
        return {
            run: {name: column[[run - first]] for name, column in batch.items()}
            for run in np.unique(self._numbers[rows]).tolist()
            for first, batch in batches
            if 0 <= run - first < len(batch["status"])
        }

    # ---- Run by run ----

    @property
    def runs(self) -> int:
        """How many were carried out, whatever their status."""
        return sum(len(batch["status"]) for batch in self._batches.values())

    @property
    def _numbers(self) -> NDArray[np.int64]:
        """Each run's place in the study. These skip some if it was stopped early."""
        return np.concatenate([np.arange(0), *(np.arange(span.start, span.stop) for span in self._spans)])

    @property
    def seeds(self) -> NDArray[np.int64]:
        """`train(agent, env, seed=seeds[i])` repeats run `i`."""
        return self.plan.seeds(self._numbers)

    @property
    def status(self) -> NDArray[np.str_]:
        """One of ok, diverged, endless (an episode never ended) and failed (see `errors`)."""
        return np.array(STATUSES)[self._column("status")]

    @property
    def ok(self) -> NDArray[np.bool_]:
        return np.asarray(self._column("status") == OK)

    @property
    def counts(self) -> dict[str, int]:
        """The number of runs with each status."""
        counts = np.bincount(self._column("status"), minlength=len(STATUSES))
        return dict(zip(STATUSES, counts.tolist(), strict=True))

    @property
    def returns(self) -> NDArray[np.float64]:
        """(runs, episodes), undiscounted. On a budget in steps, a run with fewer episodes ends in NaN."""
        return self._kept("returns", "episodes")

    @property
    def lengths(self) -> NDArray[np.int64]:
        """(runs, episodes). On a budget in steps, a run with fewer episodes ends in 0."""
        return self._kept("lengths", "episodes")

    @property
    def q(self) -> NDArray[np.float64]:
        """(runs, states, actions)."""
        return self._kept("q", "tables")

    @property
    def v(self) -> NDArray[np.float64]:
        """(runs, states)."""
        return self._kept("v", "tables")

    @property
    def policy(self) -> NDArray[np.intp]:
        """(runs, states): the greedy actions."""
        return self._kept("policy", "tables").astype(np.intp)

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """(runs, states, actions): the probabilities of a learned stochastic policy."""
        return self._kept("probabilities", "tables")

    @property
    def weights(self) -> NDArray[np.float64]:
        """The weights of a linear method, with the runs along the first axis."""
        return self._kept("table of weights", "tables")

    @property
    def checkpoints(self) -> NDArray[np.int64]:
        return np.array(self.plan.checkpoints, np.int64)

    def metric(self, name: str) -> NDArray[np.float64]:
        """(runs, checkpoints): a metric or "total_reward"; by step also "episodes" and "last_return".

        "regret" too. Unless it is among the metrics, it has a column for each episode on a budget in those.
        """
        if name == "regret" and name not in self.plan.metrics:
            self._need("each run's regret", "episodes")
            return regret_curves(self.plan, self._need_optimum(), self._column)
        checks.choice("metric", name, [curve for curve in self.curves if curve not in BY_EPISODE])
        return self._kept(f"curve.{name}", "episodes")

    @property
    def measures(self) -> list[str]:
        """The names that `measure` takes."""
        names = list(filter(self._is_stored_measure, self._names))
        names += [*(SCORES if self._unscored else ()), *self._regret]
        return list(dict.fromkeys(names))

    def has(self, measure: Measure) -> bool:
        if callable(measure):
            return bool(self.ok.any())
        # Listing `measures` may solve the env for its regret, so the stored columns are tried first.
        return self._is_stored_measure(measure) or measure in self.measures

    def _is_stored_measure(self, name: str) -> bool:
        return name in self._names and name not in NOT_MEASURES and not name.startswith("curve.")

    def measure(self, name: Measure = "mean_return") -> np.ndarray:
        """(runs,): one number about each run.

        While learning: "mean_return", "final_return" (over the last tenth of the episodes), "regret",
        "mean_length", "total_reward", "steps", "episodes", "cut_off".
        Exact, at the end: "greedy_value", "loops", "optimal"; for prediction, "value_error".
        Of a metric: its name for its last value, and "mean_" and its name for its mean over checkpoints.
        Or a function of these Results, such as `lambda results: results.returns[:, :50].mean(axis=1)`.
        """
        if isinstance(values := self._values(name), Interval):
            raise TypeError(f"this needs a number for each run, but {name_of(name)} gives one for them all")
        return values

    def _values(self, name: Measure) -> np.ndarray | Interval:
        if callable(name):
            if isinstance(given := name(self), Interval):
                return given
            values = np.asarray(given)
            if values.shape not in ((), (self.runs,)) or values.dtype.kind not in "biuf":
                raise TypeError(
                    f"a measure must give a number for each of {self.runs:,} runs, not {given!r:.60}"
                )
            if values.ndim:
                return values
            return Interval(float(values), np.nan, np.nan, int(self.ok.sum()), "no interval")
        if name == "regret" and name not in self._names:
            return self._need_optimum().regret(*map(self._column, ("episodes", "steps", "total_reward")))
        if not self.has(name):
            checks.choice("measure", name, self.measures)
        return self._scores[name] if name in SCORES and self._unscored else self._column(name)

    # ---- Over runs ----

    def counted(self, name: Measure) -> NDArray[np.bool_]:
        """The runs that a mean takes in: all that are ok and have a value, even an infinite one."""
        return self.ok if isinstance(values := self._values(name), Interval) else self.ok & ~np.isnan(values)

    def _sample(self, values: np.ndarray) -> np.ndarray:
        return values[self.ok & ~np.isnan(values)]

    def mean(self, name: Measure = "mean_return", confidence: float = 0.95) -> Interval:
        """The mean of a measure over the `counted` runs, with its confidence interval."""
        values = self._values(name)
        return values if isinstance(values, Interval) else mean_interval(self._sample(values), confidence)

    def median(self, name: Measure = "mean_return", confidence: float = 0.95) -> Interval:
        """The median of a measure, with a confidence interval that holds for any distribution."""
        return median_interval(self._sample(self.measure(name)), confidence)

    def iqm(self, name: Measure = "mean_return", confidence: float = 0.95) -> Interval:
        """The interquartile mean, which leaves out the best and the worst quarter, with its interval."""
        return iqm_interval(self._sample(self.measure(name)), confidence)

    def spread(
        self, name: Measure = "mean_return", coverage: float = 0.9, confidence: float = 0.95
    ) -> Interval:
        """How single runs vary: the median of a measure, with a tolerance interval."""
        return tolerance_interval(self._sample(self.measure(name)), coverage, confidence)

    @property
    def curves(self) -> list[str]:
        """The names that `curve` takes."""
        if not self.plan.keeps("episodes"):
            return list(self._moments)
        names = [name for name in self._names if name in BY_EPISODE or name.startswith("curve.")]
        return list(dict.fromkeys([*(name.removeprefix("curve.") for name in names), *self._regret]))

    def curve(
        self,
        name: str = "returns",
        *,
        band: str = "confidence",
        confidence: float = 0.95,
        coverage: float = 0.9,
        smooth: int = 1,
    ) -> Curve:
        """The mean over runs of "returns", "lengths" or "regret" by episode, or of a metric by checkpoint.

        band: "confidence" bounds the mean, and "tolerance" holds `coverage` of single runs.
        smooth: take the mean of the last so many points. Its band needs keep="episodes".
        """
        self._need("curves", "curves")
        smooth = checks.integer("smooth", smooth, 1)
        is_own_regret = name == "regret" and name not in self.plan.metrics
        if is_own_regret:
            self._need_optimum()
        elif name not in self._names or name not in BY_EPISODE:
            checks.choice("curve", name, self.curves)
        x, unit = self.checkpoints, self.plan.unit
        if name in BY_EPISODE or (is_own_regret and unit == "episodes"):
            # On a budget in steps only the quicker runs reach the later episodes, so those are left out.
            episodes = self._column("episodes")[self.ok]
            x, unit = np.arange(1, (episodes.min() if len(episodes) else 0) + 1), "episodes"
        if checks.choice("band", band, BANDS) == "tolerance" or self.plan.keeps("episodes"):
            values = (getattr(self, name) if name in BY_EPISODE else self.metric(name))[:, : len(x)]
            return Curve.of_runs(
                values if self.ok.all() else values[self.ok], x, unit, band, confidence, smooth, coverage
            )
        *series, label = self._moments[name].interval(confidence)
        mean, low, high, n = (np.asarray(each)[: len(x)] for each in series)
        if smooth > 1:
            mean, low, high = moving_average(mean, smooth), low * np.nan, high * np.nan
            label = 'none, since a smoothed band needs keep="episodes"'
        return Curve(x, mean, low, high, n, unit, label)

    def baselines(self, name: str = "returns") -> dict[str, float]:
        """The "optimal" and the "random" policy's value of a curve or measure, where a model gives them."""
        is_return = name in ("mean_return", "final_return", "last_return")
        return dict(self._baselines("returns" if is_return else name) or {})

    @cached_property
    def _moments(self) -> dict[str, Moments]:
        return _sum_of([self._summed, *(self._unsummed[first] for first in sorted(self._unsummed))])

    @cached_property
    def optimum(self) -> Optimum | None:
        """What regret is measured against, if that is known and the same for all runs."""
        known = self._baselines("optimum")
        return Optimum(**known) if known else None

    @property
    def _regret(self) -> list[str]:
        return ["regret"] if self.runs and self.optimum else []

    def _need_optimum(self) -> Optimum:
        if self.optimum is None:
            raise ValueError(
                f'{self.name} has no regret. Run the study with metrics=["regret"], which works it out even '
                "where that takes long, or else says why it cannot"
            )
        return self.optimum

    # ---- Columns, joined when first read ----

    def _column(self, name: str) -> np.ndarray:
        if not self._batches:
            return np.zeros(0, np.int8)
        if name not in self._columns:
            self._columns[name] = stacked([batch for _, batch in sorted(self._batches.items())], name)
            self._columns[name].setflags(write=False)
            for batch in self._batches.values() if name != "status" else ():
                batch.pop(name, None)
        return self._columns[name]

    def _need(self, what: str, level: str) -> None:
        if not self.plan.keeps(level):
            raise ValueError(f'this study has keep="{self.plan.keep}"; for {what}, use keep="{level}"')

    def _kept(self, name: str, level: str) -> np.ndarray:
        self._need(f"each run's {name.removeprefix('curve.')}", level)
        if name not in self._names:
            raise ValueError(f"no run of {self.name} has left its {name}")
        return self._column(name)

    @property
    def _unscored(self) -> bool:
        return self._judge is not None and "policy" in self._names

    @cached_property
    def _scores(self) -> Columns:
        assert self._judge
        pool = ThreadPoolExecutor(loky.cpu_count())
        try:
            scores = self._judge.scores(
                self._column("policy")[self.ok], Plan.clock(self.plan.budget), pool.map
            )
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return {name: spread_out(values, self.ok) for name, values in scores.items()}

    def __repr__(self) -> str:
        return f"<Results of {self.name} on {self.env}: {self.runs:,} runs>"


def name_of(measure: Measure) -> str:
    name = measure if isinstance(measure, str) else getattr(measure, "__name__", "")
    return name if name and name != "<lambda>" else "measure"


def _sum_of(batches: list[dict[str, Moments]]) -> dict[str, Moments]:
    total: dict[str, Moments] = {}
    for curves in batches:
        total |= {
            name: total[name] + moments if name in total else moments for name, moments in curves.items()
        }
    return total
