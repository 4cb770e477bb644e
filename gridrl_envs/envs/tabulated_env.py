"""The env that `tabulate` gives: a Model behind the spaces of the env that it was found from."""

from collections.abc import Callable, Hashable
from typing import Any

import gymnasium as gym
import numpy as np

from gridrl_envs.envs.model_env import Info, ModelEnv
from gridrl_envs.envs.spaces import Numbering
from gridrl_envs.models import Model, check_outcome_count, labels
from gridrl_envs.worlds import World

UNTRIED = "illegal actions were never tried. To have them in the table, use tabulate(env, masks=False)"


class Reader:
    """How to tell which state an env is in: by the number of its observation, or by the user's function."""

    def __init__(self, env: gym.Env, state: Callable[[gym.Env], Hashable] | None) -> None:
        inner = env.unwrapped
        self.spec = inner.spec
        self.function = state
        self.actions = Numbering(env.action_space, "action")
        self.observations = None
        if state is None:
            advice = "If the env is finite, pass state=, a function that gives its state"
            shows_cells = isinstance(inner, ModelEnv) and env.observation_space is inner.observation_space
            is_xy = shows_cells and getattr(inner, "observation", "") == "xy"
            try:
                self.observations = Numbering(env.observation_space, order="F" if is_xy else "C")
                check_outcome_count(self.observations.n * self.actions.n)
            except TypeError, ValueError:
                raise TypeError(
                    f"no table can be indexed by {env.observation_space!r:.80}. {advice}"
                ) from None

    def state(self, env: gym.Env, observation: object) -> Hashable:
        if self.function is None:
            return self.observations.number(observation)  # type: ignore[union-attr]
        return labels.hashable("what state= returns", _plain(self.function(env)))

    def label(self, state: Any) -> object:
        return state if self.observations is None else self.observations.labels[state]

    def action(self, number: int) -> object:
        return number if self.actions.is_identity else self.actions.element(number)


def _plain(state: object) -> object:
    """The state with its lists and arrays turned into tuples, and NumPy's numbers into Python's."""
    if isinstance(state, (np.ndarray, np.generic)):
        state = state.tolist()
    if isinstance(state, (list, tuple)):
        return getattr(state, "_make", tuple)(map(_plain, state))
    return state


class TabulatedEnv(ModelEnv):
    """An env on the table of another. Illegal actions were never tried, so it refuses them."""

    def __init__(self, model: Model, reader: Reader, world: World | None = None) -> None:
        self.reader, self._world = reader, world
        super().__init__(model)
        self.action_space = reader.actions.space
        if reader.observations is not None:
            self.observation_space = reader.observations.space
        if model.mask is not None:  # info then holds the mask, and not the level
            self._levels = []

    @property
    def observation(self) -> str:
        """This is "xy" if the original shows the positions of one of our grids, and otherwise "index"."""
        observations = self.reader.observations
        return "xy" if observations is not None and observations.order == "F" else "index"

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        number, mask = self.reader.actions.number(action), self.model.mask
        if mask is not None and not mask[self.s, number]:
            raise ValueError(
                f"action {action!r:.40} is illegal in state {self.model.states[self.s]!r:.60}, and {UNTRIED}"
            )
        _, reward, terminated, truncated, info = super().step(number)
        return self._shown(), reward, terminated, truncated, info

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        _, info = super().reset(seed=seed, options=options)
        return self._shown(), info

    def numbered(self, env: gym.Env) -> gym.Env:
        """The original env with this one's observations, so that what was learned here can act there."""
        return env if self.reader.function is None else _Numbered(env, self.reader, self.model)

    def _shown(self) -> object:
        observations = self.reader.observations
        return self.s if observations is None or observations.is_identity else observations.element(self.s)


class _Numbered(gym.ObservationWrapper):
    def __init__(self, env: gym.Env, reader: Reader, model: Model) -> None:
        super().__init__(env)
        self._reader, self._model = reader, model
        self.observation_space = gym.spaces.Discrete(model.n_states)

    def observation(self, observation: object) -> int:
        return self._model.index(self._reader.state(self.env, observation))
