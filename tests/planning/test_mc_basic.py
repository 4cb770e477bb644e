import gymnasium as gym
import numpy as np
import pytest
from published import PUBLISHED

from gridrl_agents.figures.zhao import endless_grid
from gridrl_agents.planning import policy_value, solve, sweeps


@pytest.mark.parametrize("length", [1, 3, 15, 30])
def test_zhaos_tables_by_episode_length(length):
    *_, last = sweeps(endless_grid(forbidden=-10), "mc-basic", [4] * 25, episode_length=length)
    entry = PUBLISHED[f"zhao_fig5.4_length{length}"]
    np.testing.assert_allclose(last.v, np.ravel(entry["table"]), atol=entry["tolerance"])


def test_sampled_action_values_tend_to_the_true_ones():
    env = gym.make("FourByThree-v0", gamma=0.9)
    _, first = sweeps(env, "mc-basic", episodes=2000, max_sweeps=1)
    np.testing.assert_allclose(first.q, first.problem.back_up(policy_value(env, "uniform"))[0], atol=0.05)


def test_noisy_estimates_end_near_the_optimum_and_follow_the_seed():
    env = gym.make("FourByThree-v0")
    one, same, other = (list(sweeps(env, "mc-basic", seed=seed, max_sweeps=8))[-1] for seed in (1, 1, 2))
    assert np.array_equal(one.q, same.q) and not np.array_equal(one.q, other.q)
    assert policy_value(env, one.policy)[8] > solve(env).start_value - 0.05


def test_illegal_actions_are_not_tried():
    *_, last = sweeps(gym.make("MaximizationBias-v0"), "mc-basic")
    assert np.isneginf(last.q[0, 2:]).all() and last.policy[0] < 2
