"""Stepping and drawing, against Gymnasium's and EnvPool's cliffs. All take the same random actions."""

from typing import Any

import envpool
import gymnasium as gym
import numpy as np
from race import Side, race

import gridrl_envs  # noqa: F401

CLIFF = "CliffWalkTextbook-v0"


def stepper(name: str, env: gym.Env, actions: list[int]) -> Side:
    def run() -> float:
        total, step = 0.0, env.step
        env.reset(seed=0)
        for action in actions:
            _, reward, terminated, truncated, _ = step(action)
            total += reward
            if terminated or truncated:
                env.reset()
        return total

    return Side(name, run, lambda total: (len(actions), total / len(actions)))


def race_steps(work: str, peer: str, slip: float, target: float) -> None:
    actions = np.random.default_rng(0).integers(4, size=200_000).tolist()
    ours = stepper("gridrl", gym.make(CLIFF, slip=slip), actions)
    race(work, ours, [stepper(peer, gym.make(peer), actions)], target, unit="steps", rtol=0.1)


def vector_stepper(name: str, envs: Any, actions: Any) -> Side:
    def run() -> Any:
        envs.reset()
        return [envs.step(batch)[1] for batch in actions]

    return Side(name, run, lambda rewards: (actions.size, np.mean(rewards)))


def race_vector_steps(count: int, steps: int, target: float) -> None:
    actions = np.random.default_rng(0).integers(4, size=(steps, count))
    ours = vector_stepper("gridrl", gym.make_vec(CLIFF, num_envs=count), actions)
    peers = [
        vector_stepper(
            f"EnvPool, {threads} thread{'s' * (threads > 1)}",
            envpool.make_gymnasium("CliffWalking-v1", num_envs=count, num_threads=threads),
            actions.astype(np.int32),
        )
        for threads in (1, 2)
    ]
    race(f"vector `step`, {count:,} envs", ours, peers, target, unit="steps", rtol=0.1)


def drawer(name: str, frames: int) -> Side:
    env = gym.make(name, render_mode="rgb_array")
    actions = np.random.default_rng(0).integers(4, size=frames).tolist()

    def run() -> Any:
        env.reset(seed=0)
        for action in actions:
            env.step(action)
            frame = env.render()
        return frame

    # Work is counted in frames of CliffWalking-v1's size, which ours must at least have.
    return Side(name, run, lambda frame: (frames, frame.size >= 720 * 240 * 3 and frame.std() > 0))


if __name__ == "__main__":
    race_steps("`step` through `gym.make`", "CliffWalking-v1", 0, 10)
    race_steps("`step` through `gym.make`, slippery", "CliffWalkingSlippery-v1", 2 / 3, 6)
    for count, steps, target in ((8, 10_000, 10), (64, 3000, 25), (4096, 200, 100)):
        race_vector_steps(count, steps, target)
    race(
        "`rgb_array` frames", drawer(CLIFF, 300), [drawer("CliffWalking-v1", 300)], 10, unit="frames", truth=1
    )
