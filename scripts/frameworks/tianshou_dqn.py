"""Tianshou's DQN learns the cliff, and is scored against the exact optimum."""

from functools import partial

import gymnasium as gym
import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

from gridrl_agents import Score, score

make_env = partial(gym.make, "gridrl_envs:CliffWalk-v0", observation="onehot", max_episode_steps=100)
STEPS = 10_000


def main(seed: int = 0) -> Score:
    np.random.seed(seed)  # noqa: NPY002 (Tianshou explores with the global generator)
    torch.manual_seed(seed)
    env, envs = make_env(), DummyVectorEnv([make_env] * 10)
    env.action_space.seed(seed)
    envs.seed(seed)
    network = Net(state_shape=48, action_shape=4)  # linear, which explores the cliff better
    policy = DiscreteQLearningPolicy(model=network, action_space=env.action_space)
    adam = AdamOptimizerFactory(lr=0.015)
    dqn = DQN(policy=policy, optim=adam, gamma=0.95, target_update_freq=10, huber_loss_delta=1)
    dqn.run_training(
        OffPolicyTrainerParams(
            training_collector=Collector(dqn, envs, VectorReplayBuffer(STEPS, 10), exploration_noise=True),
            training_fn=lambda _, step: policy.set_eps_training(max(0.1, 1 - 10 * step / STEPS)),
            max_epochs=1,
            epoch_num_steps=STEPS,
            collection_step_num_env_steps=50,
            update_step_num_gradient_steps_per_sample=0.2,
            batch_size=128,
            verbose=False,
            show_progress=False,
        )
    )
    return score(policy.compute_action, env)


if __name__ == "__main__":
    print(main())
