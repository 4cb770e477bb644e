"""The figures of the 10-armed testbed against the book, at its 2,000 runs."""

import numpy as np
import pytest
from published import PUBLISHED
from redrawn import assert_matches, column, made

from gridrl_agents import QLearning, Visits
from gridrl_agents.figures import make_figure, sb_bandits


def around(figure, steps=(250, 500, 1000), **where):
    """The mean of the 20 steps around each of these, or of the last 20."""
    values = column(figure, **where)
    return np.array([values[: step + 10][-20:].mean() for step in steps])


@pytest.mark.slow
def test_epsilon_greedy():
    figure = made("sb-2.2")
    for epsilon in ("0", "0.01", "0.1"):
        assert_matches("sb_fig2.2_reward", around(figure, panel="reward", line=f"epsilon {epsilon}"), epsilon)
        best = around(figure, panel="best arm", line=f"epsilon {epsilon}")
        if epsilon == "0.01":  # an independent simulation does not reproduce the printed curve either
            np.testing.assert_allclose(best, PUBLISHED["sb_fig2.2_optimal_eps0.01"]["computed"], atol=0.04)
        else:
            assert_matches("sb_fig2.2_optimal", best, epsilon)


@pytest.mark.slow
def test_optimistic_initial_values():
    figure = made("sb-2.3")
    lines = {"optimistic": "optimistic: q0 5, epsilon 0", "realistic": "realistic: q0 0, epsilon 0.1"}
    for key, line in lines.items():
        best = around(figure, (200, 400, 1000), line=line)
        assert_matches("sb_fig2.3", best, key)
        np.testing.assert_allclose(best, PUBLISHED["sb_fig2.3"]["computed"][key], atol=0.04)
    assert_matches("sb_fig2.3", column(figure, line=lines["optimistic"], step=11), "optimistic_step_11")


@pytest.mark.slow
def test_upper_confidence_bounds():
    figure = made("sb-2.4")
    assert_matches("sb_fig2.4", around(figure, line="UCB, c 2"), "ucb")
    assert_matches("sb_fig2.4", around(figure, line="epsilon 0.1"), "epsilon_greedy")
    spike = column(figure, line="UCB, c 2", step=11)  # a single step, whose standard error is 0.03
    assert_matches("sb_fig2.4", spike, "ucb_step_11", tolerance=0.12)


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [0.1, 0.4])
@pytest.mark.parametrize(("word", "key"), [("with", "baseline"), ("without", "none")])
def test_the_gradient_bandit(alpha, word, key):
    assert_matches(
        "sb_fig2.5", around(made("sb-2.5"), line=f"alpha {alpha}, {word} baseline"), f"{key}_{alpha}"
    )


def test_a_random_agent_earns_the_testbeds_mean_and_finds_one_best_arm_in_ten():
    agents = {"random": QLearning(alpha=Visits(), epsilon=1)}
    rewards, best = sb_bandits.testbed(agents, mean=4, runs=100, seed=0, workers=1, progress=None)
    assert rewards["value"].mean() == pytest.approx(4, abs=0.1)
    assert best["value"] == pytest.approx(0.1)


def test_too_many_bandits_are_refused():
    with pytest.raises(ValueError, match="runs"):
        make_figure("sb-2.2", runs=10**9)
