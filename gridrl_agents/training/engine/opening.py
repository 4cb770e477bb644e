"""The first steps of a run on an env with no Model. Playing them again tells that env from another."""

import copy

import numpy as np
from numpy.typing import NDArray

from gridrl_agents.core.task import Task
from gridrl_agents.training.engine.loop import RESET
from gridrl_envs import ModelEnv

MOST_STEPS = 10_000

Opening = NDArray[np.float64]  # a row for each reset and step: the action or RESET, the state, the reward


def difference(opening: Opening, task: Task, seed: int, *, chosen_starts: bool) -> str:
    """How the task's env answers the same actions otherwise, in words.

    Empty if it does not, and also if it cannot be copied or does not repeat itself for a seed.
    """
    try:
        first = _replayed(opening, task, seed, chosen_starts)
        if np.array_equal(first, opening):
            return ""
        if not np.array_equal(first, _replayed(opening, task, seed, chosen_starts)):
            return ""
    except TypeError:  # it holds something that cannot be copied
        return ""
    steps = (first[:, 0] != RESET).sum()
    (_, s, reward), (_, old_s, old_reward) = first[-1], opening[len(first) - 1]
    return (
        f"with the run's seed and actions, after {steps:,} steps it gives state {s:.0f} and "
        f"reward {reward:g}, where the run met state {old_s:.0f} and reward {old_reward:g}. "
        "If the env remembers its earlier use, pass a new one"
    )


def _replayed(opening: Opening, task: Task, seed: int, chosen_starts: bool) -> Opening:
    """What a copy of the env gives, up to its first difference."""
    env = copy.deepcopy(task.env)
    rows: list[list[float]] = []
    assert env is not None
    if isinstance(inner := env.unwrapped, ModelEnv):
        inner.set_state(inner.get_state()._replace(clock=0))
    for recorded in opening.tolist():
        a, reward = int(recorded[0]), 0.0
        if a == RESET:
            options = {"start": int(recorded[1])} if chosen_starts else None
            observation, _ = env.reset(seed=None if rows else seed, options=options)
        else:
            observation, paid, *_ = env.step(task.actions.element(a))
            reward = float(paid)
        rows.append([a, task.observations.number(observation), reward])
        if rows[-1] != recorded:
            break
    return np.array(rows, np.float64)
