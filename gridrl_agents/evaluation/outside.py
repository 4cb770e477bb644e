"""Adapting learners and models that are not gridrl's. No other file looks at which methods they have.

A *stepwise* learner has `act` and `learn`. A *model*, such as Stable-Baselines3's, has `predict` and runs its
own loop in `learn(total_timesteps)`.
"""

import copy
import functools
import inspect
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.task import Task
from gridrl_agents.training import LiveRun
from gridrl_envs.reflection import signature_of

WINNING_LEAD, MOST_VOTES = 6, 60

Asking = Callable[[Any, dict], Any]  # from an observation and its info to an action

_GLOBAL_GENERATORS = threading.RLock()
_OFFERED: dict[str, Callable[[gym.Env, int], object]] = {  # what a class may ask for, by its argument's name
    "env": lambda env, _: env,
    "seed": lambda _, seed: seed,
    "rng": lambda _, seed: np.random.default_rng([seed, 1]),  # Gymnasium seeds the env with `seed` alone
    "observation_space": lambda env, _: env.observation_space,
    "action_space": lambda env, _: env.action_space,
    "n_states": lambda env, _: Task.of(env).observations.n,
    "n_actions": lambda env, _: Task.of(env).n_actions,
}


# ---- Making ----


def is_stepwise(learner: object) -> bool:
    return hasattr(learner, "act") and hasattr(learner, "learn")


def is_ready(source: object) -> bool:
    """Whether this is a stepwise learner itself, and not something that makes or starts one."""
    return is_stepwise(source) and not (isinstance(source, type) or hasattr(source, "start"))


def may_learn(source: object) -> bool:
    """Whether this is a learner, or a class or a function of (env, seed) that makes one. A policy is not."""
    if isinstance(source, functools.partial) and isinstance(source.func, type):
        source = source.func
    if hasattr(source, "learn") or hasattr(source, "start"):
        return True
    parameters = signature_of(source).parameters.values() if inspect.isfunction(source) else ()
    return sum(parameter.default is parameter.empty for parameter in parameters) == 2


def is_model(learner: object) -> bool:
    return hasattr(learner, "learn") and hasattr(learner, "predict") and not hasattr(learner, "act")


def check_learner(source: object) -> None:
    """Refuse what `new_learner` could not make a learner from."""
    if is_model(source) and not isinstance(source, type):
        raise TypeError(
            "each run needs a new model, so pass a function that makes one, as in "
            '`lambda env, seed: DQN("MlpPolicy", env, seed=seed)`'
        )
    if not (hasattr(source, "start") or is_stepwise(source) or callable(source)):
        raise TypeError(
            "an agent must be an algorithm such as QLearning(), a learner with act and learn, or a "
            f"function (env, seed) that makes one, not {source!r:.60}"
        )


def settings_of(source: object) -> set[str]:
    """The arguments of a class or function that makes learners, other than the env and the seed."""
    if callable(source) and (isinstance(source, type) or not hasattr(source, "act")):
        return set(signature_of(source).parameters) - {"env", "seed"}
    return set()


def new_learner(source: Any, env: gym.Env, seed: int) -> object:
    """A fresh learner from a class, a function of (env, seed), an object with `start`, or one to copy."""
    if isinstance(source.func if isinstance(source, functools.partial) else source, type):
        signature = signature_of(source)
        wanted = {name: offer(env, seed) for name, offer in _OFFERED.items() if name in signature.parameters}
        try:
            signature.bind(**wanted)
        except TypeError as error:
            raise TypeError(
                f"cannot make the learner: {error}. gridrl fills in only {', '.join(_OFFERED)}; "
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
    if not (is_stepwise(learner) or is_model(learner)):
        raise TypeError(f"a learner needs act and learn, or learn and predict, and {learner!r:.60} has not")
    return learner


def _reseeded(learner: object, seed: int) -> object:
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


@contextmanager
def seeded_globally(seed: int | None) -> Iterator[None]:
    """Seed `random` and `np.random`, which learners and envs often draw from, and put them back afterwards.

    With None they are only put back. Other threads wait their turn.
    """
    with _GLOBAL_GENERATORS:
        python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
        try:
            if seed is not None:
                random.seed(seed)
                np.random.seed(seed % 2**32)  # noqa: NPY002
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)  # noqa: NPY002


# ---- Teaching ----


def act_and_learn(learner: Any) -> tuple[Asking, Callable[..., object]]:
    """A stepwise learner's methods, for the loop `for step in rollout(act, env, seed): learn(*step)`."""
    return _given_what_it_takes(learner.act), _given_what_it_takes(learner.learn)


