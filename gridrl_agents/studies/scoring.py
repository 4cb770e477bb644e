"""The exact figures of a study: the scores of its policies, and the baselines to set them beside."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.planning import Truth, policy_value, solve
from gridrl_agents.planning.scorer import Scorer
from gridrl_agents.studies.envs import EnvSource
from gridrl_envs import Model

SCORES = ("greedy_value", "loops", "optimal")
STATES_SCORED_AT_ONCE = 50_000  # over all runs, so that Ctrl-C is heard
MOST_BASELINE_WORK = 500_000_000  # outcomes backed up; a baseline that needs more is left out
MOST_BASELINE_STATES = 100_000


@dataclass(frozen=True, eq=False)
class Judge:
    """Scores policies on an env's Model. `clock`, a number of steps, picks the map if that changes."""

    env: EnvSource
    gamma: float

    def __reduce__(self) -> tuple:
        return Judge, (self.env, self.gamma)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.env.task.need_model(), self.gamma)

    def values(self, policies: np.ndarray, clock: int) -> NDArray[np.float64]:
        return _lenient(self.scorer.truth_at(clock)).start_values(policies)

    def loops(self, policies: np.ndarray, clock: int) -> NDArray[np.bool_]:
        return _lenient(self.scorer.truth_at(clock)).loops(policies)

    def optimal_share(self, policies: np.ndarray, clock: int) -> NDArray[np.float64]:
        return self.scorer.truth_at(clock).optimal_share(policies)

    def scores(self, policies: np.ndarray, clock: int, spread: Callable = map) -> dict[str, np.ndarray]:
        """The SCORES of each policy. `spread` is a `map` that shares the work out, or can stop it."""

        def score(some: np.ndarray) -> tuple[np.ndarray, ...]:
            value = self.values(some, clock)
            return value, self.loops(some, clock), np.isclose(value, best, rtol=1e-7, atol=1e-9)

        best = self.scorer.truth_at(clock).optimal_value
        size = max(1, STATES_SCORED_AT_ONCE // policies.shape[1])
        parts = spread(score, np.split(policies, range(size, len(policies), size)))
        return dict(zip(SCORES, map(np.concatenate, zip(*parts, strict=True)), strict=True))

    @cached_property
    def baselines(self) -> dict[str, float]:
        """The greedy value of the optimal and of the random policy."""
        model = self.env.task.model
        if model is None or model.changes or self.env.varies or model.n_states > MOST_BASELINE_STATES:
            return {}
        truth = self.scorer.truth_at(0)
        return finite(optimal=truth.optimal_value, random=truth.random_value)


def _lenient(truth: Truth) -> Truth:
    """An outside learner may ignore the masks. Dropping them changes the value of no policy that does not."""
    return truth if truth.model.mask is None else _unmasked(truth)


@lru_cache(maxsize=4)
def _unmasked(truth: Truth) -> Truth:
    return Truth(truth.model, truth.gamma, masks=False)


@lru_cache(maxsize=4)
def return_baselines(model: Model | None, limit: int | None) -> dict[str, float]:
    """The best and the random policy's expected return, which is undiscounted and ends at the time limit."""
    if model is None or model.changes or (limit or 1000) * (len(model.prob) + 10_000) > MOST_BASELINE_WORK:
        return {}
    if limit is None:
        truth = Truth(model, 1.0)
        return finite(optimal=truth.optimal_value, random=truth.random_value)
    at_random = policy_value(model, "uniform", gamma=1.0, horizon=limit)
    best = solve(model, gamma=1.0, horizon=limit).start_value
    return finite(optimal=best, random=float(model.start @ at_random))


def finite(**values: float) -> dict[str, float]:
    return {name: value for name, value in values.items() if math.isfinite(value)}
