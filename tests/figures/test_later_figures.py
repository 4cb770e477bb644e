"""The figures on importance sampling, features, traces and policy gradients against their books."""

import numpy as np
import pytest
from published import PUBLISHED
from redrawn import assert_matches, column, made

from gridrl_agents import TD0, MonteCarloPrediction, train
from gridrl_agents.figures.sb_traces import OfflineLambdaReturn
from gridrl_envs import make

AT_EPISODES = [20, 40, 100]  # the checkpoints after 1,000, 2,000 and 5,000 episodes


def at_step_sizes(figure, name, setting, line, **where):
    """Each curve's error at the entry's step size, which lies between two of ours."""
    given, found = PUBLISHED[name]["parameters"], []
    for value, alpha in zip(given[setting], given["alpha"], strict=True):
        curve = (column(figure, each, line=line.format(value), **where) for each in ("alpha", "value"))
        found.append(np.interp(alpha, *curve))
    return np.array(found)


@pytest.mark.slow
def test_importance_sampling():
    entry = PUBLISHED["sb_fig5.3_mse"]
    for line, points in entry["table"].items():
        for episode, expected in points.items():
            error = column(made("sb-5.3"), line=line, episode=int(episode))
            assert error == pytest.approx(expected, abs=entry["tolerance"][line][episode])
        assert column(made("sb-5.3"), line=line, episode=10_000) < 0.002


@pytest.mark.slow
def test_state_aggregation():
    figure = made("sb-9.1")
    assert_matches("sb_fig9.1_mc", column(figure, line="gradient Monte Carlo")[::100])
    shares = column(figure, line="share of the time")
    assert shares.sum() == pytest.approx(1) and shares.argmax() + 1 == 500


@pytest.mark.slow
def test_bootstrapping_with_state_aggregation():
    figure = made("sb-9.2")
    assert_matches("sb_fig9.2_td", column(figure, line="semi-gradient TD(0)")[::100])
    assert_matches("sb_fig9.2_nstep", at_step_sizes(figure, "sb_fig9.2_nstep", "n", "n = {}"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["polynomial", "Fourier"])
def test_fourier_and_polynomial_features(kind):
    for order in (5, 10, 20):
        errors = column(made("sb-9.5"), line=f"{kind}, order {order}")
        assert errors[0] == pytest.approx(0.405, abs=0.001)
        assert_matches("sb_fig9.5", errors[AT_EPISODES], kind.lower())


@pytest.mark.slow
def test_tilings():
    for line, key in [("one tiling (state aggregation)", "one_tiling"), ("50 tilings", "fifty_tilings")]:
        assert_matches("sb_fig9.10", column(made("sb-9.10"), line=line)[AT_EPISODES], key)


@pytest.mark.slow
def test_the_mountain_car():
    """Two runs of the book's 100. One run's mean over a window has a standard deviation of about 8 steps,
    so the tolerance grows by two standard errors of the difference."""
    allowed = PUBLISHED["sb_fig10.2"]["tolerance"] + 2 * 8 * np.sqrt(1 / 2 - 1 / 100)
    for alpha in PUBLISHED["sb_fig10.2"]["table"]:
        steps = column(made("sb-10.2", 2), line=f"alpha {alpha}")
        windows = [steps[90:110].mean(), steps[240:260].mean(), steps[450:].mean()]
        assert_matches("sb_fig10.2", windows, alpha, tolerance=allowed)


def last_weights(figure, panel):
    return np.concatenate([column(figure, panel=panel, line=f"w{i}", step=1000) for i in range(1, 9)])


def test_bairds_counterexample():
    figure = made("sb-11.2", 20)
    assert_matches("sb_fig11.2", last_weights(figure, "expected"))
    assert 233 < last_weights(figure, "sampled")[7] < 461  # where nine in ten simulated runs end


def test_tdc_on_bairds_counterexample():
    figure, entry = made("sb-11.5", 20), PUBLISHED["sb_fig11.5"]
    assert_matches("sb_fig11.5", last_weights(figure, "expected"), "w")
    for line, key in [("root VE", "root_ve"), ("root PBE", "root_pbe")]:
        errors = column(figure, panel="expected", line=line)
        assert errors[0] == pytest.approx(entry["at_start"][key], abs=1e-4)
        assert_matches("sb_fig11.5", errors[-1], key)
    low, high = entry["sampled_5th_to_95th_percentile"]["w8"]
    assert low < last_weights(figure, "sampled")[7] < high


@pytest.mark.slow
@pytest.mark.parametrize("number", ["12.6", "12.8"])
def test_traces_and_the_lambda_return(number):
    figure = made(f"sb-{number}")
    for panel, name in [("online", f"sb_fig{number}"), ("off-line", "sb_fig12.3")]:
        assert_matches(name, at_step_sizes(figure, name, "lambda", "lambda {}", panel=panel))
    large_steps = column(figure, panel="online", line="lambda 0.9", alpha=0.81)
    assert (large_steps < 0.4) == (number == "12.8")  # accumulating traces diverge there


@pytest.mark.parametrize(
    ("lam", "known"), [(0, TD0(alpha=0.1)), (1, MonteCarloPrediction(alpha=1e-6, first_visit=False))]
)
def test_the_lambda_return_runs_from_td_to_monte_carlo(lam, known):
    env, agent = make("RandomWalk-v0"), OfflineLambdaReturn(lam=lam, alpha=known.alpha)
    ours, theirs = (train(each, env, episodes=10, debug=True).v for each in (agent, known))
    assert theirs.any()
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


@pytest.mark.slow
def test_reinforce():
    for alpha in PUBLISHED["sb_fig13.1"]["table"]:
        usual = column(made("sb-13.1"), panel="median run, last 100 episodes", line=f"alpha {alpha}")
        assert_matches("sb_fig13.1", usual, alpha)


@pytest.mark.slow
def test_reinforce_with_a_baseline():
    figure, entry = made("sb-13.2"), PUBLISHED["sb_fig13.2"]
    last = column(figure, panel="median run, last 100 episodes")
    early = (
        column(figure, panel="not collapsed").reshape(2, -1)[:, 190:210].mean(axis=1)
    )  # none collapsed in the entry
    for key, usual, mean in zip(("baseline", "plain"), last, early, strict=True):
        assert_matches("sb_fig13.2", usual, key)
        assert mean == pytest.approx(entry["mean_return_by_window"][key][1], abs=2)


@pytest.mark.slow
@pytest.mark.parametrize(("number", "sizes"), [("8.7", (3, 6, 10)), ("8.8", (4, 9, 16))])
def test_linear_td_on_the_forbidden_grid(number, sizes):
    figure, name = made(f"zhao-{number}"), f"zhao_fig{number}"
    assert_matches("zhao_fig8.6", column(figure, line="true values"))
    for size, key in zip(sizes, PUBLISHED[name]["table"], strict=True):
        assert_matches(name, column(figure, line=f"{size} features", episode=500), key)
