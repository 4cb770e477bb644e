"""Stable-Baselines3's DQN learns the cliff, and is scored against the exact optimum."""

import gymnasium as gym
from stable_baselines3 import DQN

from gridrl_agents import Score, score


def main(seed: int = 0) -> Score:
    env = gym.make("gridrl_envs:CliffWalk-v0", max_episode_steps=100)  # SB3 one-hot encodes the index
    model = DQN(
        "MlpPolicy",
        env,
        policy_kwargs={"net_arch": []},  # linear: with a hidden layer, many seeds never find the goal
        learning_rate=0.015,
        gamma=0.95,
        batch_size=128,
        target_update_interval=50,
        exploration_fraction=0.1,
        exploration_final_eps=0.1,
        seed=seed,
    )
    model.learn(total_timesteps=10_000)
    return score(model, env)


if __name__ == "__main__":
    print(main())
