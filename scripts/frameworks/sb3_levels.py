"""PPO learns some levels of KeyDoor. How far is it from the optimum on those, and on new ones?"""

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from gridrl_agents import Score, score

SEEN, UNSEEN = range(100), range(100, 300)
GAMMA = 0.95


def make(levels: range) -> gym.Env:
    rules = {"rewards": {"step": -0.02, "goal": 1}, "gamma": GAMMA, "max_episode_steps": 40}
    return gym.make("gridrl_envs:KeyDoor-v0", size=4, levels=levels, observation="local", **rules)


def main(steps: int = 100_000, seed: int = 0) -> list[Score]:
    envs = make_vec_env(lambda: make(SEEN), n_envs=16, seed=seed)
    settings = {"n_steps": 64, "batch_size": 256, "n_epochs": 4, "learning_rate": 2e-3, "ent_coef": 0.01}
    model = PPO("MlpPolicy", envs, gamma=GAMMA, seed=seed, **settings).learn(steps)
    return [score(model, make(levels)) for levels in (SEEN, UNSEEN)]


if __name__ == "__main__":
    for name, exact in zip(("seen", "unseen"), main(), strict=True):
        print(
            f"{len(exact.levels)} {name} levels: value {exact.value:.3f}, optimum {exact.optimal_value:.3f}, "
            f"gap {exact.gap:.3f}, {exact.solved:.0%} solved"
        )
