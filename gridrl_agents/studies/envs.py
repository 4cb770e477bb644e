"""Where runs take place: one env, or a function that makes an env from each run's seed."""

import inspect
import io
import operator
import pickle
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import cloudpickle
import gymnasium as gym

from gridrl_agents.core.task import Task, checked_env
from gridrl_agents.evaluation.outside import seeded_globally
from gridrl_envs import World
from gridrl_envs.reflection import LAZY_IMPORT, signature_of

EnvOrMaker = gym.Env | Callable[..., gym.Env | World]
TRIAL_ENVS = 4
CANNOT_COPY = (
    "each run needs its own copy of the env and the learner, and copying failed ({}). "
    "Pass a function that makes one: `lambda seed: env`, or `lambda env, seed: learner`"
)


class CodePickler(cloudpickle.Pickler):
    """cloudpickle cannot write a lazy import, so this writes what the import gives."""

    def reducer_override(self, thing: Any) -> object:
        if isinstance(thing, LAZY_IMPORT):
            return operator.getitem, ([thing.resolve()], 0)
        return super().reducer_override(thing)


class EnvSource:
    """An env as the user gave it. Runs step only copies of it."""

    def __init__(self, given: EnvOrMaker, masks: bool, first_seed: int) -> None:
        self.given, self.masks, self.first_seed = given, masks, first_seed
        self._make = given if callable(given) and not isinstance(given, gym.Env) else None

    def __reduce__(self) -> tuple:
        return EnvSource, (self.given, self.masks, self.first_seed)

    @cached_property
    def _seed_as(self) -> str | None:
        return _seed_parameter(self._make) if self._make else None

    @cached_property
    def task(self) -> Task:
        """The task of the first run. Its env may be inspected, but must not be stepped."""
        return self._task_of(self.new_env(self.first_seed) if self._make else checked_env(self.given))

    def _task_of(self, env: gym.Env) -> Task:
        if env.render_mode == "human":
            raise ValueError('a study does not draw its runs; make the env without render_mode="human"')
        return Task.of(env, self.masks)

    @cached_property
    def varies(self) -> bool:
        """Whether runs have different envs. A function that takes no seed may yet draw one at random."""
        if self._make is None or self._seed_as:
            return self._make is not None
        others = (Task.of(self.new_env(self.first_seed + n), self.masks) for n in range(1, TRIAL_ENVS))
        return any(self.task.description.difference(other.description) for other in others)

    def new_env(self, seed: int) -> gym.Env:
        if self._make is None:
            return self._copier()
        with seeded_globally(seed):
            if self._seed_as == "name":
                made = self._make(seed=seed)
            else:
                made = self._make(seed) if self._seed_as else self._make()
        return gym.make("GridWorld-v0", world=made) if isinstance(made, World) else checked_env(made)

    def of_run(self, seed: int) -> EnvSource:
        if not self.varies:
            return self
        env = self.new_env(seed)
        source = EnvSource(lambda: env, self.masks, seed)
        source.varies, source.task = False, self._task_of(env)
        return source

    def changed(self, arguments: dict[str, object]) -> EnvSource:
        """The same env, made with other values of these arguments."""
        if not arguments:
            return self
        if self._seed_as and "seed" in arguments:
            raise ValueError("the grid cannot vary env.seed, since this env is made from each run's seed")
        if self._make:
            return EnvSource(partial(self._make, **arguments), self.masks, self.first_seed)
        advice = "Pass a function that takes them, as in `lambda slip=0.0: Wrapper(gym.make(..., slip=slip))`"
        try:
            spec = checked_env(self.given).spec
            again = None if spec is None else Task.of(gym.make(spec), self.masks)
        except ValueError, TypeError, gym.error.Error:  # a wrapper may not have recorded its arguments
            again = None
        is_same = again and again.time_limit == self.task.time_limit
        if not (spec and again and is_same) or self.task.description.difference(again.description):
            raise ValueError(
                f"the grid varies the env's arguments, but gym.make cannot make it again. {advice}"
            )
        return EnvSource(gym.make(spec, **arguments), self.masks, self.first_seed)  # type: ignore[arg-type]

    @cached_property
    def _copier(self) -> Callable[[], gym.Env]:
        """Unlike `deepcopy`, this copies what closures hold. Classes are shared, and so left untouched."""
        classes: dict[int, type] = {}

        class Pickler(CodePickler):
            def persistent_id(self, thing: object) -> int | None:
                return id(classes.setdefault(id(thing), thing)) if isinstance(thing, type) else None

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, key: int) -> type:
                return classes[key]

        try:
            Pickler(file := io.BytesIO()).dump(self.given)
        except (TypeError, pickle.PicklingError) as error:
            raise TypeError(CANNOT_COPY.format(error)) from None
        return lambda: Unpickler(io.BytesIO(file.getvalue())).load()


def _seed_parameter(function: Callable) -> str | None:
    """How a maker of envs takes the seed: by "name", by "position", or not at all."""
    parameters = signature_of(function).parameters
    if "seed" in parameters and parameters["seed"].kind is not inspect.Parameter.POSITIONAL_ONLY:
        return "name"
    required = (p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters.values())
    return "position" if any(required) else None
