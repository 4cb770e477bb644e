"""A study's results side by side."""

from __future__ import annotations

import itertools
import numbers
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.studies import report
from gridrl_agents.studies.plan import OF_THE_ENV, named, plain, shown
from gridrl_agents.studies.results import Measure, Results, name_of
from gridrl_agents.studies.scoring import SCORES
from gridrl_agents.studies.statistics import Difference, Interval, mean_interval, paired_differences
from gridrl_envs import checks

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

LOWER_IS_BETTER = ("value_error", "loops", "length", "cut_off", "steps", "regret")  # and their means
EXACT = (*SCORES, "value_error", "optimal_share")


class Sensitivity(NamedTuple):
    """A measure against one setting, with the agent, the env and any other settings held fixed."""

    name: str
    agent: str
    setting: str
    values: list
    mean: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    best: object  # the value with the best mean
    note: str  # if that lies at the edge of the grid
    label: str  # of the intervals
    counted: NDArray[np.float64]  # the share of the runs that is in each mean


class Study(Mapping[str, Results]):
    """`Results` by name: "sarsa", or "sarsa alpha=0.5" with a grid, or "sarsa on cliff" with several envs.

    `about` records the settings and the versions of the software.
    """

    def __init__(
        self, results: list[Results], about: Callable[[], dict], rerun: Callable[..., Study] | None = None
    ) -> None:
        self._results, self._about, self._rerun = {each.name: each for each in results}, about, rerun
        self.plan = results[0].plan

    def __getitem__(self, name: str) -> Results:
        if name not in self._results:
            raise KeyError(f"no results are called {name!r}. {checks.suggest(name, list(self)[:100])}")
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def about(self) -> dict[str, Any]:
        return dict(self._about())

    @property
    def complete(self) -> bool:
        """False if the study was stopped before every run was carried out."""
        return all(each.runs == self.plan.runs for each in self.values())

    def checked_measure(self, measure: Measure | None) -> Measure:
        """A measure that some run has, and that means the same for all; by default, the main one."""
        everyone = list(self.values())
        if measure is None:
            return report.main_measure(everyone)
        if any(each.runs for each in everyone) and not any(each.has(measure) for each in everyone):
            next(each for each in everyone if each.runs).measure(measure)  # says what is wrong with it
        if name_of(measure).removeprefix("mean_") in EXACT and report.mixes_discounts(everyone):
            raise ValueError(
                "this folder's agents were each scored at their own gamma, so the scores do not compare. "
                "Run its study again with the same folder, which scores them alike"
            )
        return measure

    # ---- Picking ----

    def select(self, agent: str | None = None, env: str | None = None, **settings: object) -> Study:
        """The part with this agent, env and settings. An agent that lacks a setting is not left out by it."""
        chosen = list(self.values())
        for part, wanted in (("agent", agent), ("env", env)):
            if wanted is not None:
                checks.choice(part, wanted, dict.fromkeys(getattr(each, part) for each in chosen))
                chosen = [each for each in chosen if getattr(each, part) == wanted]
        for setting, value in settings.items():
            checks.choice("grid setting", setting, dict.fromkeys(s for each in chosen for s in each.settings))
            tried = {each.name: shown(each.settings[setting]) for each in chosen if setting in each.settings}
            checks.choice(setting, shown(value), dict.fromkeys(tried.values()))
            chosen = [each for each in chosen if tried.get(each.name, shown(value)) == shown(value)]
        return Study(chosen, self._about, self._rerun)

    def one(self, agent: str | None = None, env: str | None = None, **settings: object) -> Results:
        """The only Results that `select` leaves, as in `one("sarsa", alpha=0.5)`."""
        first, *others = self.select(agent, env, **settings).values()
        if others:
            raise ValueError(
                f"that fits {len(others) + 1:,} results, such as {first.name!r} and {others[0].name!r}"
            )
        return first

    def split(self, key: Callable[[Results], str]) -> dict[str, Study]:
        """The parts that share a key, as in `split(lambda results: results.env)`."""
        return {key(part[0]): Study(part, self._about, self._rerun) for part in _grouped(self.values(), key)}

    def best(self, measure: Measure | None = None, *, lower: bool | None = None) -> Study:
        """Each agent's best settings on each env. Their means are optimistic; see `rescore`.

        lower: whether less is better. By default it is so for errors, lengths, loops and regret.
        measure: a name, or a function of a Results; see `Results.measure`.
        """
        measure = self.checked_measure(measure)
        groups = _grouped(self.values(), lambda each: (each.agent, each.problem))
        return Study([_best_of(group, measure, lower) for group in groups], self._about, self._rerun)

    def rescore(
        self,
        measure: Measure | None = None,
        *,
        lower: bool | None = None,
        runs: int | None = None,
        **options: object,
    ) -> Study:
        """Run the `best` settings again on fresh seeds, which removes the bias of having picked them.

        options: `workers`, `executor`, `folder` and `progress`, as for `study`.
        """
        if self._rerun is None:
            raise ValueError(
                "a loaded study does not hold its agents. Call study(...) again with the same folder, which "
                "trains nothing anew, and rescore what that returns"
            )
        return self._rerun(list(self.best(measure, lower=lower)), runs, options)

    # ---- Comparing ----

    def differences(
        self, measure: Measure | None = None, *, against: str | None = None, confidence: float = 0.95
    ) -> list[Difference]:
        """Seed-by-seed differences between all pairs on the same env, or of all `against` one.

        They are corrected for their number. A seed counts only if both of its runs are `counted`.
        """
        measure = self.checked_measure(measure)
        if against is None:
            pairs = list(itertools.combinations(self.values(), 2))
        else:
            pairs = [(each, self[against]) for each in self.values() if each is not self[against]]
        pairs = [(a, b) for a, b in pairs if a.problem == b.problem and a.has(measure) and b.has(measure)]
        differences = paired_differences(_Pairs(pairs, measure), confidence)
        return [
            difference._replace(left_out=int(np.isin(a.seeds, b.seeds).sum()) - difference.n)
            for difference, (a, b) in zip(differences, pairs, strict=True)
        ]

    def sensitivity(
        self,
        setting: str | None = None,
        measure: Measure | None = None,
        *,
        lower: bool | None = None,
        confidence: float = 0.95,
    ) -> list[Sensitivity]:
        """How a measure depends on a setting of the grid, by default its first."""
        varied = list(dict.fromkeys(name for each in self.values() for name in each.settings))
        if not varied:
            raise ValueError(
                'this study has no grid of settings; give it one, as in grid={"alpha": [0.1, 0.5]}'
            )
        chosen = checks.choice("grid setting", varied[0] if setting is None else setting, varied)
        measure = self.checked_measure(measure)
        several_envs = len({each.env for each in self.values()}) > 1

        def line_of(each: Results) -> str:
            fixed = {name: value for name, value in each.settings.items() if name != chosen}
            return named(each.agent, fixed) + (f" on {each.env}" if several_envs else "")

        groups = _grouped([each for each in self.values() if chosen in each.settings], line_of)
        return [_line(line_of(group[0]), group, chosen, measure, lower, confidence) for group in groups]

    # ---- Showing ----

    def summary(self, confidence: float = 0.95) -> list[report.Row]:
        """A row of plain data for each Results: counts, and means with their `_low` and `_high` bounds."""
        return [report.summary_row(each, confidence) for each in self.values()]

    def table(self, confidence: float = 0.95, measures: report.Measures = None) -> list[list[str]]:
        """The summary as text to lay out: the headings, then a row for each Results.

        measures: the means to show in place of the usual columns, as a list or as a dict by heading.
        """
        return report.table(self, confidence, measures)

    def notes(self, confidence: float = 0.95) -> list[str]:
        """What a reader of the table must know: what it shows, and which runs it leaves out."""
        return report.notes(self, confidence)

    def to_csv(self, path: str | os.PathLike[str], rows: str = "runs") -> Path:
        """Write tidy CSV with a row for each of the "runs", "episodes" or "checkpoints".

        rows="curves" gives the mean curves, and "summary" a row for each Results.
        """
        from gridrl_agents.studies.export import write_csv

        return write_csv(self, path, rows)

    def to_dataframe(self, rows: str = "runs") -> DataFrame:
        """What `to_csv` writes, as a pandas DataFrame."""
        from gridrl_agents.studies.export import as_dataframe

        return as_dataframe(self, rows)

    def to_latex(self, measures: report.Measures = None, confidence: float = 0.95) -> str:
        """The `table` as a LaTeX tabular, for the booktabs package. Names stay text."""
        from gridrl_agents.studies.export import as_latex

        return as_latex(self.table(confidence, measures))

    def plot(self, show: Measure | list[str] | None = None, **options: Any) -> Figure:
        """The learning curves or, for a grid of settings, `plot_sensitivity`. It takes their arguments."""
        from gridrl_agents import views

        return views.plot_study(self, show, **options)

    def __repr__(self) -> str:
        return report.text(self)

    def _repr_png_(self) -> bytes | None:
        from gridrl_agents.views import figure_png

        try:
            return figure_png(self.plot())
        except ValueError:  # nothing to draw, or too much; a notebook then shows the table
            return None


