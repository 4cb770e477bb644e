"""TorchRL's DQN learns the cliff, and is scored against the exact optimum."""

import gymnasium as gym
import torch
from tensordict.nn import TensorDictSequential
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.envs import GymEnv
from torchrl.modules import MLP, EGreedyModule, QValueActor
from torchrl.objectives import DQNLoss, SoftUpdate

from gridrl_agents import Score, score

ENV, ARGUMENTS = "gridrl_envs:CliffWalk-v0", {"observation": "onehot", "max_episode_steps": 100}
STEPS = 10_000


def main(seed: int = 0) -> Score:
    torch.manual_seed(seed)
    env = GymEnv(ENV, **ARGUMENTS)
    env.set_seed(seed)
    network = MLP(in_features=48, out_features=4, num_cells=[64], activation_class=torch.nn.ReLU)
    actor = QValueActor(network, spec=env.action_spec)
    explore = EGreedyModule(env.action_spec, eps_init=1.0, eps_end=0.1, annealing_num_steps=STEPS // 3)
    policy = TensorDictSequential(actor, explore)
    collector = Collector(
        env, policy, frames_per_batch=100, total_frames=STEPS, auto_register_policy_transforms=True
    )
    buffer = ReplayBuffer(storage=LazyTensorStorage(STEPS), batch_size=128)
    loss = DQNLoss(actor, action_space=env.action_spec, loss_function="smooth_l1")
    loss.make_value_estimator(gamma=0.99)
    target, optimizer = SoftUpdate(loss, tau=0.1), torch.optim.Adam(loss.parameters(), lr=0.005)

    for batch in collector:
        buffer.extend(batch)
        explore.step(len(batch))
        for _ in range(20):
            optimizer.zero_grad()
            loss(buffer.sample())["loss"].backward()
            optimizer.step()
            target.step()
    collector.shutdown()
    return score(lambda seen: int(network(torch.tensor(seen)).argmax()), gym.make(ENV, **ARGUMENTS))


if __name__ == "__main__":
    print(main())
