"""Sending a job to another process, so that it runs there as it would here."""

import pickle
import sys
import threading
import uuid
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from types import ModuleType

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from gridrl_agents.compiler import is_ours
from gridrl_agents.studies.batch import Batch
from gridrl_agents.studies.envs import CANNOT_COPY, CodePickler
from gridrl_agents.studies.running import Job

_SENT: weakref.WeakValueDictionary[str, Job] = weakref.WeakValueDictionary()
_PACKING = threading.Lock()


def packed(job: Job) -> tuple[str, bytes]:
    """A key that no other job has, and the job with the user's code and Gymnasium's registry."""
    _SENT[key := uuid.uuid4().hex] = job
    with _PACKING:
        # A fresh import would miss what the user has since assigned, as in `config.PRIZE = 5`.
        with suppress(Exception), _copying(_users_modules()):  # a module may hold anything
            pickle.loads(data := _dumps((job, _registry())))
            return key, data
        try:
            return key, _dumps((job, _registry()))
        except (TypeError, pickle.PicklingError) as error:
            raise TypeError(CANNOT_COPY.format(error)) from None


def run_packed(key: str, data: bytes, runs: Sequence[int]) -> Batch:
    if (job := _SENT.get(key)) is None:  # else the executor runs in the study's own process
        job, registry = _unpacked(key, data)
        gym.registry.update(registry)
    return job.run(runs)


@lru_cache(maxsize=16)
def _unpacked(key: str, data: bytes) -> tuple[Job, dict[str, EnvSpec]]:
    return pickle.loads(data)  # sent by the study itself, and never read from a file


class _Pickler(CodePickler):
    """Loading what this writes makes new classes.

    cloudpickle would tag each class, and loading would then overwrite the methods of any class with that tag:
    the user's own, or the one that an earlier study left in a worker.
    """

    def reducer_override(self, thing: object) -> object:
        recipe = super().reducer_override(thing)
        if isinstance(thing, type) and isinstance(recipe, tuple) and "skeleton" in recipe[0].__name__:
            make, (*arguments, _tag, extra), *rest = recipe
            return make, (*arguments, None, extra), *rest
        return recipe


def _dumps(thing: object) -> bytes:
    _Pickler(file := BytesIO()).dump(thing)
    return file.getvalue()


def _registry() -> dict[str, EnvSpec]:
    """The ids that can be sent. One that names a class in the user's own code gets the class itself."""
    specs, copied = {}, {"__main__", *cloudpickle.list_registry_pickle_by_value()}
    for name, spec in gym.registry.items():
        with suppress(TypeError, AttributeError, pickle.PicklingError):
            if isinstance(spec.entry_point, str) and spec.entry_point.partition(":")[0] in copied:
                spec = replace(spec, entry_point=load_env_creator(spec.entry_point))  # type: ignore[arg-type]
            _dumps(spec)
            specs[name] = spec
    return specs


def _users_modules() -> list[ModuleType]:
    """The modules that have been imported from the script's folder or the current one."""
    homes = {Path.cwd(), Path(sys.path[0]).resolve()}
    found = []
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if isinstance(file, str) and file.endswith(".py") and name == module.__name__ and not is_ours(module):
            depth = name.count(".") + file.endswith("__init__.py")
            found += [module] if any(home in homes for home in Path(file).parents[depth : depth + 1]) else []
    return found


@contextmanager
def _copying(modules: list[ModuleType]) -> Iterator[None]:
    added = [each for each in modules if each.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
