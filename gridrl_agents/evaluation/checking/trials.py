"""Small problems on which the usual mistakes show, with the settings to run them by."""

from dataclasses import dataclass
from functools import cache

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from gridrl_envs import Model, ModelEnv

STEPS = 150  # of each trial


@dataclass(frozen=True, eq=False)
class Trial:
    """A small problem, whose last state is the terminal one.

    No two trials share the value of a setting, so a rule with a hard-coded alpha or gamma fails one of them.
    """

    name: str
    model: Model
    alpha: float
    epsilon: float
    start_values: NDArray[np.float64]  # (states, actions); never 0, not even in the terminal state
    time_limit: int | None = None

    def env(self) -> gym.Env:
        env = ModelEnv(self.model)
        return gym.wrappers.TimeLimit(env, self.time_limit) if self.time_limit else env

    @property
    def settings(self) -> dict[str, object]:
        """A rule is given those of these settings that it has."""
        starts = {"q0": self.start_values, "v0": self.start_values[:, 0]}
        numbers = {"alpha": self.alpha, "gamma": self.model.gamma, "epsilon": self.epsilon}
        return {**starts, **numbers, "policy": "uniform", "behaviour": None}


def _slippery(states: int, actions: int, gamma: float, mask: np.ndarray | None = None) -> Model:
    """An action may go its own way, slip back to where it was, or end the episode."""
    end = states - 1
    rewards = np.random.default_rng(states).choice([-3.0, -2, -1, 1, 2], (end, actions, 3)).tolist()
    table = [
        [
            [(0.66, (s + a + 1) % end, moved, False), (0.22, s, slipped, False), (0.12, end, ended, True)]
            for a, (moved, slipped, ended) in enumerate(rewards[s])
        ]
        for s in range(end)
    ]
    return Model.from_table([*table, []], start=0, gamma=gamma, mask=mask)


def _corridor(states: int, gamma: float) -> Model:
    """It leads one way only, so an episode never stops in a state that is still waiting for an update."""
    end = states - 1
    table = [
        [[(0.5, min(s + far, end), a - 1.5, s + far >= end) for far in (1, 2)] for a in range(4)]
        for s in range(end)
    ]
    return Model.from_table([*table, []], start=0, gamma=gamma)


def _distinct(states: int, actions: int) -> NDArray[np.float64]:
    return 1 + np.random.default_rng(0).permutation(states * actions).reshape(states, actions) / 10


@cache
def trials() -> tuple[Trial, ...]:
    return (
        Trial("slips and endings", _slippery(6, 4, 0.9), 0.3, 0.4, _distinct(6, 4)),
        Trial("tied values", _slippery(9, 3, 0.8), 0.6, 0.25, np.full((9, 3), 2.0)),
        Trial("a time limit", _corridor(16, 0.7), 0.2, 0.5, _distinct(16, 4), time_limit=7),
    )


@cache
def masked_trial() -> Trial:
    """In each state one action is illegal, and it starts with the best value."""
    legal = np.arange(5)[:, None] % 4 != np.arange(4)
    legal[-1] = False
    return Trial("illegal actions", _slippery(5, 4, 0.6, legal), 0.4, 0.3, _distinct(5, 4) + 10 * ~legal)
