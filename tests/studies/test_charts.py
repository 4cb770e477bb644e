"""What the charts draw, read back from their axes."""

import gymnasium as gym
import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure

from gridrl_agents import QLearning, Sarsa, plot_curves, plot_means, plot_sensitivity, study, train
from gridrl_agents.studies import mean_interval
from gridrl_agents.views import figure_png

AGENTS = {"sarsa": Sarsa(alpha=0.5), "q": QLearning(alpha=0.5)}


@pytest.fixture
def cliff():
    return gym.make("CliffWalk-v0")


def lines(ax):
    return {line.get_label(): line for line in ax.lines if not line.get_label().startswith("_")}


def test_curves_show_the_mean_its_band_and_the_baselines(cliff):
    result = study(AGENTS, cliff, runs=50, episodes=60)
    figure = result.plot()
    (sarsa, _, optimal, random), (lengths, _) = (lines(ax).values() for ax in figure.axes)
    np.testing.assert_allclose(sarsa.get_ydata(), result["sarsa"].returns.mean(axis=0))
    np.testing.assert_allclose(lengths.get_ydata(), result["sarsa"].lengths.mean(axis=0))
    assert sarsa.get_label() == f"sarsa (mean {result['sarsa'].returns.mean():.4g})"
    assert optimal.get_ydata()[0] == -12
    assert -112 < random.get_ydata()[0] < -100
    assert "95% confidence interval" in figure.get_supxlabel()
    assert "90% of single runs" in result.plot("returns", band="tolerance").get_supxlabel()


def test_runs_are_drawn_as_their_study_is(cliff):
    runs = [train(AGENTS["q"], cliff, episodes=20, seed=seed, score_every=5) for seed in range(3)]
    result = study({"q": AGENTS["q"]}, cliff, runs=3, episodes=20, metrics="value_error", checkpoints=5)
    for show in ("returns", "lengths", "value_error"):
        ours, theirs = (lines(plot_curves(source, show).axes[0]) for source in ({"q": runs}, result))
        assert list(ours) == list(theirs)
        for label, line in ours.items():
            np.testing.assert_allclose(line.get_xydata(), theirs[label].get_xydata())


def test_smoothing_and_long_runs(cliff):
    run = train(AGENTS["q"], cliff, episodes=50_000)
    assert len(plot_curves(run).axes[0].lines[0].get_xdata()) == 2000
    short = train(AGENTS["q"], cliff, episodes=30)
    smoothed = plot_curves(short, smooth=10).axes[0].lines[0].get_ydata()
    assert (smoothed[0], smoothed[-1]) == pytest.approx((short.returns[0], short.returns[-10:].mean()))


def test_a_smoothed_band_is_that_of_the_smoothed_runs(cliff):
    result = study(AGENTS["q"], cliff, runs=20, episodes=40)
    truth = mean_interval(result.one().returns[:, 20:30].mean(axis=1))
    for source in (result, {"q": result.one().returns}):
        band = plot_curves(source, "returns", smooth=10).axes[0].collections[0].get_paths()[0].vertices
        assert sorted(band[band[:, 0] == 30, 1]) == pytest.approx([truth.low, truth.high])
    less = study(AGENTS["q"], cliff, runs=20, episodes=40, keep="curves").one().curve(smooth=10)
    assert less.mean[29] == pytest.approx(truth.estimate) and np.isnan(less.low).all()


@pytest.mark.parametrize("chart", [plot_curves, plot_sensitivity, plot_means])
def test_a_column_wide_chart_keeps_all_on_the_page_and_the_legend_off_the_data(cliff, chart):
    result = study(AGENTS, cliff, runs=5, episodes=30, grid={"alpha": [0.1, 0.5]})
    with mpl.rc_context({"figure.figsize": (3.3, 2.2), "font.size": 8, "legend.fontsize": 6}):
        figure = chart(result.best(), "returns") if chart is plot_curves else chart(result)
        figure.draw_without_rendering()
    (ax,), page = figure.axes, figure.get_tightbbox()
    assert tuple(figure.get_size_inches()) == (3.3, 2.2)
    assert page.x0 >= 0 and page.y0 >= 0 and page.x1 <= 3.3 and page.y1 <= 2.2
    assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())
    assert ax.get_legend().get_texts()[0].get_fontsize() == 6 and ax.xaxis.label.get_fontsize() == 8


