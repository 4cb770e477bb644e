"""What a file keeps of an env: enough to recognise it, and often to make it again."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from gridrl_envs import GridEnv, Model, ModelEnv, NoModelError, World, changing_wrappers, tabulate
from gridrl_envs.envs import TabulatedEnv
from gridrl_envs.inspection import only_records
from gridrl_envs.worlds import from_settings

_SAVED_AS: dict[str, Any] = {"kind": str, "wrappers": list, "id": str | None}
_SAVED_AS |= {"kwargs": dict | None, "grid": dict | None, "dynamics": str | None}


def altering_wrappers(env: gym.Env) -> list[str]:
    """The names of the wrappers that may change what the agent meets."""
    return [type(wrapper).__name__ for wrapper in changing_wrappers(env) if not only_records(wrapper)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Description:
    kind: str  # the env's class
    id: str | None
    kwargs: dict[str, Any] | None  # None if they could not be saved
    wrappers: list[str]
    grid: World | dict[str, Any] | None  # of our grid envs; from a file, its settings
    dynamics: Model | str | None  # from a file, only its digest

    @classmethod
    def of(cls, env: gym.Env, model: Model | None) -> Description:
        inner = env.unwrapped
        spec = inner.reader.spec if isinstance(inner, TabulatedEnv) else inner.spec
        return cls(
            kind=type(inner).__name__,
            id=spec.id if spec else None,
            kwargs={k: v for k, v in spec.kwargs.items() if k != "render_mode"} if spec else None,
            wrappers=altering_wrappers(env),
            grid=inner.world if isinstance(inner, GridEnv) else None,
            dynamics=inner.model if isinstance(inner, ModelEnv) else model,
        )

    @property
    def name(self) -> str:
        return self.id or self.kind

    @property
    def digest(self) -> str | None:
        """A hash of the dynamics, which tells one env from another."""
        return self.dynamics.digest if isinstance(self.dynamics, Model) else self.dynamics

    @cached_property
    def world(self) -> World | None:
        return from_settings(self.grid) if isinstance(self.grid, dict) else self.grid

    def difference(self, other: Description) -> str:
        """How the other env differs from this one, in words. Empty if no difference is found."""
        if self.wrappers != other.wrappers:
            return f"its wrappers are {other.wrappers}, not {self.wrappers}"
        if self.dynamics is not None and other.dynamics is not None:
            same = self.dynamics is other.dynamics or self.digest == other.digest
            return "" if same else "its map, rewards or rules differ"
        if self.kind != other.kind:
            return f"it is a {other.kind}, not a {self.kind}"
        ours, theirs = _as_json(self.kwargs), _as_json(other.kwargs)
        return "" if None in (ours, theirs) or ours == theirs else f"its arguments are {theirs}, not {ours}"

    def remake(self, observation: str, **options: Any) -> gym.Env | None:
        """An env from the map or the id, which the caller must still compare. None if there is neither."""
        if self.wrappers:
            return None
        if self.kind == GridEnv.__name__ and self.grid is not None:
            env = gym.make("GridWorld-v0", world=self.world, observation=observation, **options)
            env.unwrapped.spec = replace(env.unwrapped.spec, id=self.id or "GridWorld-v0")  # type: ignore[type-var]
            return env
        # Only an id that is registered already: a file must not be able to name a module to import.
        if self.id not in gym.registry or self.kwargs is None:
            return None
        env = gym.make(self.id, **self.kwargs | options)
        try:
            return tabulate(env) if self.kind == TabulatedEnv.__name__ else env
        except NoModelError, TypeError:  # it was tabulated under a wrapper, or through state=
            return None

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "id": self.id,
            "kwargs": None if self.grid is not None else _as_json(self.kwargs),
            "wrappers": self.wrappers,
            "grid": self.grid.settings() if isinstance(self.grid, World) else self.grid,
            "dynamics": self.digest,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Description:
        for name, kinds in _SAVED_AS.items():
            if not isinstance(data[name], kinds):
                raise TypeError(f"the env's {name} is a {type(data[name]).__name__}")
        return cls(**{name: data[name] for name in _SAVED_AS})


def _as_json(kwargs: dict | None) -> dict | None:
    def plain(value: object) -> object:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise TypeError

    try:
        return json.loads(json.dumps(kwargs, default=plain))
    except TypeError, ValueError:
        return None
