"""What training needs to know about an env."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_agents.compiler.store import MAX_BYTES
from gridrl_agents.core.spaces import Numbering
from gridrl_envs import Model, ModelEnv, NoModelError, World, checks, model_of, time_limit_of

FOREIGN_GAMMA = 0.99


def checked_env(env: Any) -> gym.Env[Any, Any]:
    if isinstance(env, gym.vector.VectorEnv):
        raise TypeError("pass a single env from gym.make, not a vector env; `study` runs many seeds at once")
    if not isinstance(env, gym.Env):
        hint = f"; use gym.make({env!r})" if isinstance(env, str) else ""
        hint = "; use gridrl_envs.make(it)" if isinstance(env, World | Model) else hint
        raise TypeError(f"env must be a Gymnasium env, not {env!r:.60}{hint}")
    return env


def observations_of(env: gym.Env[Any, Any]) -> Numbering:
    """How an env's observations are numbered. On our worlds, (x, y) gets the number of its state."""
    inner = env.unwrapped
    if isinstance(inner, ModelEnv) and env.observation_space is inner.observation_space:
        if inner.observation in ("onehot", "image"):
            raise TypeError(
                f'a table cannot be indexed by observation="{inner.observation}"; use "index" or "xy"'
            )
        return Numbering(env.observation_space, order="F" if inner.observation == "xy" else "C")
    return Numbering(env.observation_space)


@dataclass(frozen=True, eq=False)
class Task:
    """An env's spaces, discount and time limit, and its Model if that is the whole truth."""

    observations: Numbering
    actions: Numbering
    gamma: float
    time_limit: int | None
    masks: bool  # whether action masks are honoured
    model: Model | None
    why_no_model: str
    own_model: Model | None  # of one of our envs, whatever wraps it

    @classmethod
    def of(cls, env: Any, masks: bool = True) -> "Task":
        inner, masks = checked_env(env).unwrapped, checks.flag("masks", masks)
        observations, actions = observations_of(env), Numbering(env.action_space, "action")
        if observations.n * actions.n * 8 > MAX_BYTES:
            raise ValueError(
                f"a table of {observations.n:,} states by {actions.n:,} actions is too large for memory: "
                f"the limit is {MAX_BYTES >> 30} GiB"
            )
        try:
            model, why = model_of(env, masks=masks), ""
        except NoModelError as error:
            model, why = None, str(error)
        if model and (model.n_states, model.n_actions) != (observations.n, actions.n):
            model, why = None, "the env's spaces do not match its table"
        ours = inner if isinstance(inner, ModelEnv) else None
        return cls(
            observations,
            actions,
            gamma=ours.gamma if ours else FOREIGN_GAMMA,
            time_limit=(limit := time_limit_of(env)) and min(limit, 2**62),
            masks=masks,
            model=model,
            why_no_model=why,
            own_model=ours.model if ours else None,
        )

    @property
    def n_states(self) -> int:
        return self.observations.n

    @property
    def n_actions(self) -> int:
        return self.actions.n

    @property
    def is_ours(self) -> bool:
        return self.own_model is not None

    @property
    def mask(self) -> NDArray[np.bool_] | None:
        """The legal actions, if they are known beforehand."""
        if self.model is None or all(phase.mask is None for phase in self.model.phases):
            return None
        return np.ones((self.n_states, self.n_actions), bool) if self.model.mask is None else self.model.mask

    @property
    def patience(self) -> int:
        """The length at which an episode with no time limit is taken to be endless."""
        return max(1_000_000, 1000 * self.n_states * self.n_actions)

    def start_choices(self) -> NDArray[np.int32]:
        """The states for exploring starts: those that can be stood on in every phase."""
        if self.own_model is None:
            raise ValueError("exploring starts need an env that can start anywhere, as gridrl's worlds can")
        choices = np.flatnonzero(np.all([phase.occupiable for phase in self.own_model.phases], axis=0))
        if not len(choices):
            raise ValueError("exploring starts need a state that is not terminal")
        return choices.astype(np.int32)

    def terminal_at(self, steps: int) -> Any:
        """The states known to be worth 0 after this many steps: walls, and cells that end an episode."""
        if self.model is None:
            return False
        return self.model.phases[self.model.phase_at(steps)].terminal
