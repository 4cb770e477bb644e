import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from gridrl_agents import QLearning, plot_grid, record, solve, train
from gridrl_envs import Model, make


def test_one_coordinate_is_a_line():
    best = solve(make("Gambler-v0"))
    values, policy = plot_grid(best).axes
    assert values.lines[0].get_xydata()[[24, 49]] == pytest.approx(np.array([[25, 0.16], [50, 0.4]]))
    assert (policy.get_xlabel(), policy.get_ylabel()) == ("capital", "stake")
    assert best.model.actions[int(policy.lines[0].get_ydata()[49])] == 50


def test_more_coordinates_are_panels_of_heat_maps():
    best = solve(make("BlackjackTextbook-v0"))
    without, usable, policy = plot_grid(best).axes[:3]
    assert (without.get_title(), usable.get_title()) == ("usable ace = False", "usable ace = True")
    assert (without.get_xlabel(), without.get_ylabel()) == ("dealer", "player")
    assert usable.images[0].get_array()[1, 4] == best.v[best.model.index((13, 5, True))]
    assert (12 + policy.images[0].get_array().sum(axis=0)).tolist() == [
        17,
        13,
        13,
        12,
        12,
        12,
        17,
        17,
        17,
        17,
    ]


@pytest.mark.slow
def test_a_run_on_an_env_with_no_model_is_drawn_by_its_space():
    run = train(QLearning(), gym.make("Blackjack-v1"), episodes=50)
    assert (plot_grid(run).axes[1].images[0].get_array() == run.v.reshape(32, 11, 2)[:, :, 1]).all()


def test_names_stay_text_and_one_state_shows_its_actions():
    table = {
        "$a$": {"_go": [(1, "b", 1, False)], "wait": [(1, "$a$", 0, False)]},
        "b": {"_go": [(1, "end", 2, True)]},
    }
    model = Model.from_table(table, "$a$")
    (ax,) = plot_grid([1.0, 2.0, 0.0], model).axes
    assert [tick.get_text() for tick in ax.get_xticklabels()] == [r"\$a\$", "b"]
    assert np.isnan(plot_grid(solve(model), show="actions").axes[0].lines[1].get_ydata()[1])
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        plot_grid([1.0, 2.0], model)
    with pytest.raises(ValueError, match="needs a grid world"):
        plot_grid(solve(model), show="map")
    best = solve(make("Bandit-v0"))
    assert [bar.get_height() for bar in plot_grid(best).axes[0].patches] == best.q[0].tolist()


def test_an_illegal_action_in_a_bare_table_is_neither_drawn_nor_best():
    model = Model.from_table([[[(1, 0, -2, True)], [(1, 0, -1, True)], []]], 0, gamma=1)
    first, best, illegal = plot_grid([[-2.0, -1.0, 0.0]], model, show="actions").axes[0].patches
    assert np.isnan(illegal.get_height())
    assert best.get_facecolor() != first.get_facecolor() == illegal.get_facecolor()


@pytest.mark.slow
def test_training_and_planning_are_recorded(tmp_path):
    env = make("RiverSwim-v0")
    run, sweep = record([QLearning(), "value-iteration"], env, tmp_path / "both.gif", steps=200, frames=3)
    assert (run.q == train(QLearning(), env, steps=200).q).all()
    assert sweep.v == pytest.approx(solve(env).v)
    record(run, None, tmp_path / "run.gif", frames=2, size=(640, 480))
    with Image.open(tmp_path / "both.gif") as both, Image.open(tmp_path / "run.gif") as alone:
        assert (both.n_frames, alone.n_frames, alone.size) == (6, 2, (640, 480))
