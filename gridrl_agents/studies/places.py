"""Where runs take place: one env, or a function that makes an env from each run's seed."""

import inspect
import math
import pickle
from functools import cached_property
from typing import Any

import cloudpickle
import gymnasium as gym

from gridrl_agents.core.task import Task, checked_env
from gridrl_agents.planning import Truth, policy_value, solve
from gridrl_agents.planning.scorer import Scorer
from gridrl_envs import Model, World, time_limit_of

MOST_BASELINE_WORK = 500_000_000  # outcomes backed up; a baseline that needs more is left out
MOST_BASELINE_STATES = 100_000


class Place:
    """An env as the user gave it. Runs step only copies of it."""

    def __init__(self, source: Any, masks: bool, first_seed: int) -> None:
        self.source, self.masks, self.first_seed = source, masks, first_seed
        self.is_made = callable(source) and not isinstance(source, gym.Env)
        self._seed_as = _seed_parameter(source) if self.is_made else None
        self.varies = self._seed_as is not None
        self._scorers: dict[float, Scorer] = {}

    def __reduce__(self) -> Any:
        return Place, (self.source, self.masks, self.first_seed)

    @cached_property
    def sample(self) -> gym.Env[Any, Any]:
        """The env of the first run, to look at and not to step."""
        env = self.new_env(self.first_seed) if self.is_made else checked_env(self.source)
        if env.render_mode == "human":
            raise ValueError('a study does not draw its runs; make the env without render_mode="human"')
        return env

    def new_env(self, seed: int) -> gym.Env[Any, Any]:
        if not self.is_made:
            return checked_env(pickle.loads(self._pickled))
        if self._seed_as is None:
            made = self.source()
        else:
            made = self.source(seed=seed) if self._seed_as == "name" else self.source(seed)
        return gym.make("GridWorld-v0", world=made) if isinstance(made, World) else checked_env(made)

    def at(self, seed: int) -> "Place":
        """The place of one run."""
        if not self.varies:
            return self
        env = self.new_env(seed)
        return Place(lambda: env, self.masks, seed)

    @cached_property
    def _pickled(self) -> bytes:
        return packed(self.source)

    @cached_property
    def task(self) -> Task:
        return Task.of(self.sample, self.masks)

    @cached_property
    def model(self) -> Model | None:
        return self.task.model

    @property
    def gamma(self) -> float:
        return self.task.gamma

    @cached_property
    def time_limit(self) -> int | None:
        return time_limit_of(self.sample)

    @cached_property
    def usual_length(self) -> int:
        """A rough guess at the steps in an episode, to size batches by."""
        return min(self.task.step_limit, self.model.n_states if self.model else 1000)

    def scorer(self, gamma: float) -> Scorer | None:
        """Agents with the same discount share one, so that the env is solved once."""
        if self.model is None:
            return None
        return self._scorers.setdefault(gamma, Scorer(self.model, gamma))

    def baselines(self, name: str, gamma: float, *, exploring_starts: bool) -> dict[str, float]:
        """What the optimal and the random policy get of "returns" or "greedy_value"."""
        scorer = self.scorer(gamma)
        if scorer is None or scorer.model.changes or self.varies:
            return {}
        if name == "greedy_value" and scorer.model.n_states <= MOST_BASELINE_STATES:
            truth = scorer.truth_at(0)
            return finite(optimal=truth.optimal_value, random=truth.random_value)
        return self._return_baselines if name == "returns" and not exploring_starts else {}

    @cached_property
    def _return_baselines(self) -> dict[str, float]:
        """An episode's expected return is undiscounted, and ends at the time limit."""
        model, horizon = self.model, self.time_limit
        assert model is not None
        if (horizon or 1000) * (len(model.prob) + 10_000) > MOST_BASELINE_WORK:
            return {}
        if horizon is None:
            truth = Truth(model, 1.0)
            return finite(optimal=truth.optimal_value, random=truth.random_value)
        at_random = policy_value(model, "uniform", gamma=1.0, horizon=horizon)
        best = solve(model, gamma=1.0, horizon=horizon).start_value
        return finite(optimal=best, random=float(model.start @ at_random))


def finite(**values: float) -> dict[str, float]:
    return {name: value for name, value in values.items() if math.isfinite(value)}


def packed(thing: Any) -> bytes:
    """`thing` as bytes that another process can rebuild it from, even if it was defined in a notebook."""
    try:
        return bytes(cloudpickle.dumps(thing))
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"each run needs its own copy of the env and the learner, and copying failed ({error}). "
            "Pass a function that makes one: `lambda seed: env`, or `lambda env, seed: learner`"
        ) from None


def _seed_parameter(function: Any) -> str | None:
    """How a maker of envs takes the seed: by "name", by "position", or not at all."""
    parameters = inspect.signature(function).parameters
    if "seed" in parameters and parameters["seed"].kind is not inspect.Parameter.POSITIONAL_ONLY:
        return "name"
    required = (p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters.values())
    return "position" if any(required) else None