def run_own_loop(model: Any, steps: int) -> None:
    """Let a model train itself, on the env that it was made with."""
    model.learn(total_timesteps=steps)


# ---- Asking ----


def action_values_of(learner: object) -> NDArray[np.float64] | None:
    """A copy of the learner's table named `q`, if it keeps one."""
    q = getattr(learner, "q", None)
    return q.astype(np.float64) if isinstance(q, np.ndarray) and q.ndim == 2 else None


@contextmanager
def undisturbed(learner: object, env: gym.Env) -> Iterator[object]:
    """The learner or a copy of it, which can be asked for actions without changing how it goes on."""
    generator = env.action_space.np_random.bit_generator
    before = generator.state
    with seeded_globally(None):
        shared = {id(env): env}  # the copy may hold the env, which is not ours to copy
        is_unchanged = isinstance(learner, LiveRun) or hasattr(learner, "predict")
        yield learner if is_unchanged else copy.deepcopy(learner, shared)
    generator.state = before


def asking(source: Any, task: Task, *, exploring: bool) -> Asking | None:
    """How to get an action from a function, or anything with `predict` or `act`. Otherwise None."""
    if hasattr(source, "predict"):
        return lambda observation, _: as_scalar(_first(source.predict(observation, deterministic=True)))
    if hasattr(source, "act"):
        act = _given_what_it_takes(source.act)
        if is_stepwise(source) and not exploring:
            return lambda observation, info: _usual_action(act, task, observation, info)
        return lambda observation, info: as_scalar(act(observation, info))
    return (lambda observation, _: as_scalar(source(observation))) if callable(source) else None


def asking_in_batches(source: Any, task: Task) -> Callable[[np.ndarray], object] | None:
    """How to ask a model or a function about many observations at once, which it may not understand."""
    if hasattr(source, "predict"):
        return lambda observations: _first(source.predict(observations, deterministic=True))
    may_be_a_network = task.observation not in ("index", "xy") and not hasattr(source, "act")
    return source if may_be_a_network and callable(source) else None


def without_reshaping(source: Any, env: gym.Env) -> tuple[object, gym.Env]:
    """Take off the outer wrappers that only reshape observations, and let the policy do their work."""
    kinds = gym.wrappers.FlattenObservation, gym.wrappers.ReshapeObservation, gym.wrappers.DtypeObservation
    if not (
        isinstance(env, kinds) and type(env) in kinds and (hasattr(source, "predict") or callable(source))
    ):
        return source, env
    show, axes = env.observation, len(env.env.observation_space.shape or ())

    def predict(seen: Any, deterministic: bool) -> object:
        shown = np.stack([show(one) for one in seen]) if np.ndim(seen) > axes else show(seen)
        return source.predict(shown, deterministic=True) if hasattr(source, "predict") else source(shown)

    return without_reshaping(SimpleNamespace(predict=predict), env.env)


def refuse_memory(source: Any, observation: object) -> None:
    """A recurrent model gives its memory beside its action."""
    answer = source.predict(observation, deterministic=True) if hasattr(source, "predict") else None
    if isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], (tuple, np.ndarray)):
        raise ValueError(
            f"this {type(source).__name__} has a memory, so no table holds its policy and no score is exact"
        )


def _usual_action(act: Asking, task: Task, observation: object, info: dict) -> object:
    """A learner's `act` explores, so its greedy action is taken to be the one that it gives most often."""
    votes: Counter[int] = Counter()
    for _ in range(MOST_VOTES):
        votes[task.actions.number(act(observation, info))] += 1
        (action, most), *others = votes.most_common(2)
        if most - (others[0][1] if others else 0) >= WINNING_LEAD:
            break
    return task.actions.element(action)


def _given_what_it_takes(method: Callable) -> Callable:
    """A learner may leave the last arguments, such as `info`, out of its methods."""
    parameters = signature_of(method).parameters.values()
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return method
    # An optional argument of another name, as in `act(observation, greedy=False)`, is not ours to fill.
    ours = ("info", "next_info", "truncated", "terminated", "done")
    count = sum(
        1 for parameter in parameters if parameter.default is parameter.empty or parameter.name in ours
    )
    return lambda *arguments: method(*arguments[:count])


def _first(answer: object) -> object:
    return answer[0] if isinstance(answer, tuple) else answer


def as_scalar(value: object) -> object:
    """A number in place of an array with no axes."""
    return value.item() if isinstance(value, np.ndarray) and not value.ndim else value
