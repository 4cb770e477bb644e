from pathlib import Path

import gymnasium as gym
import pytest
from gymnasium import spaces


class Coin(gym.Env):
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(self.np_random.random() < (0.25, 0.75)[action]), True, False, {}


@pytest.fixture
def coin(monkeypatch):
    monkeypatch.setitem(gym.registry, "Coin-v0", gym.envs.registration.EnvSpec("Coin-v0", Coin))


def test_solve_lists_labels_and_draws(gridrl):
    assert "(0, 1) 266.7 reject" in gridrl("solve AccessControl-v0").out
    assert Path("AccessControl-v0-solution.png").exists()


@pytest.mark.slow
def test_an_env_of_ones_own_is_tabulated_and_its_saved_run_is_scored(gridrl, coin):
    assert "tabulate" in gridrl("solve Coin-v0", fails=True).err
    assert "Value of the start 0.75" in gridrl("solve Coin-v0 --tabulate --no-picture").out
    assert "optimum 0.75" in gridrl("train Coin-v0 --tabulate --out run.npz").out
    assert "optimum 0.75" in gridrl("evaluate run.npz").out


@pytest.mark.slow
def test_a_tabulated_env_is_compared_and_resumed(gridrl, coin):
    assert "0.75" in gridrl("compare Coin-v0 --tabulate --runs 4 --out study").out
    gridrl("train Coin-v0 --tabulate --episodes 20 --out first")
    assert "40 episodes" in gridrl("train --resume first --episodes 20").out
