"""Record random play as a Minari dataset, load it again, and fit Q-learning to it."""

import os
import tempfile

import gymnasium as gym
import minari

from gridrl_agents import Experience, QLearning, Score, fit, score

DATASET = "forbidden-grid/random-v0"


def record(seed: int) -> None:
    env = minari.DataCollector(gym.make("gridrl_envs:ForbiddenGrid-v0"))
    env.action_space.seed(seed)
    for episode in range(50):
        env.reset(seed=seed + episode)
        terminated = truncated = False
        while not (terminated or truncated):
            _, _, terminated, truncated, _ = env.step(env.action_space.sample())
    env.create_dataset(DATASET, algorithm_name="random", description="Uniformly random actions")
    env.close()


def main(seed: int = 0) -> Score:
    record(seed)
    dataset = minari.load_dataset(DATASET)
    env = dataset.recover_environment()
    run = fit(QLearning(alpha=0.5), Experience.from_episodes(dataset, env), env, passes=50)
    return score(run, env)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MINARI_DATASETS_PATH"] = folder  # Minari's own choice is ~/.minari
        print(main())
