"""Stepping KeyDoor-v0 with a 7 x 7 view, against Minigrid's and EnvPool's DoorKey-8x8, and making levels.

The work is similar and not the same: their agent also turns, walls hide part of its view, and a level is
generated at each reset, where ours is drawn from 1,000. So each side is checked only for showing a changing
7 x 7 view.
"""

import time
from typing import Any

import envpool
import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
from race import Side, against_the_clock, race

import gridrl_envs  # noqa: F401

OURS = {"id": "KeyDoor-v0", "size": 8, "levels": 1000, "observation": "local", "max_episode_steps": 640}
THEIRS = "MiniGrid-DoorKey-8x8-v0"


def is_a_view(observations: list[Any]) -> bool:
    views = np.array([seen["image"] if isinstance(seen, dict) else seen for seen in observations])
    return views.shape[-3:-1] == (7, 7) and bool((views != views[0]).any())


def stepper(name: str, env: gym.Env, steps: int) -> Side:
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()

    def run() -> list[Any]:
        firsts = [env.reset(seed=0)[0]]
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                firsts.append(env.reset()[0])
        return firsts

    return Side(name, run, lambda firsts: (steps, is_a_view(firsts)))


def vector_stepper(name: str, envs: Any, actions: np.ndarray) -> Side:
    def run() -> list[Any]:
        first = envs.reset()[0]
        for batch in actions:
            last = envs.step(batch)[0]
        return [first, last]

    return Side(name, run, lambda seen: (actions.size, is_a_view(seen)))


def race_vector_steps(count: int) -> None:
    generator = np.random.default_rng(0)
    actions = generator.integers(4, size=(1_400_000 // count, count))
    ours = vector_stepper("gridrl", gym.make_vec(num_envs=count, **OURS), actions)
    peers = [
        vector_stepper(
            f"EnvPool's DoorKey-8x8, {threads} thread{'s' * (threads > 1)}",
            envpool.make_gymnasium(THEIRS, num_envs=count, num_threads=threads),
            generator.integers(7, size=(70_000 // count, count), dtype=np.int32),
        )
        for threads in (1, 2)
    ]
    race(f"vector `step`, 7 x 7 view, {count:,} envs", ours, peers, 25, unit="steps", truth=1)


def time_levels(name: str) -> None:
    seconds = []
    for first in (1000, 2000, 3000):  # other levels each time, since the last sets are remembered
        began = time.perf_counter()
        gym.make(name, size=11, levels=range(first, first + 1000))
        seconds.append(time.perf_counter() - began)
    against_the_clock(f"making 1,000 levels of {name}, 11 x 11", seconds, 2)


if __name__ == "__main__":
    ours, peer = stepper("gridrl", gym.make(**OURS), 200_000), stepper(THEIRS, gym.make(THEIRS), 10_000)
    race("`step` through `gym.make`, 7 x 7 view", ours, [peer], 20, unit="steps", truth=1)
    for count in (64, 1024):
        race_vector_steps(count)
    for name in ("RandomMaze-v0", "KeyDoor-v0"):
        time_levels(name)
