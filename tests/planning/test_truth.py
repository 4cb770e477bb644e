import math

import gymnasium as gym
import numpy as np
import pytest

from gridrl_agents.planning import Truth, policy_value
from gridrl_agents.planning import truth as truth_module
from gridrl_envs import World


def test_scores_by_hand():
    truth = Truth(World(["S.G#."]))
    right, back_and_forth = [1, 1, 0, 0, 0], [1, 3, 0, 0, 0]
    assert truth.optimal_value == -1
    assert truth.random_value == pytest.approx(-11)  # twelve steps, of which the last is free
    assert truth.start_values([right, back_and_forth]).tolist() == [-1, -math.inf]
    assert truth.loops([right, back_and_forth]).tolist() == [False, True]
    assert truth.optimal_share([right, back_and_forth]).tolist() == [1, 0.5]
    assert truth.value_error([[-1, 0, 9, 9, 9], [2, 4, 0, 0, 0]]).tolist() == [0, math.sqrt(12.5)]
    assert truth.value_error([[2, 4, 0, 0, 0]], target=[1, 3, 7, 7, 7]).tolist() == [1]


def test_cells_that_nobody_stands_on_are_not_scored():
    assert Truth(gym.make("CliffWalkTextbook-v0")).scored_states.tolist() == list(range(37))


def test_nothing_loops_on_a_continuing_task():
    assert not Truth(World(["S.G", ".#."], continuing=True, gamma=0.9)).loops([[0] * 6])[0]


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("slip", [0, 0.3])
def test_a_batch_scores_as_its_runs_do_alone(gamma, slip, monkeypatch):
    monkeypatch.setattr(truth_module, "BATCH", 100)
    world = World(["S..G", ".#.C", "S..."], slip=slip, gamma=gamma)
    policies = np.random.default_rng(0).choice(4, (60, 12), p=[0.3, 0.5, 0.1, 0.1])
    alone = [policy_value(world, policy)[[0, 8]].mean() for policy in policies]
    np.testing.assert_allclose(Truth(world).start_values(np.asfortranarray(policies, np.int8)), alone)
    assert Truth(world).start_values(policies[:0]).shape == (0,)


@pytest.mark.parametrize("policies", [[[4] * 48], [[-1] * 48], [[0.5] * 48], [0] * 48, [[0] * 47]])
def test_bad_policies(policies):
    with pytest.raises(ValueError, match="policies"):
        Truth(gym.make("CliffWalk-v0")).start_values(policies)


def test_an_illegal_action_matters_only_if_it_is_taken():
    truth = Truth(gym.make("MaximizationBias-v0"))
    assert truth.start_values([[1, 0, 0], [0, 9, 0]]).tolist() == [0, -0.1]
    with pytest.raises(ValueError, match="illegal action in state 0"):
        truth.start_values([[5, 0, 0]])
