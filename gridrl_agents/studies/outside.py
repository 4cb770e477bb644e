"""Learners that are not gridrl's: how one is made for a run, trained, and asked for its greedy policy."""

import copy
import functools
import inspect
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from gridrl_agents.core.estimates import DIVERGED, Estimates
from gridrl_agents.core.task import Task
from gridrl_agents.evaluation.outside import given_what_it_takes, is_stepwise
from gridrl_agents.evaluation.policy import policy_table
from gridrl_agents.evaluation.rollout import rollout
from gridrl_agents.planning.scorer import Scorer
from gridrl_agents.studies.metrics import Tables
from gridrl_agents.training import LiveRun
from gridrl_envs.envs.spaces import Numbering

_GLOBAL_GENERATORS = threading.Lock()
_OFFERED: dict[str, Callable[[Any, int], Any]] = {  # what a class may ask for, by the name of the argument
    "env": lambda env, _: env,
    "seed": lambda _, seed: seed,
    "rng": lambda _, seed: np.random.default_rng([seed, 1]),  # Gymnasium seeds the env with `seed` alone
    "observation_space": lambda env, _: env.observation_space,
    "action_space": lambda env, _: env.action_space,
    "n_states": lambda env, _: Task.of(env).observations.n,
    "n_actions": lambda env, _: Numbering(env.action_space, "action").n,
}


def checked_learner(learner: Any) -> None:
    if _is_model(learner) and not isinstance(learner, type):
        raise TypeError(
            "each run needs a new model, so pass a function that makes one, as in "
            '`lambda env, seed: DQN("MlpPolicy", env, seed=seed)`'
        )
    if not (hasattr(learner, "start") or is_stepwise(learner) or callable(learner)):
        raise TypeError(
            "an agent must be an algorithm such as QLearning(), a learner with act and learn, or a "
            f"function (env, seed) that makes one, not {learner!r:.60}"
        )


def new_learner(source: Any, env: gym.Env[Any, Any], seed: int) -> Any:
    """A fresh learner from a class, a function, an object with `start`, or a learner to copy."""
    if isinstance(source.func if isinstance(source, functools.partial) else source, type):
        parameters = inspect.signature(source).parameters
        wanted = {name: offer(env, seed) for name, offer in _OFFERED.items() if name in parameters}
        try:
            inspect.signature(source).bind(**wanted)
        except TypeError as error:
            raise TypeError(
                f"cannot make the learner: {error}. A study fills in only {', '.join(_OFFERED)}; "
                "for anything else, pass `lambda env, seed: YourLearner(...)`"
            ) from None
        learner = source(**wanted)
        learner = learner if wanted.keys() & {"seed", "rng"} else _reseeded(learner, seed)
    elif hasattr(source, "start") or is_stepwise(source):
        learner = _reseeded(copy.deepcopy(source), seed)
    else:
        learner = source(env, seed)
    if hasattr(learner, "start"):
        started = learner.start(env, seed)
        learner = learner if started is None else started
    if not (is_stepwise(learner) or _is_model(learner)):
        raise TypeError(f"a learner needs act and learn, or learn and predict, and {learner!r:.60} has not")
    return learner


def teach(learner: Any, env: gym.Env[Any, Any], steps: int | None) -> None:
    """Train until the env raises, which it does once the budget is spent."""
    if not is_stepwise(learner):
        learner.learn(total_timesteps=steps)
        return
    act, learn = given_what_it_takes(learner.act), given_what_it_takes(learner.learn)
    for transition in rollout(act, env, None):
        learn(*transition)


def refuse_without_steps(learner: Any, steps: int | None) -> None:
    if steps is None and not is_stepwise(learner):
        raise ValueError(
            f"{type(learner).__name__} plans its schedules by total_timesteps, so give the study steps=..."
        )


@contextmanager
def seeded_globally(seed: int) -> Iterator[None]:
    """Learners often draw from `random` or `np.random`, so each run has those to itself."""
    with _GLOBAL_GENERATORS, _keeping_global_generators():
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        yield


@contextmanager
def _keeping_global_generators() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


class LearnerTables(Tables):
    """An outside learner as a batch of one. It has `q` and `v` only if it keeps a table named `q`."""

    def __init__(
        self,
        learner: Any,
        env: Any,
        scorer: Scorer | None,
        seed: int,
        steps: int,
        episodes: int,
        *,
        last: bool,
    ) -> None:
        """`env` is the wrapper that the learner was given."""
        self.learner, self.env, self.scorer, self.last = learner, env, scorer, last
        self.seed, self.steps, self.episodes = (np.array([number]) for number in (seed, steps, episodes))
        self.estimates = Estimates()
        q, model = getattr(learner, "q", None), self.model
        if isinstance(q, np.ndarray) and (model is None or q.shape == (model.n_states, model.n_actions)):
            mask, terminal = (model.mask, model.terminal) if model else (None, False)
            self.estimates = Estimates(q=q[None].astype(np.float64), mask=mask, terminal=terminal)

    @property
    def diverged(self) -> bool:
        """Minus infinity is a common mark for an illegal action, so that does not count."""
        return self.q is not None and not (self.q < DIVERGED).all()

    def table(self, name: str) -> Any:
        return [getattr(self.learner, name)]

    @cached_property
    def policy(self) -> Any:
        learner, env = self.learner, self.env.env
        with _keeping_global_generators():
            if isinstance(learner, LiveRun) or hasattr(learner, "predict"):
                return policy_table(learner, env)[None]
            # Asking changes a learner's own generator, which must not change how it goes on.
            space = env.action_space.np_random.bit_generator.state
            asked = learner if self.last else copy.deepcopy(learner, {id(self.env): self.env})
            policy = policy_table(asked, env)[None]
            env.action_space.np_random.bit_generator.state = space
            return policy


def _is_model(learner: Any) -> bool:
    return hasattr(learner, "learn") and hasattr(learner, "predict") and not hasattr(learner, "act")


def _reseeded(learner: Any, seed: int) -> Any:
    """Copies of one learner would otherwise all explore alike, and unseeded ones could not be repeated."""
    attributes = getattr(learner, "__dict__", {})
    for number, (name, value) in enumerate(list(attributes.items()), 1):
        if isinstance(value, np.random.Generator):
            attributes[name] = np.random.default_rng([seed, number])
        elif isinstance(value, np.random.RandomState):
            attributes[name] = np.random.RandomState([seed, number])
        elif isinstance(value, random.Random):
            attributes[name] = random.Random(f"{seed} {number}")
        elif isinstance(value, gym.Space):
            value.seed(seed + number)
    return learner
