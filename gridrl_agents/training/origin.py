"""Which env a run was trained on: enough to recognise it, draw it and make it again."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from gridrl_agents.core.spaces import Numbering
from gridrl_agents.training.task import Task
from gridrl_envs import GridEnv, Model, World, checks, world_of

HARMLESS_WRAPPERS = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker"}
WATCHING_WRAPPERS = {
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "HumanRendering",
    "Monitor",
}
_SAVED_AS: dict[str, Any] = {"masks": bool, "kind": str, "wrappers": list, "id": str | None}
_SAVED_AS |= {"kwargs": dict | None, "grid": dict | None, "dynamics": str | None}


@dataclass(frozen=True, eq=False, kw_only=True)
class Origin:
    observations: Numbering
    actions: Numbering
    masks: bool
    time_limit: int | None
    kind: str  # the env's class
    id: str | None
    kwargs: dict[str, Any] | None  # None if they could not be saved
    wrappers: list[str]  # those that may change what the agent meets
    grid: World | dict[str, Any] | None  # of our grid envs; its settings in a loaded run, until it is needed
    dynamics: Model | str | None  # in a loaded run, only its digest

    @classmethod
    def of(cls, env: gym.Env[Any, Any], task: Task) -> "Origin":
        inner, wrappers = env.unwrapped, []
        while isinstance(env, gym.Wrapper):
            wrappers.append(type(env).__name__)
            env = env.env
        return cls(
            observations=task.observations,
            actions=task.actions,
            masks=task.masks,
            time_limit=task.time_limit,
            kind=type(inner).__name__,
            id=inner.spec.id if inner.spec else None,
            kwargs={k: v for k, v in inner.spec.kwargs.items() if k != "render_mode"} if inner.spec else None,
            wrappers=[name for name in wrappers if name not in HARMLESS_WRAPPERS | WATCHING_WRAPPERS],
            grid=inner.world if isinstance(inner, GridEnv) else None,
            dynamics=task.own_model or task.model,
        )

    @property
    def name(self) -> str:
        return self.id or self.kind

    @cached_property
    def digest(self) -> str | None:
        """Tells one env's dynamics from another's."""
        if not isinstance(self.dynamics, Model):
            return self.dynamics
        digest = hashlib.sha256(repr([at for at, _ in self.dynamics.changes]).encode())
        for phase in self.dynamics.phases:
            for name in ("offsets", "prob", "next_state", "reward", "terminated", "start", "noise"):
                digest.update(b"" if getattr(phase, name) is None else getattr(phase, name))
        return digest.hexdigest()

    def refuse_other(self, other: "Origin") -> None:
        """Raise unless `other` is the same env."""
        if (self.observations, self.actions) != (other.observations, other.actions):
            why = f"its spaces are {other.observations.space} and {other.actions.space}, not "
            why += f"{self.observations.space} and {self.actions.space}"
        elif self.wrappers != other.wrappers:
            why = f"its wrappers are {other.wrappers}, not {self.wrappers}"
        elif self.dynamics is not None and other.dynamics is not None:
            same = self.dynamics is other.dynamics or self.digest == other.digest
            why = "" if same else "its map, rewards or rules differ"
        elif self.kind != other.kind:
            why = f"it is a {other.kind}, not a {self.kind}"
        else:
            ours, theirs = _as_json(self.kwargs), _as_json(other.kwargs)
            why = (
                "" if None in (ours, theirs) or ours == theirs else f"its arguments are {theirs}, not {ours}"
            )
        if why:
            raise ValueError(
                f"this run was trained on {self.name}, and this {other.name} is another env: {why}"
            )

    def make_env(self, **options: Any) -> gym.Env[Any, Any]:
        options = {"max_episode_steps": self.time_limit or -1} | options
        if self.wrappers:
            raise ValueError(
                f"pass the env: this run's had wrappers ({', '.join(self.wrappers)}), which are not saved"
            )
        if self.kind == GridEnv.__name__ and self.grid is not None:
            observation = "xy" if self.observations.order == "F" else "index"
            return gym.make("GridWorld-v0", world=self.world, observation=observation, **options)
        # Only an id that is registered already: a file must not be able to name a module to import.
        if self.id not in gym.registry or self.kwargs is None:
            raise ValueError(f"pass the env: {self.name} cannot be made again from what this run holds")
        return gym.make(self.id, **self.kwargs | options)

    @cached_property
    def world(self) -> World | None:
        if self.grid is not None:
            world = World(**self.grid) if isinstance(self.grid, dict) else self.grid
            return world if world.width * world.height == self.observations.n else None
        try:
            return world_of(self.make_env()) if self.kind in ("FrozenLakeEnv", "CliffWalkingEnv") else None
        except ValueError:
            return None

    def world_at(self, steps: int) -> World | None:
        if self.world is None or self.grid is None:
            return self.world
        return self.world.phase(self.world.model.phase_at(steps))

    def bare_task(self, gamma: float) -> Task:
        """A task with these spaces and no dynamics."""
        return Task(self.observations, self.actions, gamma, self.time_limit, self.masks, None, "no env", None)

    def to_json(self) -> dict[str, Any]:
        return {
            "observations": self.observations.to_json(),
            "actions": self.actions.to_json(),
            "masks": self.masks,
            "time_limit": self.time_limit,
            "kind": self.kind,
            "id": self.id,
            "kwargs": None if self.grid is not None else _as_json(self.kwargs),
            "wrappers": self.wrappers,
            "grid": self.grid.settings() if isinstance(self.grid, World) else self.grid,
            "dynamics": self.digest,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Origin":
        for name, kinds in _SAVED_AS.items():
            if not isinstance(data[name], kinds):
                raise TypeError(f"the env's {name} is a {type(data[name]).__name__}")
        if data["time_limit"] is not None:
            checks.integer("the time limit", data["time_limit"], 1)
        spaces: dict[str, Any] = {
            f"{role}s": Numbering.from_json(data[f"{role}s"], role) for role in ("observation", "action")
        }
        return cls(**data | spaces)


def _as_json(kwargs: dict[str, Any] | None) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise TypeError

    try:
        return json.loads(json.dumps(kwargs, default=plain))
    except (TypeError, ValueError):
        return None
