"""What is measured at a checkpoint: the tables that a metric sees, and the built-in metrics."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.estimates import Estimates
from gridrl_agents.planning import Truth
from gridrl_agents.planning.scorer import Scorer
from gridrl_agents.training.engine import Engine
from gridrl_envs import Model, checks

STATES_SCORED_AT_ONCE = 50_000  # over all runs, so that Ctrl-C is heard
PER_RUN = ("q", "v", "policy", "steps", "episodes", "seed")


class Tables:
    """What some runs have learned so far. `q`, `v`, `policy`, `steps`, `episodes` and `seed` have a row each.

    `model` is the dynamics in force, if the env has any, and `truth` is their exact solution.
    """

    estimates: Estimates
    steps: NDArray[np.int64]
    episodes: NDArray[np.int64]
    seed: NDArray[np.int64]
    scorer: Scorer | None

    @property
    def q(self) -> Any:
        return self.estimates.q

    @cached_property
    def v(self) -> Any:
        return self.estimates.v

    @cached_property
    def policy(self) -> Any:
        return self.estimates.policy

    @property
    def scored_policy(self) -> Any:
        return self.policy if self.estimates.probabilities is None else self.estimates.probabilities

    @property
    def truth(self) -> Truth:
        return self.exact.truth_at(int(self.steps[0]))

    @property
    def model(self) -> Model | None:
        if self.scorer is None:
            return None
        return self.scorer.model.phases[self.scorer.model.phase_at(int(self.steps[0]))]

    @property
    def true_v(self) -> NDArray[np.float64]:
        """(states,): v* or, for prediction, the values of the given policy."""
        return self.exact.true_values(self.estimates, int(self.steps[0]))

    @property
    def exact(self) -> Scorer:
        if self.scorer is None:
            raise ValueError("this metric needs the exact answer, but the env has no Model")
        return self.scorer

    def table(self, name: str) -> Any:
        """A table or variable that the algorithm declares."""
        raise NotImplementedError


class RunsTables(Tables):
    """The tables of some of a batch's runs, all in the same phase of their world."""

    def __init__(self, runs: Engine, estimates: Estimates | None, rows: Any, scorer: Scorer | None) -> None:
        self.runs, self.rows, self.scorer, self._all = runs, rows, scorer, estimates
        self.steps, self.episodes = runs.agents["steps"][rows], runs.agents["episodes"][rows]
        self.seed = runs.seeds[rows].astype(np.int64)

    @cached_property
    def estimates(self) -> Estimates:  # type: ignore[override]
        estimates, model = (self._all or self.runs.estimates())[self.rows], self.model
        for table in estimates.tables.values():
            table.setflags(write=False)
        return estimates if model is None else replace(estimates, mask=model.mask, terminal=model.terminal)

    def table(self, name: str) -> Any:
        if name not in ("q", "v"):
            checks.choice("table", name, self.runs.agents.dump(0))
        table = self.runs.agents[name][self.rows]
        table.setflags(write=False)  # a metric must not change what is learned
        return table


class OneRun:
    """One row of Tables, under the same names."""

    def __init__(self, tables: Tables, row: int) -> None:
        self._tables, self._row = tables, row

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._tables, name)
        return value[self._row] if name in PER_RUN and value is not None else value

    def table(self, name: str) -> Any:
        return self._tables.table(name)[self._row]


@dataclass(frozen=True)
class Metric:
    function: Callable[[Any], Any]
    is_batched: bool = False

    def measure(self, name: str, tables: Tables) -> NDArray[np.float64]:
        count = len(tables.seed)
        if self.is_batched:
            values = np.asarray(self.function(tables))
        else:
            values = np.array([self.function(OneRun(tables, row)) for row in range(count)])
        if values.shape != (count,) or values.dtype.kind not in "biuf":
            gave = values if self.is_batched else values[0]
            raise TypeError(f"the metric {name!r} must give one number for each run, not {gave!r:.60}")
        return values.astype(np.float64)


def batched(function: Callable[[Any], Any]) -> Metric:
    """Mark a metric that takes the tables of many runs at once, and returns a number for each."""
    return Metric(function, is_batched=True)


def _value_error(tables: Tables) -> Any:
    if tables.v is None:
        return np.full(len(tables.seed), np.nan)
    return tables.exact.value_error(tables.estimates, int(tables.steps[0]))


@lru_cache(maxsize=4)
def _unmasked(truth: Truth) -> Truth:
    return Truth(truth.model, truth.gamma, masks=False)


def _judge(truth: Truth) -> Truth:
    """An outside learner may ignore the masks. Dropping them changes the value of no policy that does not."""
    return truth if truth.model.mask is None else _unmasked(truth)


def _start_values(truth: Truth, policies: Any) -> Any:
    return _judge(truth).start_values(policies)


def _loops(truth: Truth, policies: Any) -> Any:
    return _judge(truth).loops(policies)


def _of_greedy_policy(measure: Callable[[Truth, Any], Any], tables: Tables) -> Any:
    return (
        np.full(len(tables.seed), np.nan)
        if tables.estimates.predicts
        else measure(tables.truth, tables.scored_policy)
    )


METRICS = {
    "value_error": batched(_value_error),
    "greedy_value": batched(partial(_of_greedy_policy, _start_values)),
    "optimal_share": batched(partial(_of_greedy_policy, Truth.optimal_share)),
    "loops": batched(partial(_of_greedy_policy, _loops)),
}


def phases_of(model: Model | None, steps: NDArray[Any], wanted: NDArray[np.bool_]) -> list[Any]:
    """The wanted runs as an index for each phase of the world that any is in."""
    if model is None or not model.changes:
        return [slice(None) if wanted.all() else np.flatnonzero(wanted)] if wanted.any() else []
    phase = np.asarray(model.phase_at(steps))
    return [np.flatnonzero(wanted & (phase == number)) for number in np.unique(phase[wanted])]


def greedy_scores(
    scorer: Scorer, policies: NDArray[Any], steps: NDArray[Any], ok: NDArray[np.bool_], heed: Any = None
) -> dict[str, NDArray[Any]]:
    """Each greedy policy's exact value from the start, whether it loops, and whether it is optimal."""
    count, size = len(ok), max(1, STATES_SCORED_AT_ONCE // scorer.model.n_states)
    value, loops, optimal = np.full(count, np.nan), np.zeros(count, bool), np.zeros(count, bool)
    for index in phases_of(scorer.model, steps, ok):
        rows = np.arange(count)[index]
        truth = scorer.truth_at(int(steps[rows[0]]))
        for some in np.split(rows, range(size, len(rows), size)):
            if heed:
                heed()
            value[some], loops[some] = _start_values(truth, policies[some]), _loops(truth, policies[some])
        optimal[rows] = np.isclose(value[rows], truth.optimal_value, rtol=1e-7, atol=1e-9)
    return {"greedy_value": value, "loops": loops, "optimal": optimal}
