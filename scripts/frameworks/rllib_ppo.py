"""RLlib's PPO learns the Dyna maze on the native vector env, in one process and with no Ray cluster.

`config.build_algo()` would start a cluster, and a cluster asks cloud metadata servers where it runs even
with usage statistics off. So this script joins the two halves of the algorithm itself.
"""

import os

os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # Ray must fail, not start a cluster, if anything wants one
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, it takes loopback for its address
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import gymnasium as gym
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from gridrl_agents import Score, score

ENV, ARGUMENTS = "gridrl_envs:DynaMaze-v0", {"observation": "onehot"}


def main(seed: int = 0) -> Score:
    config = (
        PPOConfig()
        .environment(ENV, env_config=ARGUMENTS)
        .env_runners(
            num_env_runners=0, num_envs_per_env_runner=16, gym_env_vectorize_mode="vector_entry_point"
        )
        .training(lr=0.003, gamma=0.95, lambda_=0.9, entropy_coeff=0.01)
        .rl_module(model_config={"fcnet_hiddens": [64]})
        .debugging(seed=seed)
    )
    runner = SingleAgentEnvRunner(config=config)
    learner = config.build_learner(spaces=runner.get_spaces())
    for _ in range(15):
        runner.module.set_state(learner.module["default_policy"].get_state(inference_only=True))
        learner.update(episodes=runner.sample(num_timesteps=2000), num_epochs=4, minibatch_size=250)
    runner.stop()

    def greedy(observation: object) -> int:
        output = learner.module["default_policy"].forward_inference({"obs": torch.tensor(observation)[None]})
        return int(output["action_dist_inputs"].argmax())

    return score(greedy, gym.make(ENV, **ARGUMENTS))


if __name__ == "__main__":
    print(main())
