"""Our ids in Gymnasium's registry, and making an env by name or from a file."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode, VectorEnv

from gridrl_envs import checks, problems, suite
from gridrl_envs.envs import GridEnv, ModelEnv
from gridrl_envs.models import Model
from gridrl_envs.worlds import World, files

ENTRIES = suite.ENTRIES | problems.ENTRIES
SUITE = {f"{name}-v0": entry.description for name, entry in ENTRIES.items()}


def make(source: str | os.PathLike[str] | World | Model | Sequence[World], /, **kwargs: Any) -> gym.Env:
    """`gym.make` for an id (ours or Gymnasium's), the path of a world file, a World or a Model.

    A list of worlds or world files is a set of levels.
    """
    if isinstance(source, list | tuple):
        return gym.make("GridWorld-v0", levels=source, **kwargs)
    if isinstance(source, World):
        return gym.make("GridWorld-v0", world=source, **kwargs)
    if isinstance(source, Model):
        return gym.make("FiniteMDP-v0", model=source, **kwargs)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"an env is made from an id, a path, a World or a Model, not {source!r:.60}")
    name = os.fspath(source)
    if name in gym.registry:
        return gym.make(name, **kwargs)
    if not isinstance(source, str) or Path(name).suffix.lower() in files.SUFFIXES or os.path.isfile(name):  # noqa: PTH113
        return gym.make("GridWorld-v0", file=name, **kwargs)
    if ":" in name:
        try:
            return gym.make(name, **kwargs)
        except gym.error.UnregisteredEnv:
            name = name.rpartition(":")[2]
    if versions := [spec for spec in gym.registry.values() if spec.id.rpartition("-v")[0] == name]:
        return gym.make(max(versions, key=lambda spec: spec.version or 0).id, **kwargs)
    guess = checks.did_you_mean(name, gym.registry)
    raise ValueError(
        f"unknown env {name!r:.100}. {guess}Give a world file ({', '.join(files.SUFFIXES)}), "
        f"an id of Gymnasium's, or one of: {', '.join(SUITE)}"
    )


def register() -> None:
    """Add our ids to Gymnasium's registry."""
    for name, entry in ENTRIES.items():
        gym.register(
            f"{name}-v0",
            entry_point=f"{__name__}:{name}",
            vector_entry_point=f"{__name__}:{name}Vector",
            max_episode_steps=entry.time_limit,
        )


def _entry_point(name: str) -> Callable[..., ModelEnv]:
    entry = ENTRIES[name]

    def create(*, observation: str = "index", render_mode: str | None = None, **arguments: Any) -> ModelEnv:
        shared = ["observation", "view", "render_mode"] if entry.is_grid else ["observation", "render_mode"]
        checks.keywords(f"{name}-v0", arguments, [*entry.arguments, *shared])
        view = arguments.pop("view", None)
        built = entry.build(**arguments)
        if isinstance(built, World):
            return GridEnv(built, observation, render_mode, view)
        return ModelEnv(built, observation, render_mode)

    vars(create)["metadata"] = (GridEnv if entry.is_grid else ModelEnv).metadata  # gym.make reads it
    return create


def _vector_entry_point(name: str) -> Callable[..., VectorEnv]:
    def create(
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = "NextStep",
        disable_env_checker: bool | None = None,  # make_vec passes it on; there is no checker to disable
        **arguments: object,
    ) -> VectorEnv:
        from gridrl_envs.envs.vector import ModelVectorEnv

        return ModelVectorEnv(_entry_point(name)(**arguments), num_envs, max_episode_steps, autoreset_mode)

    return create


def __getattr__(name: str) -> Callable[..., ModelEnv | VectorEnv]:
    """The entry points, which have names so that a spec can be written as JSON."""
    if name.removesuffix("Vector") not in ENTRIES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _entry_point(name) if name in ENTRIES else _vector_entry_point(name.removesuffix("Vector"))
