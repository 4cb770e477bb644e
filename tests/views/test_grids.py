import io

import gymnasium as gym
import numpy as np
import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

import gridrl_envs
from gridrl_agents import QLearning, plot_grid, solve, train
from gridrl_agents.views import figure_png, greedy_path, save_figure
from gridrl_agents.views.grids import overlay_of
from gridrl_agents.views.tables import drawable_of
from gridrl_envs import World
from gridrl_envs.render import palette
from gridrl_envs.render.lettering import MINUS

WORLD = World(["S..", "#.G"])


def texts(figure):
    return [text.get_text().replace(MINUS, "-") for text in figure.axes[0].texts]


def has_colour(png, colour):
    return (np.array(Image.open(io.BytesIO(png)).convert("RGB")) == palette.rgb(colour)).all(axis=2).any()


def test_values_are_written_in_their_cells():
    shown = texts(plot_grid(np.array([11.0, 12, 13, 14, 15, 16]), WORLD))
    assert [text for text in shown if text in {"12", "13", "14", "16"}] == ["12", "13"]


def test_every_action_value_is_written():
    q = np.arange(24.0).reshape(6, 4) + 10
    shown = set(texts(plot_grid(q, WORLD, show="actions")))
    assert {f"{value:.0f}" for value in q[[0, 1, 2, 4]].ravel()} <= shown
    assert not {f"{value:.0f}" for value in q[[3, 5]].ravel()} & shown


def test_the_greedy_path_hugs_the_cliff_and_stops_at_a_loop():
    env = gym.make("CliffWalk-v0")
    assert greedy_path(solve(env)) == [36, *range(24, 36), 47]
    assert greedy_path(solve(env), start=(11, 1)) == [23, 35, 47]
    assert greedy_path(np.zeros(48, int), env) == [36, 24, 12, 0, 0]


def test_a_path_that_only_ties_would_give_is_not_drawn():
    q = np.zeros((6, 4))
    assert not overlay_of(drawable_of(q, WORLD, "actions"), "values", None, True).path
    q[0, 1] = 1
    assert overlay_of(drawable_of(q, WORLD, "actions"), "values", None, True).path == [0, 1]


def test_a_run_and_a_solution_show_themselves_in_a_notebook():
    env = gridrl_envs.make(WORLD)
    for source in (train(QLearning(), env, episodes=200), solve(env)):
        assert has_colour(source._repr_png_(), palette.PATH)
    assert solve(gym.make("MaximizationBias-v0"))._repr_png_() is None


def test_a_model_with_predict_is_drawn_into_given_axes():
    class Rightwards:
        def predict(self, observation, deterministic):
            return np.ones_like(observation), None

    figure = Figure()
    assert plot_grid(Rightwards(), WORLD, state=1, action=1, ax=figure.subplots(1, 2)[1]) is figure
    assert has_colour(figure_png(figure), palette.AGENT)
    assert greedy_path(Rightwards(), WORLD) == [0, 1, 2, 2]


@pytest.mark.parametrize("style", [{}, {"figure.autolayout": True}, {"savefig.bbox": "tight"}])
def test_a_png_is_the_one_that_matplotlib_saves_and_the_figure_is_left_as_it_was(style, tmp_path):
    ours, plain = Figure(layout="constrained"), Figure(layout="constrained")
    for figure in (ours, plain):
        plot_grid(solve(WORLD), title="Values", ax=figure.subplots())
    engine, dpi = ours.get_layout_engine(), ours.dpi
    with rc_context(style):
        save_figure(ours, tmp_path / "ours.png", dpi=60)
        plain.savefig(tmp_path / "plain.png", dpi=60)
    assert (tmp_path / "ours.png").read_bytes() == (tmp_path / "plain.png").read_bytes()
    assert ours.get_layout_engine() is engine and ours.dpi == dpi


def test_a_figure_whose_layout_cannot_be_done_is_still_saved():
    figure = Figure(layout="compressed")
    for part in figure.subfigures(1, 2):
        part.subplots()
    assert figure_png(figure).startswith(b"\x89PNG")


def test_a_title_stays_text(tmp_path):
    save_figure(plot_grid(WORLD, title=r"costs $5 or $\oops"), tmp_path / "map.SVG")
    assert r"costs $5 or $\oops" in (tmp_path / "map.SVG").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot_grid(np.zeros((6, 4)), WORLD), "say what the table holds"),
        (lambda: plot_grid(np.zeros(5), WORLD), r"shape \(6,\)"),
        (lambda: plot_grid(np.zeros(6)), "pass the grid world"),
        (lambda: plot_grid(WORLD, show="values"), "needs values"),
        (lambda: plot_grid(WORLD, show="polcy"), "Did you mean 'policy'"),
        (lambda: plot_grid(WORLD, action=1), "state="),
        (lambda: save_figure(Figure(), "map.jpg"), "png"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_table_may_be_shaped_like_the_map():
    v = np.array([11.0, 12, 13, 14, 15, 16])
    assert texts(plot_grid(v.reshape(2, 3), WORLD)) == texts(plot_grid(v, WORLD))


def test_a_long_title_stays_inside_the_figure():
    title = "Optimal values on the icy lake, with one goal worth $5 and another worth $10"
    figure = plot_grid(WORLD, title=title)
    figure.draw_without_rendering()
    box = figure.axes[0].title.get_window_extent()
    assert all(figure.bbox.contains(*corner) for corner in box.corners())
    assert figure.axes[0].get_title().replace("\\", "").split() == title.split()


def test_a_figure_is_saved_under_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert save_figure(plot_grid(WORLD), "~/map.svg") == tmp_path / "home" / "map.svg"
    assert [path.name for path in tmp_path.rglob("*")] == ["home", "map.svg"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot_grid("ice.toml"), "only a name"),
        (lambda: plot_grid(WORLD, ax=3), "Axes"),
        (lambda: save_figure(WORLD, "map.png"), "matplotlib figure"),
    ],
)
def test_the_wrong_kind_of_thing_is_named(call, message):
    with pytest.raises(TypeError, match=message):
        call()
