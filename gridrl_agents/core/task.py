"""All that is known about an env, found out once and then carried along."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.box_cells import BoxCells
from gridrl_agents.core.budget import NEVER
from gridrl_agents.core.description import Description, altering_wrappers
from gridrl_agents.core.features import Coordinates
from gridrl_agents.core.policies import Mask
from gridrl_envs import (
    Model,
    ModelEnv,
    NoModelError,
    World,
    changing_wrappers,
    checks,
    model_of,
    time_limit_of,
    world_of,
)
from gridrl_envs.envs.spaces import Numbering
from gridrl_envs.reflection import signature_of

FOREIGN_GAMMA = 0.99


class EnvNeededError(NoModelError):
    """A loaded run's env cannot be made again from its file, so it must be passed."""


def checked_env(env: object) -> gym.Env:
    if isinstance(env, gym.vector.VectorEnv):
        raise TypeError("pass a single env from gym.make, not a vector env; `study` runs many seeds at once")
    if not isinstance(env, gym.Env):
        hint = f"; use gym.make({env!r})" if isinstance(env, str) else ""
        hint = "; use gridrl_envs.make(it)" if isinstance(env, (World, Model)) else hint
        raise TypeError(f"env must be a Gymnasium env, not {env!r:.60}{hint}")
    return env


def wrong_answer(method: str, answer: object) -> str:
    """The message for an env that was written for the old `gym` package."""
    wanted = (
        "(observation, reward, terminated, truncated, info)" if method == "step" else "(observation, info)"
    )
    return (
        f"an env's {method} must return {wanted}, not {answer!r:.80}. In an env written for the old gym, "
        "`done` becomes `terminated` for a true ending and `truncated` for a time limit, and reset takes "
        "seed and options"
    )


