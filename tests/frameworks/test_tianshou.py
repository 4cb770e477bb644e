from functools import partial

import gymnasium as gym
import numpy as np
import pytest

pytestmark = pytest.mark.frameworks


def test_dqn_learns_to_reach_the_goal(run_script):
    score = run_script("tianshou_dqn.py")
    assert not score.loops and score.value >= -16  # the longest way round, along the top


def test_subprocesses_build_the_env_by_id():
    from tianshou.env import SubprocVectorEnv

    envs = SubprocVectorEnv([partial(gym.make, "gridrl_envs:CliffWalk-v0")] * 2, context="spawn")
    try:
        assert envs.reset()[0].tolist() == [36, 36]
        states, rewards, terminated, _, _ = envs.step(np.array([0, 1]))  # up, and into the cliff
    finally:
        envs.close()
    assert (states.tolist(), rewards.tolist(), terminated.tolist()) == ([24, 37], [-1, -100], [False, True])
