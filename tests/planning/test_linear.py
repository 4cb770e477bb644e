import gymnasium as gym
import numpy as np
import pytest
from published import PUBLISHED

from gridrl_agents.figures.zhao import endless_grid
from gridrl_agents.planning import Truth, policy_value
from gridrl_envs import Model, World


def test_time_on_the_random_walk():
    np.testing.assert_allclose(
        Truth(gym.make("RandomWalk-v0")).time_shares("uniform") * 9, [0, 1, 2, 3, 2, 1, 0]
    )


def test_features_that_can_hold_the_values_do():
    env = gym.make("FourByThree-v0")
    fit = Truth(env).linear_fit(np.c_[np.eye(12), np.ones(12)], "uniform")
    seen = fit.time_shares > 0
    for weights in (fit.best_weights, fit.td_weights):
        np.testing.assert_allclose((weights[:12] + weights[12])[seen], policy_value(env, "uniform")[seen])
    assert fit.best_error < 1e-12 and fit.td_error < 1e-12


def test_one_weight_by_hand_on_and_off_policy():
    """Sutton & Barto's w and 2w: the first state leads to the second, which pays 1 and ends."""
    truth = Truth(Model.from_table([[[(1.0, 1, 0, False)]], [[(1.0, 1, 1, True)]]], 0, gamma=0.9))
    fit = truth.linear_fit([[1], [2]], [0, 0])
    assert [*fit.best_weights, *fit.td_weights] == pytest.approx([2.9 / 5, 2 / 3.2])
    assert fit.best_error == pytest.approx(truth.value_error([[0.58, 1.16]], fit.v, fit.time_shares)[0])
    assert truth.linear_fit([[1], [2]], [0, 0], weights=[9, 1]).td_weights == pytest.approx(2 / (4 - 7.2))


@pytest.mark.parametrize(("order", "error"), [(1, 0.2067), (2, 0.1374), (3, 0.0973)])
def test_the_fixed_points_behind_zhaos_figure_8_8(order, error):
    cells, waves = np.array(list(np.ndindex(5, 5))) / 4, np.array(list(np.ndindex(order + 1, order + 1)))
    fit = Truth(endless_grid(forbidden=-1)).linear_fit(np.cos(np.pi * cells @ waves.T), "uniform")
    assert fit.best_error < fit.td_error == pytest.approx(error, abs=1e-4)


def test_what_cannot_be_fitted():
    truth = Truth(World(["S.G"]))
    with pytest.raises(ValueError, match="shape"):
        truth.linear_fit(np.ones((2, 2)), "uniform")
    with pytest.raises(ValueError, match="gamma below 1"):
        truth.linear_fit(np.ones((3, 2)), [0, 0, 0])


def test_the_limits_behind_figures_9_1_and_9_2():
    groups = np.eye(10)[np.clip(np.arange(-1, 1001) // 100, 0, 9)]
    fit = Truth(gym.make("ThousandWalk-v0")).linear_fit(groups, "uniform")
    assert [fit.best_error, fit.td_error] == pytest.approx([0.0544, 0.1167], abs=1e-4)
    for weights, name in ((fit.best_weights, "sb_fig9.1_mc"), (fit.td_weights, "sb_fig9.2_td")):
        np.testing.assert_allclose(weights, PUBLISHED[name]["table"], atol=PUBLISHED[name]["tolerance"])
