"""Keeping an env's arguments in JSON's types, so that Minari and other processes can remake it."""

import os
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from gymnasium.envs.registration import EnvSpec

from gridrl_envs.worlds import World, rules

_OF_WORLDS = ("world", "levels", "layout", "file", "size", "wind", "start_at", "goal_at")


def plain(value: object) -> object:
    """A value in JSON's types, as far as that goes. A World becomes its settings."""
    if isinstance(value, World):
        return value.settings()
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return {plain(key): plain(part) for key, part in value.items()}
    return [plain(part) for part in value] if rules.is_list(value) else value


class PlainSpec:
    """For an env whose `spec`, which Gymnasium assigns once it is made, can always be written as JSON."""

    _spec: EnvSpec | None = None

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        if spec is not None:
            own = {name: plain(value) for name, value in spec.kwargs.items() if name in _OF_WORLDS}
            spec = replace(spec, kwargs=spec.kwargs | own)
        self._spec = spec
