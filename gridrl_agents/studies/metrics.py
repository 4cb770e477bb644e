"""What is measured at a checkpoint: what a metric sees of the runs, and the built-in metrics."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.estimates import Estimates, NoEstimatesError
from gridrl_agents.planning import Truth
from gridrl_agents.studies.scoring import Judge
from gridrl_envs import Model

PER_RUN = ("q", "v", "weights", "policy", "probabilities", "returns", "lengths", "steps", "episodes", "seed")


class Tally(NamedTuple):
    """How far some runs have got. The last three are (runs, episodes or more), padded with 0."""

    steps: np.ndarray
    episodes: np.ndarray
    unfinished: np.ndarray  # the reward of the episode under way
    returns: np.ndarray
    lengths: np.ndarray
    cut_off: np.ndarray


@dataclass
class Snapshot:
    """What a metric sees of some runs. Those attributes that are in PER_RUN have a row for each.

    `model` is the dynamics that they are scored on, if there are any, and `truth` is their exact solution.
    """

    rows: slice | NDArray[np.intp]  # the runs of the batch that have not diverged
    seeds: NDArray[np.int64]
    tally: Tally
    judge: Judge
    clock: int
    learned: Estimates | str  # or, if the rule has no estimates, the reason
    read_table: Callable[[str], Any]
    ask_policy: Callable[[], np.ndarray] | None = None  # asks an outside learner about every state
    ask_probabilities: Callable[[], np.ndarray] | None = None  # gives the policy that our agent acts by
    weights_table: str = ""  # the name of the table that holds a linear method's weights

    @cached_property
    def estimates(self) -> Estimates:
        if isinstance(self.learned, str):
            raise NoEstimatesError(self.learned)
        estimates, model = self.learned[self.rows], self.model
        for table in estimates.tables.values():
            table.setflags(write=False)  # a metric must not change what is learned
        return estimates if model is None else replace(estimates.within(model.mask), terminal=model.terminal)

    @property
    def has_policy(self) -> bool:
        """Whether a policy is learned."""
        return not (isinstance(self.learned, str) or self.learned.predicts)

    @cached_property
    def scored_policy(self) -> np.ndarray:
        return self.ask_policy() if self.ask_policy else self.estimates.scored_policy

    @cached_property
    def policy(self) -> np.ndarray:
        return self.scored_policy if self.scored_policy.ndim == 2 else self.scored_policy.argmax(axis=-1)

    @cached_property
    def probabilities(self) -> NDArray[np.float64]:
        """The policy that acts, exploration included. For an outside learner, its greedy policy."""
        if self.ask_probabilities:
            return self.ask_probabilities()[self.rows]
        return np.eye(self.judge.env.task.n_actions)[self.policy]

    @cached_property
    def returns(self) -> NDArray[np.float64]:
        """The returns of the finished episodes. The row of a run with fewer than the others ends in NaN."""
        return np.where(self.lengths > 0, self.tally.returns[self.rows, : self.episodes.max()], np.nan)

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return self.tally.lengths[self.rows, : self.episodes.max()].astype(np.int64)

    weights = property(lambda self: self.table(self.weights_table) if self.weights_table else None)
    q = property(lambda self: self.estimates.q)
    v = cached_property(lambda self: self.estimates.v)
    seed = property(lambda self: self.seeds[self.rows])
    steps = property(lambda self: self.tally.steps[self.rows])
    episodes = property(lambda self: self.tally.episodes[self.rows])

    @property
    def model(self) -> Model | None:
        model = self.judge.env.task.model
        return model and model.phases[model.phase_at(self.clock)]

    @property
    def truth(self) -> Truth:
        return self.judge.scorer.truth_at(self.clock)

    @property
    def true_v(self) -> NDArray[np.float64]:
        """(states,): v* or, for prediction, the values of the given policy."""
        return self.judge.scorer.true_values(self.estimates, self.clock)

    def table(self, name: str) -> Any:
        """A table or variable that the algorithm declares."""
        table = self.read_table(name)[self.rows]
        if isinstance(table, np.ndarray):
            table.setflags(write=False)
        return table


class OneRun:
    """One row of a Snapshot, under the same names."""

    def __init__(self, runs: Snapshot, row: int) -> None:
        self._runs, self._row = runs, row

    def __getattr__(self, name: str) -> object:
        value = getattr(self._runs, name)
        if name in ("returns", "lengths"):
            return value[self._row, : self._runs.episodes[self._row]]
        return value[self._row] if name in PER_RUN and value is not None else value

    def table(self, name: str) -> object:
        return self._runs.table(name)[self._row]


@dataclass(frozen=True)
class Metric:
    function: Callable
    is_batched: bool = False

    def measure(self, name: str, runs: Snapshot) -> NDArray[np.float64]:
        count = len(runs.seed)
        if self.is_batched:
            values = np.asarray(self.function(runs))
        else:
            values = np.array([self.function(OneRun(runs, row)) for row in range(count)])
        if values.shape != (count,) or values.dtype.kind not in "biuf":
            gave = values if self.is_batched else values[0]
            raise TypeError(f"the metric {name!r} must give one number for each run, not {gave!r:.60}")
        return values.astype(np.float64)


def batched(function: Callable[[Snapshot], np.ndarray]) -> Metric:
    """Mark a metric that takes the tables of many runs at once, and returns a number for each."""
    return Metric(function, is_batched=True)


def value_error(runs: Snapshot) -> np.ndarray:
    if isinstance(runs.learned, str) or not runs.estimates.tables:
        return np.full(len(runs.seed), np.nan)
    return runs.judge.scorer.value_error(runs.estimates, runs.clock)


def _of_policies(score: Callable[[Judge, np.ndarray, int], np.ndarray], runs: Snapshot) -> np.ndarray:
    if not runs.has_policy:
        return np.full(len(runs.seed), np.nan)
    return score(runs.judge, runs.scored_policy, runs.clock)


METRICS: dict[str, Metric | None] = {
    "value_error": batched(value_error),
    "greedy_value": batched(partial(_of_policies, Judge.values)),
    "optimal_share": batched(partial(_of_policies, Judge.optimal_share)),
    "loops": batched(partial(_of_policies, Judge.loops)),
    "regret": None,  # it is worked out from the rewards, once the run is over
}