def checked_reset(env: gym.Env, seed: int | None, options: dict | None = None) -> tuple:
    try:
        start = env.reset(seed=seed, options=options)
    except TypeError as error:
        if {"seed", "options", "kwargs"}.isdisjoint(signature_of(env.unwrapped.reset).parameters):
            raise TypeError(wrong_answer("reset", error)) from None
        raise
    if not (isinstance(start, (tuple, list)) and len(start) == 2 and isinstance(start[1], Mapping | None)):
        raise TypeError(wrong_answer("reset", start))
    return tuple(start)


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """An env's spaces, discount and time limit, with its Model and its World if it has them.

    A task from a file has only the first three and the `description`; `restored` makes the rest again.
    """

    observation_space: gym.Space
    action_space: gym.Space
    observation: str | None  # how one of our envs shows its state, unless a wrapper changes that
    time_limit: int | None
    masks: bool  # whether action masks are honoured
    description: Description
    cells_across: int | None = None  # each axis of a Box of floats, for tile coding
    gamma: float = FOREIGN_GAMMA
    env: gym.Env | None = None
    model: Model | None = None  # only if it describes the env exactly, wrappers included
    own_model: Model | None = None  # the one inside our own env, whatever wraps that
    has_map: bool = True  # False if a file says that the states are not the cells of a grid
    saved_coordinates: Coordinates | None = None  # from a file, whose env may be gone
    why_no_model: str = ""
    why_stepped: str = ""  # why training cannot use the Model in place of `reset` and `step`

    @classmethod
    def of(cls, env: object, masks: bool = True) -> Task:
        env, masks = checked_env(env), checks.flag("masks", masks)
        inner = env.unwrapped
        ours = inner if isinstance(inner, ModelEnv) else None
        only_recorded = bool(changing_wrappers(env)) and not altering_wrappers(env)
        try:
            model, why = model_of(inner if only_recorded else env, masks=masks), ""
        except NoModelError as error:
            model, why = None, str(error)
        shows_states = ours is not None and env.observation_space is ours.observation_space
        sizes = [getattr(space, "n", None) for space in (env.observation_space, env.action_space)]
        if model and sizes != [sizes[0] if shows_states else model.n_states, model.n_actions]:
            model, why = None, "the env's spaces do not match its table"
        is_watched = only_recorded or env.render_mode == "human"
        return cls(
            observation_space=env.observation_space,
            action_space=env.action_space,
            observation=ours.observation if ours and shows_states else None,
            time_limit=(limit := time_limit_of(env)) and min(limit, NEVER),
            masks=masks,
            description=Description.of(env, model),
            gamma=ours.gamma if ours else FOREIGN_GAMMA,
            env=env,
            model=model,
            own_model=ours.model if ours else None,
            why_no_model=why,
            why_stepped=why or ("the env is recorded or drawn at each step" if is_watched else ""),
        )

    # ---- States and actions ----

    @property
    def spaces(self) -> tuple[gym.Space, gym.Space]:
        return self.observation_space, self.action_space

    @cached_property
    def observations(self) -> Numbering:
        """How the observations are numbered. On our worlds, (x, y) gets the number of its state."""
        if self.cells_across and isinstance(self.observation_space, gym.spaces.Box):
            return BoxCells(self.observation_space, self.cells_across)
        if self.observation not in (None, "index", "xy"):
            raise TypeError(
                f'a table cannot be indexed by observation="{self.observation}"; use "index" or "xy"'
            )
        return Numbering(self.observation_space, order="F" if self.observation == "xy" else "C")

    @cached_property
    def actions(self) -> Numbering:
        return Numbering(self.action_space, "action")

    @property
    def n_states(self) -> int:
        return self.own_model.n_states if self.own_model and self.observation else self.observations.n

    @property
    def n_actions(self) -> int:
        return self.actions.n

    @property
    def mask(self) -> Mask:
        """The legal actions, if they are known beforehand."""
        if self.model is None or all(phase.mask is None for phase in self.model.phases):
            return None
        return np.ones((self.n_states, self.n_actions), bool) if self.model.mask is None else self.model.mask

    @property
    def coordinates(self) -> Coordinates | None:
        """Where the states are, for features. None if they have names and not numbers."""
        if self.saved_coordinates:
            return self.saved_coordinates
        if (model := self.own_model) and self.observation:
            inhabited = ~np.all([phase.terminal for phase in model.phases], axis=0)
            return None if model.coordinates is None else Coordinates(model.coordinates, inhabited)
        # Another library's grid has cells at (x, y). Any other state is at the parts of its observation.
        states = np.arange(self.n_states)
        if self.world:
            parts = np.unravel_index(states, self.world.cells.shape)[::-1]
        else:
            parts = np.unravel_index(states, self.observations.sizes)
        return Coordinates(np.stack(parts, axis=1).astype(np.float64), np.ones(len(states), bool))

    # ---- Dynamics ----

    @property
    def name(self) -> str:
        return self.description.name

    def need_model(self) -> Model:
        """The Model, or an error that says why there is none."""
        if (task := self.restored).model is None:
            raise NoModelError(task.why_no_model)
        return task.model

    def terminal_at(self, steps: int) -> NDArray[np.bool_] | bool:
        """The states known to be worth 0 after this many steps: walls, and cells that end an episode."""
        return self.model.phases[self.model.phase_at(steps)].terminal if self.model else False

    @cached_property
    def world(self) -> World | None:
        """The grid whose cells are the states, if there is one."""
        if self.env is not None:
            return world_of(self.env)
        if self.has_map and (world := self.description.world):
            return world if world.model.n_states == self.observations.n else None
        with suppress(EnvNeededError):
            return self._remade.world if self.has_map else None
        return None

    def world_at(self, steps: int) -> World | None:
        """The grid as it stands after this many steps."""
        world = self.world
        return world.phase(world.model.phase_at(steps)) if world and world.changes else world

    def start_choices(self) -> NDArray[np.int32]:
        """The states for exploring starts: those that can be stood on in every phase."""
        if self.own_model is None:
            raise ValueError("exploring starts need an env that can start anywhere, as gridrl's worlds can")
        choices = np.flatnonzero(np.all([phase.occupiable for phase in self.own_model.phases], axis=0))
        if not len(choices):
            raise ValueError("exploring starts need a state that is not terminal")
        return choices.astype(np.int32)

    @property
    def step_limit(self) -> int:
        """The most steps that an episode may take while a policy is evaluated or recorded."""
        states = self.observation_space.n if isinstance(self.observation_space, gym.spaces.Discrete) else 0
        return self.time_limit or max(1000, 10 * int(states))

    # ---- The same env again ----

    def difference(self, other: Task) -> str:
        """How the other task's env differs from this one's, in words. Empty if no difference is found."""
        if self.spaces != other.spaces:
            spaces = [f"{task.observation_space} and {task.action_space}" for task in (other, self)]
            return f"its spaces are {spaces[0]}, not {spaces[1]}"
        return self.description.difference(other.description)

    def make_env(self, **options: Any) -> gym.Env:
        """A copy of the env, or one made from its description, that is checked to be the same."""
        limit = {"max_episode_steps": self.time_limit or -1}
        why = "cannot be made again from what the run holds"
        if self.description.wrappers:
            why = f"had wrappers ({', '.join(self.description.wrappers)}), which are not saved"
        if self.env is not None and self.description.grid is None and not options:
            with suppress(TypeError):  # it holds something that cannot be copied
                env = copy.deepcopy(self.env)
                if not self.difference(Task.of(env, self.masks)):
                    return env
        if remade := self.description.remake(self.observation or "index", **limit | options):
            if not (difference := self.difference(Task.of(remade, self.masks))):
                return remade
            why = f"is not the env that its id gives now: {difference}"
        raise EnvNeededError(f"pass the env: this run's {self.name} {why}")

    @property
    def restored(self) -> Task:
        """This task or, if it came from a file, the task of its env made again."""
        return self if self.model or self.why_no_model else self._remade

    @property
    def described(self) -> Task:
        """`restored` if the env can be made again, and otherwise this task as it is."""
        with suppress(EnvNeededError):
            return self.restored
        return self

    @cached_property
    def _remade(self) -> Task:
        return replace(Task.of(self.make_env(), self.masks), cells_across=self.cells_across)

    def __deepcopy__(self, memo: dict) -> Task:
        """A task never changes, so a copy of a run can share it, and so keep its env."""
        return self

    def __getstate__(self) -> dict[str, object]:
        """An env may hold a window or a connection, so a pickled task goes without it."""
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return fields | {"env": None, "world": self.world}

    def to_json(self) -> dict[str, Any]:
        spaces = {"observations": self.observations.to_json(), "actions": self.actions.to_json()}
        facts = {"masks": self.masks, "time_limit": self.time_limit, "has_map": self.world is not None}
        facts["cells_across"] = self.cells_across
        return spaces | facts | self.description.to_json()

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Task:
        seen, across = data["observations"], data.get("cells_across")
        observations = (
            BoxCells.from_json(seen, across) if across else Numbering.from_json(seen, "observation")
        )
        return cls(
            observation_space=observations.space,
            action_space=Numbering.from_json(data["actions"], "action").space,
            observation="xy" if observations.order == "F" else None,
            time_limit=data["time_limit"] and checks.integer("the time limit", data["time_limit"], 1),
            masks=checks.flag("masks", data["masks"]),
            description=Description.from_json(data),
            cells_across=across,
            has_map=bool(data.get("has_map", True)),
        )