def test_the_extras_can_be_turned_off(cliff):
    result = study(AGENTS, cliff, runs=3, episodes=20)
    figure = result.plot("returns", caption=False, means=False, baselines=False, title="")
    assert [line.get_label() for line in figure.axes[0].lines] == ["sarsa", "q"] and not figure.texts


def test_a_setting_that_diverges_is_left_off_the_scale(cliff):
    error = {"my error": lambda run: 10.0 ** (run.episodes * (run.q.min() < -50))}  # true of a large alpha
    options = {"runs": 3, "episodes": 14, "metrics": error, "grid": {"alpha": [0.001, 0.002, 1]}}
    result = study(AGENTS["q"], cliff, **options)
    assert result["QLearning alpha=1"].mean("my error").estimate == 1e14
    for figure in (plot_curves(result, "my error"), plot_sensitivity(result, measure="my error")):
        assert figure.axes[0].get_ylim()[1] < 2 and "off the scale" in " ".join(
            figure.get_supxlabel().split()
        )
    assert plot_means(result, "my error").axes[0].get_xlim()[1] < 2
    assert plot_sensitivity(result, ylim=(-7, 3)).axes[0].get_ylim() == (-7, 3)
    assert plot_means(result, ylim=(-7, 3)).axes[0].get_xlim() == (-7, 3)


def test_a_grid_is_drawn_as_sensitivity_with_a_note_on_its_edge(cliff):
    result = study(AGENTS, cliff, runs=20, episodes=200, grid={"alpha": [0.001, 0.01, 0.1]}, keep="summary")
    figure = result.plot()
    assert lines(figure.axes[0])["q"].get_ydata()[2] == result["q alpha=0.1"].mean().estimate
    assert figure.axes[0].get_xscale() == "log"
    assert "highest tried" in figure.get_supxlabel()
    assert [label.get_text() for label in result.best().plot().axes[0].get_yticklabels()] == list(
        result.best()
    )
    ax = Figure().add_subplot()
    assert plot_sensitivity(result, measure="mean_length", ax=ax) is ax.figure


def test_the_mean_of_a_few_survivors_is_kept_off_the_line(cliff):
    odd = {"odd": lambda run: 1 if run.seed == 0 or run.q.min() < -50 else np.nan}  # true of a large alpha
    grid = {"alpha": [0.001, 1]}
    result = study(AGENTS["q"], cliff, runs=6, episodes=5, grid=grid, metrics=odd, checkpoints=5)
    (ax,) = result.plot("mean_odd").axes
    np.testing.assert_array_equal(lines(ax)["QLearning"].get_ydata(), [np.nan, 1])
    assert [list(line.get_xdata()) for line in ax.lines if line.get_marker() == "x"] == [[0.001]]


def test_names_stay_text_and_several_envs_get_a_row_each(cliff):
    envs = {"$a^": cliff, "b": gym.make("DynaMaze-v0")}
    figure = study({"_$\\frac$": AGENTS["q"]}, envs, runs=2, steps=300).plot()
    assert [ax.get_xlabel() for ax in figure.axes] == ["Step"] * 4
    assert len(figure.axes[0].get_legend().get_texts()) == 1
    assert figure_png(figure).startswith(b"\x89PNG")


def test_what_cannot_be_drawn_is_named(cliff):
    result = study(AGENTS, cliff, runs=3, episodes=3)
    with pytest.raises(ValueError, match="Did you mean 'returns'"):
        result.plot("retruns")
    with pytest.raises(ValueError, match="need 46 runs"):
        result.plot(band="tolerance")
    with pytest.raises(ValueError, match="no grid"):
        plot_sensitivity(result)
    for name, bad in {"ylim": 3, "ax": [1, 2], "smooth": 10**30, "baselines": "no", "band": 0}.items():
        with pytest.raises((TypeError, ValueError), match=name):
            result.plot(**{name: bad})
    with pytest.raises(ValueError, match="unknown curve"):
        result.plot([])
    with pytest.raises(TypeError, match="takes a Run"):
        plot_curves(cliff)