class _Pairs(Mapping[tuple[str, str], tuple[np.ndarray, np.ndarray]]):
    """The samples of each pair on the seeds that both have, made one pair at a time."""

    def __init__(self, pairs: list[tuple[Results, Results]], measure: Measure) -> None:
        self.pairs, self.measure = {(a.name, b.name): (a, b) for a, b in pairs}, measure

    def __getitem__(self, names: tuple[str, str]) -> tuple[np.ndarray, np.ndarray]:
        first, second = self.pairs[names]
        seeds = [each.seeds[each.counted(self.measure)] for each in (first, second)]
        values = [each.measure(self.measure)[each.counted(self.measure)] for each in (first, second)]
        return values[0][np.isin(seeds[0], seeds[1])], values[1][np.isin(seeds[1], seeds[0])]

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self.pairs)

    def __len__(self) -> int:
        return len(self.pairs)


def _grouped(results: Iterable[Results], key: Callable[[Results], Hashable]) -> list[list[Results]]:
    groups: dict[Hashable, list[Results]] = {}
    for each in results:
        groups.setdefault(key(each), []).append(each)
    return list(groups.values())


def _mean(results: Results, measure: Measure, confidence: float = 0.95) -> Interval:
    """NaN if no run has this measure."""
    return results.mean(measure, confidence) if results.has(measure) else mean_interval([], confidence)


