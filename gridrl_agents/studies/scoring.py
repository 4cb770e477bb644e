"""The exact figures of a study: the scores of its policies, and the optimum to set them beside."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridrl_agents.core.budget import Budget
from gridrl_agents.core.policies import as_probabilities
from gridrl_agents.core.task import Task
from gridrl_agents.evaluation.scoring import reaches_optimum
from gridrl_agents.planning import Truth, policy_value, solve
from gridrl_agents.planning.scorer import Scorer
from gridrl_agents.studies.envs import EnvSource
from gridrl_envs import Model

SCORES = ("greedy_value", "loops", "optimal")
STATES_SCORED_AT_ONCE = 50_000  # over all runs; Ctrl-C is noticed only between such parts
MOST_BASELINE_WORK = 500_000_000  # outcomes backed up; a baseline that needs more is left out
MOST_BASELINE_STATES = 100_000


class Scoring(NamedTuple):
    """What a greedy value means. Scores can be compared only if they agree in this."""

    gamma: float
    limit: int | None = None  # it is what the policy earns within so many steps
    average: bool = False  # it is the reward per step
    map_from: int = 0  # runs may end before the map that they are scored on, which comes after so many steps
    env: str = ""  # if that is not the one trained on
    digest: str = ""  # of that env's Model


@dataclass(frozen=True, eq=False)
class Judge:
    """Scores policies on an env's Model. `clock`, a number of steps, picks the map if that changes."""

    env: EnvSource
    gamma: float
    wants_average: bool = False  # some agent maximises its reward per step

    def __reduce__(self) -> tuple:
        return Judge, (self.env, self.gamma, self.wants_average)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.env.task.need_model(), self.gamma)

    @cached_property
    def goes_by_gain(self) -> bool:
        """Whether the best policy is the one with the most reward per step, as all sums would be infinite."""
        return (self.wants_average or self.gamma == 1) and not self.scorer.truth_at(0).episodic

    @property
    def average(self) -> bool:
        """Whether values are rewards per step."""
        return (self.wants_average or self.env.task.time_limit is None) and self.goes_by_gain

    @property
    def limit(self) -> int | None:
        """The time limit, which counts only at gamma 1, where one very slow policy would swamp a mean."""
        return self.env.task.time_limit if self.gamma == 1 and not self.average else None

    def values(self, policies: np.ndarray, clock: int) -> NDArray[np.float64]:
        truth = _lenient(self.scorer.truth_at(clock))
        if self.limit:
            return truth.returns_within(policies, self.limit)
        return truth.gains(policies) if self.average else truth.start_values(policies)

    def loops(self, policies: np.ndarray, clock: int) -> NDArray[np.bool_]:
        return _lenient(self.scorer.truth_at(clock)).loops(policies)

    def optimal_share(self, policies: np.ndarray, clock: int) -> NDArray[np.float64]:
        return self.scorer.truth_at(clock).optimal_share(
            policies, "average" if self.goes_by_gain else "discounted"
        )

    def scores(self, policies: np.ndarray, clock: int, spread: Callable = map) -> dict[str, np.ndarray]:
        """The SCORES of each policy. `spread` is a `map` that shares the work out, or can stop it."""
        truth = self.scorer.truth_at(clock)
        best = truth.optimal_gain if self.goes_by_gain else truth.optimal_value
        with_no_limit = _lenient(truth).gains if self.goes_by_gain else _lenient(truth).start_values

        def score(some: np.ndarray) -> tuple[np.ndarray, ...]:
            value = self.values(some, clock)
            is_optimal = reaches_optimum(with_no_limit(some) if self.limit else value, best)
            return value, self.loops(some, clock), is_optimal

        size = max(1, STATES_SCORED_AT_ONCE // policies.shape[1])
        parts = spread(score, np.split(policies, range(size, len(policies), size)))
        return dict(zip(SCORES, map(np.concatenate, zip(*parts, strict=True)), strict=True))

    def baselines(self, clock: int) -> dict[str, float]:
        """The greedy value of the optimal and of the random policy."""
        model = self.env.task.model
        if model is None or self.env.varies or model.n_states > MOST_BASELINE_STATES:
            return {}
        return _value_baselines(self, clock if model.phase_at(clock) else 0)


@lru_cache(maxsize=4)
def _value_baselines(judge: Judge, clock: int) -> dict[str, float]:
    truth = judge.scorer.truth_at(clock)
    uniform = as_probabilities("uniform", truth.model.n_states, truth.model.n_actions, truth.model.mask)
    if judge.limit:
        best = truth.optimal_within(judge.limit)
    else:
        best = truth.optimal_gain if judge.average else truth.optimal_value
    return _finite(optimal=best, random=float(judge.values(uniform[None], clock)[0]))


def _lenient(truth: Truth) -> Truth:
    """An outside learner may ignore the masks. Dropping them changes the value of no policy that does not."""
    return truth if truth.model.mask is None else _unmasked(truth)


@lru_cache(maxsize=4)
def _unmasked(truth: Truth) -> Truth:
    return Truth(truth.model, truth.gamma, masks=False)


# ---- What can be earned while learning, which is undiscounted and ends at the time limit ----


class Optimum(NamedTuple):
    """The most that a run can expect to earn, as so much for each finished episode and each step."""

    per_episode: float
    per_step: float

    def regret(self, episodes: np.ndarray, steps: ArrayLike, earned: np.ndarray) -> NDArray[np.float64]:
        return self.per_episode * episodes + self.per_step * np.asarray(steps) - earned


def optimum_of(task: Task, budget: Budget) -> Optimum | str:
    """What regret is measured against or, if there is no such optimum, the reason."""
    model, limit = task.model, task.time_limit
    if model is None or model.changes:
        return "the env has no Model" if model is None else "the map changes"
    if budget.episodes is None and (gain := _optimal_gain(model)) is not None:
        if limit is None or limit >= (budget.steps or 0):
            return Optimum(0.0, gain)
        return Optimum(_best_return(model, limit) - gain * limit, gain)
    if budget.episodes is None and limit is None:
        return "a run that never ends an episode would have none; give episodes=, or the env a time limit"
    best = _best_return(model, limit)
    return Optimum(best, 0.0) if math.isfinite(best) else "the best return is infinite"


def is_quick_to_solve(model: Model | None, limit: int | None) -> bool:
    return model is not None and (limit or 1000) * (len(model.prob) + 10_000) <= MOST_BASELINE_WORK


@lru_cache(maxsize=4)
def return_baselines(model: Model | None, limit: int | None) -> dict[str, float]:
    """The best and the random policy's expected return."""
    if model is None or model.changes or not is_quick_to_solve(model, limit):
        return {}
    if limit is None:
        return _finite(optimal=_best_return(model, None), random=Truth(model, 1.0).random_value)
    at_random = policy_value(model, "uniform", gamma=1.0, horizon=limit)
    return _finite(optimal=_best_return(model, limit), random=float(model.start @ at_random))


@lru_cache(maxsize=4)
def _best_return(model: Model, limit: int | None) -> float:
    return solve(model, gamma=1.0, horizon=limit).start_value


@lru_cache(maxsize=4)
def _optimal_gain(model: Model) -> float | None:
    """The best reward per step, or None if episodes can end."""
    return None if (truth := Truth(model, 1.0)).episodic else truth.optimal_gain


def _finite(**values: float) -> dict[str, float]:
    return {name: value for name, value in values.items() if math.isfinite(value)}
