import gymnasium as gym
import pytest

import gridrl_envs

pytestmark = pytest.mark.frameworks


def test_dqn_learns_to_reach_the_goal(run_script):
    score = run_script("torchrl_dqn.py")
    assert not score.loops and score.value >= -16  # the longest way round, along the top


@pytest.mark.parametrize("observation", ["index", "xy", "onehot", "image"])
def test_its_checker_accepts_every_observation(observation):
    from torchrl.envs import GymEnv, check_env_specs

    env = GymEnv("gridrl_envs:ForbiddenGrid-v0", observation=observation)
    check_env_specs(env)
    assert len(env.rollout(3)) == 3


@pytest.mark.parametrize("mode", ["Disabled", "SameStep"])
def test_a_rollout_of_the_native_vector_env_follows_the_model(mode):
    import torch
    from torchrl.envs import GymWrapper

    torch.manual_seed(0)
    envs = gym.make_vec("CliffWalk-v0", num_envs=4, autoreset_mode=mode, observation="onehot")
    steps = GymWrapper(envs, categorical_action_encoding=True).rollout(50, break_when_any_done=False)
    model = gridrl_envs.make("CliffWalk-v0").unwrapped.P
    assert steps["next", "terminated"].any()
    for step in steps.reshape(-1):
        s, after = step["observation"].argmax().item(), step["next"]
        outcome = (
            1.0,
            after["observation"].argmax().item(),
            after["reward"].item(),
            after["terminated"].item(),
        )
        assert model[s][step["action"].item()] == [outcome]