def _line(
    name: str, group: list[Results], setting: str, measure: Measure, lower: bool | None, confidence: float
) -> Sensitivity:
    """The Sensitivity of a group of results that differ only in this setting."""
    ordered = all(isinstance(each.settings[setting], numbers.Real) for each in group)
    if ordered:
        group = sorted(group, key=lambda each: each.settings[setting])
    values, best = [plain(each.settings[setting]) for each in group], _best_of(group, measure, lower)
    mean, low, high, n, labels = zip(*(_mean(each, measure, confidence) for each in group), strict=True)
    note = ""
    is_tuned = ordered and len(group) > 1 and not setting.startswith(OF_THE_ENV)
    if is_tuned and any(n) and best in (group[0], group[-1]):
        edge = "lowest" if best is group[0] else "highest"
        note = f"The best {setting} for {name}, {shown(best.settings[setting])}, is the {edge} tried."
    counted = np.divide(n, [max(each.runs, 1) for each in group])
    bounds, chosen = (np.array(mean), np.array(low), np.array(high)), values[group.index(best)]
    return Sensitivity(name, best.agent, setting, values, *bounds, chosen, note, labels[0], counted)


def _best_of(group: list[Results], measure: Measure, lower: bool | None) -> Results:
    """The best by the share of runs that count, and then by the mean, so that failures cannot be hidden."""
    if lower is None:
        lower = isinstance(measure, str) and measure.removeprefix("mean_") in LOWER_IS_BETTER
    sign = -1 if checks.flag("lower", lower) else 1

    def merit(results: Results) -> tuple[float, ...]:
        mean = _mean(results, measure)
        if np.isnan(mean.estimate):
            return (-np.inf,)
        if np.isfinite(mean.estimate) or callable(measure):
            return mean.n / results.runs, sign * mean.estimate
        # Among infinite means, go by how many runs are infinite, and then by the median.
        infinite = np.sign(mean.estimate) * np.isinf(results.measure(measure)).mean()
        return mean.n / results.runs, *(
            sign * x for x in (mean.estimate, infinite, results.median(measure).estimate)
        )

    return max(group, key=merit)
