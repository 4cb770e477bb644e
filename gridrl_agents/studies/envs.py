"""Where runs take place: one env, or a function that makes an env from each run's seed."""

import inspect
import io
import pickle
from collections.abc import Callable
from functools import cached_property

import cloudpickle
import gymnasium as gym

from gridrl_agents.core.task import Task, checked_env
from gridrl_envs import World

EnvOrMaker = gym.Env | Callable[..., gym.Env | World]
CANNOT_COPY = (
    "each run needs its own copy of the env and the learner, and copying failed ({}). "
    "Pass a function that makes one: `lambda seed: env`, or `lambda env, seed: learner`"
)


class EnvSource:
    """An env as the user gave it. Runs step only copies of it."""

    def __init__(self, given: EnvOrMaker, masks: bool, first_seed: int) -> None:
        self.given, self.masks, self.first_seed = given, masks, first_seed
        self._make = given if callable(given) and not isinstance(given, gym.Env) else None
        self._seed_as = self._make and _seed_parameter(self._make)
        self.varies = self._seed_as is not None  # from run to run

    def __reduce__(self) -> tuple:
        return EnvSource, (self.given, self.masks, self.first_seed)

    @cached_property
    def task(self) -> Task:
        """Of the first run. Its env is to look at, and not to step."""
        env = self.new_env(self.first_seed) if self._make else checked_env(self.given)
        if env.render_mode == "human":
            raise ValueError('a study does not draw its runs; make the env without render_mode="human"')
        return Task.of(env, self.masks)

    def new_env(self, seed: int) -> gym.Env:
        if self._make is None:
            return self._copier()
        if self._seed_as == "name":
            made = self._make(seed=seed)
        else:
            made = self._make(seed) if self._seed_as else self._make()
        return gym.make("GridWorld-v0", world=made) if isinstance(made, World) else checked_env(made)

    def of_run(self, seed: int) -> "EnvSource":
        if not self.varies:
            return self
        env = self.new_env(seed)
        return EnvSource(lambda: env, self.masks, seed)

    @cached_property
    def _copier(self) -> Callable[[], gym.Env]:
        """Unlike `deepcopy`, this copies what closures hold. Classes are shared, and so left untouched."""
        classes: dict[int, type] = {}

        class Pickler(cloudpickle.Pickler):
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
    parameters = inspect.signature(function).parameters
    if "seed" in parameters and parameters["seed"].kind is not inspect.Parameter.POSITIONAL_ONLY:
        return "name"
    required = (p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters.values())
    return "position" if any(required) else None
