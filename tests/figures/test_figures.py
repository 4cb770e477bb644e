"""Each redrawn figure against its book, at the book's size or less. Then saving, seeds and bad input."""

import csv
import dataclasses
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from published import PUBLISHED
from redrawn import assert_matches, column, made

from gridrl_agents import TD0, MonteCarloPrediction, collect, fit, policy_value, solve
from gridrl_agents.figures import FIGURES, make_figure
from gridrl_agents.figures.sb_prediction import batch_values
from gridrl_agents.figures.zhao import endless_grid
from gridrl_envs import make


def test_the_grid_with_jumps():
    assert_matches("sb_fig3.2", column(made("sb-3.2")))
    assert_matches("sb_fig3.5", column(made("sb-3.5")))
    top_row = column(made("sb-3.5"), "best_actions", y=0).tolist()
    assert top_row == ["right", "up right down left", "left", "up right down left", "left"]


def test_policy_evaluation():
    figure = made("sb-4.1")
    for k in (1, 2, 3, 10, math.inf):
        assert_matches(f"sb_fig4.1_k{k}", column(figure, k=k))
    assert not column(figure, k=0).any()
    assert (column(figure, "best_actions", k=3) == column(figure, "best_actions", k=math.inf)).all()


def test_car_rental():
    figure = made("sb-4.2")
    assert_matches("sb_fig4.2_iterations", column(figure, "k").max())
    assert_matches("sb_fig4.2_policy", column(figure, "moved", k=4))
    assert (np.diff(column(figure, "moved").reshape(5, -1), axis=0) != 0).sum(axis=1).tolist() == [
        318,
        272,
        79,
        8,
    ]


def test_the_gambler():
    figure = made("sb-4.3")
    assert_matches("sb_fig4.3_values", column(figure, line="final"))
    assert_matches("sb_fig4.3_policy", column(figure, line="stake"))
    assert column(figure, line="sweep 1")[[48, 49, 74, 87]] == pytest.approx([0, 0.4, 0.64, 0.784])
    assert [np.argmax(column(figure, line=f"sweep {k}") > 0) + 1 for k in (1, 2, 3)] == [50, 25, 13]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ace", "key", "error"), [(True, "usable_ace", 0.05), (False, "no_usable_ace", 0.02)]
)
def test_blackjack_values(ace, key, error):
    exact = np.transpose(PUBLISHED["sb_fig5.1_values"]["table"][key]).ravel()
    rough, smooth = (column(made("sb-5.1"), usable_ace=ace, episodes=n) - exact for n in (10_000, 500_000))
    assert np.sqrt(np.mean(smooth**2)) < error < np.sqrt(np.mean(rough**2))


@pytest.mark.slow
@pytest.mark.parametrize(("ace", "key"), [(True, "usable_ace"), (False, "no_usable_ace")])
def test_blackjack_policy(ace, key):
    hit, optimal = (column(made("sb-5.2"), name, usable_ace=ace) for name in ("hit", "optimal_hit"))
    assert_matches("sb_fig5.2_policy", 12 + optimal.reshape(10, 10).sum(axis=1), key)
    best = solve(make("BlackjackTextbook-v0"))
    for dealer, player in np.argwhere((hit != optimal).reshape(10, 10)).tolist():
        assert np.ptp(best.q[best.model.index((player + 12, dealer + 1, ace))]) < 0.02


def test_batch_updating():
    for line in ("TD", "MC"):
        assert_matches("sb_fig6.2", column(made("sb-6.2"), line=line)[[9, 24, 49, 99]], line.lower())


def test_batch_values_are_where_replaying_with_small_steps_settles():
    env = make("RandomWalk-v0")
    walks = collect("uniform", env, episodes=5, seed=0)
    agents = TD0(alpha=0.001, v0=0.5), MonteCarloPrediction(alpha=0.001, v0=0.5, first_visit=False)
    for agent, v in zip(agents, batch_values(walks)[:, -1], strict=True):
        np.testing.assert_allclose(fit(agent, walks, env, passes=10_000).v[1:-1], v[1:-1], atol=0.005)


def test_mc_basic():
    figure, name = made("zhao-5.3"), "zhao_fig5.3_mc_basic"
    assert_matches(name, column(figure, panel="returns from the start"))
    improved = np.ravel(PUBLISHED[name]["computed_after_one_improvement"])
    np.testing.assert_allclose(column(figure, panel="improved"), improved, atol=1e-6)


def test_discounts_and_rewards():
    figure = made("zhao-3.4")
    assert_matches("zhao_fig3.4a", column(figure, panel="a"))
    assert_matches("zhao_fig3.4d", column(figure, panel="d"))
    assert_matches("zhao_fig5.4_length1", column(figure, gamma=0))  # only the next reward counts
    assert column(figure, gamma=0.5, x=2, y=3) == pytest.approx(1 / (1 - 0.5))


@pytest.mark.parametrize(("panel", "epsilon"), [("b", 0.1), ("c", 0.2), ("d", 0.5)])
def test_best_epsilon_greedy_policies_differ_from_the_print_by_one_reward(panel, epsilon):
    name = f"zhao_fig5.7{panel}_eps{epsilon}"
    quirk, best = PUBLISHED[name]["quirk"], solve(endless_grid(forbidden=-10), epsilon=epsilon)
    outcome = best.model.offsets[(quirk["row"] * 5 + quirk["col"]) * 5 + best.world.actions.index("down")]
    extra = np.zeros_like(best.model.reward)
    extra[outcome] = quirk["reward"] - best.model.reward[outcome]
    cost = policy_value(dataclasses.replace(best.model, reward=extra), best.probabilities)
    assert_matches(name, column(made("zhao-5.7"), epsilon=epsilon) + cost)


def test_td_and_monte_carlo():
    figure = made("sb-example-6.2")
    assert_matches("sb_ex6.2_values", column(figure, line="true values"))
    assert (column(figure, line="after 0") == 0.5).all()
    assert np.count_nonzero(column(figure, line="after 1") != 0.5) == 1
    for key in PUBLISHED["sb_ex6.2_rms"]["table"]:
        method, alpha = key.split("_")
        assert_matches("sb_ex6.2_rms", column(figure, line=f"{method.upper()}, alpha {alpha}")[-1], key)


def test_windy_grid():
    assert_matches("sb_ex6.5_episodes", column(made("sb-example-6.5", 20), step=8000))


def test_cliff():
    figure = made("sb-example-6.6", 200)
    assert_matches("sb_ex6.6_plateau", column(figure, line="Sarsa")[100:].mean(), "sarsa")
    assert_matches("sb_ex6.6_plateau", column(figure, line="Q-learning")[100:].mean(), "q_learning")


@pytest.mark.slow
def test_step_sizes_on_the_cliff():
    runs, shares = 1000, []
    figure = make_figure("sb-6.3", runs, progress=shares.append)
    assert shares == sorted(shares) and shares[-1] == 1
    for line, key in [("Sarsa", "sarsa"), ("Q-learning", "q_learning"), ("Expected Sarsa", "expected_sarsa")]:
        name = f"sb_fig6.3_asymptotic_{key}"
        alphas = PUBLISHED[name]["parameters"]["alphas"]
        assert column(figure, "alpha", panel="asymptotic", line=line)[: len(alphas)].tolist() == alphas
        assert_matches(name, column(figure, panel="asymptotic", line=line)[: len(alphas)])
        if line != "Expected Sarsa":
            name, interim = f"sb_fig6.3_interim_{key}", column(figure, panel="interim", line=line)
            allowed = 0.5 + 4 * np.array(PUBLISHED[name]["sd_of_one_run"]) / math.sqrt(runs)
            assert_matches(name, interim, tolerance=allowed)
            assert (column(figure, panel="interim", line="Expected Sarsa") > interim).all()


@pytest.mark.slow
def test_maximization_bias():
    for line, name in [("Q-learning", "sb_fig6.5_q"), ("Double Q-learning", "sb_fig6.5_double")]:
        left = column(made("sb-6.5"), line=line)
        assert_matches(name, left.max(), "peak")
        for episode in (50, 100, 200, 300):
            assert_matches(name, left[episode - 1], f"ep{episode}")


@pytest.mark.slow
def test_n_step_td():
    figure = made("sb-7.2")
    for n, alpha in PUBLISHED["sb_fig7.2_minima"]["best_alpha_published"].items():
        errors = column(figure, line=f"n = {n}")
        assert_matches("sb_fig7.2_minima", errors.min(), n)
        assert column(figure, "alpha", line=f"n = {n}")[errors.argmin()] == pytest.approx(alpha, abs=0.05)


@pytest.mark.slow
def test_dyna_maze():
    for n in ("0", "5", "50"):
        first_short = 1 + np.argmax(column(made("sb-8.2"), line=f"{n} planning steps") < 25)
        assert_matches("sb_fig8.2_episodes", first_short, n, tolerance=3 if n == "0" else 1)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "end"), [("sb-8.4", 3000), ("sb-8.5", 6000)])
def test_dyna_q_plus_ends_ahead(name, end):
    """The book gives no settings, so only the order can be held against it."""
    figure = made(name, 30)
    assert column(figure, "low", line="Dyna-Q+", step=end) > column(figure, "high", line="Dyna-Q", step=end)


@pytest.mark.slow
def test_only_dyna_q_plus_takes_the_shortcut():
    def steps_to_a_reward(line):
        earned = column(made("sb-8.5", 30), line=line)
        return 1000 / (earned[-1] - column(made("sb-8.5", 30), line=line, step=5000))

    assert 10 < steps_to_a_reward("Dyna-Q+") < 14 < 16 < steps_to_a_reward("Dyna-Q")


@pytest.mark.parametrize("name", ["zhao-7.2", "zhao-7.3"])
def test_finding_a_path(name):
    figure = made(name)
    assert_matches("zhao_fig7.2_7.3_path", column(figure, "step", panel="path", x=2, y=3))
    assert column(figure, panel="returns").max() == -10


def test_off_policy_q_learning():
    figure, steps = made("zhao-7.4", 4), (10_000, 20_000, 50_000, 100_000)
    for q0, expected in PUBLISHED["zhao_fig7.4_offpolicy_rmse"]["table"].items():
        errors = [column(figure, line=f"q0 = {q0}", step=step)[0] for step in steps]
        np.testing.assert_allclose(errors, expected, rtol=0.2, atol=0.05)  # another simulation's four runs


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("PDF", b"%PDF")])
def test_a_figure_is_saved_with_its_numbers(tmp_path, suffix, start):
    figure = made("sb-3.2")
    picture, table = figure.save(tmp_path / "new" / f"sb-3.2.{suffix}", dpi=40)
    assert picture.read_bytes().startswith(start) and table == tmp_path / "new" / "sb-3.2.csv"
    saved = np.genfromtxt(table, delimiter=",", names=True)
    for name, values in figure.numbers.items():
        np.testing.assert_allclose(saved[name], values, rtol=1e-11)


def test_a_number_that_does_not_apply_is_left_empty(tmp_path):
    _, table = made("zhao-7.2").save(tmp_path / "path.png", dpi=40)
    first, *_, last = csv.DictReader(table.read_text().splitlines())
    assert (first["episode"], first["low"], first["x"]) == ("1", "", "")
    assert (last["episode"], last["x"], last["y"]) == ("", "2", "3")


def test_an_unknown_format_writes_nothing(tmp_path):
    with pytest.raises(ValueError, match="png, svg, pdf"):
        made("sb-3.2").save(tmp_path / "figure.csv")
    assert not list(tmp_path.iterdir())


def test_the_seed_decides_the_numbers_and_the_workers_do_not():
    one, two, other = (
        column(make_figure("sb-example-6.5", 5, seed, workers)) for seed, workers in [(1, 1), (1, 2), (2, 2)]
    )
    assert np.array_equal(one, two) and not np.array_equal(one, other)


@pytest.mark.slow
@pytest.mark.parametrize("name", FIGURES)
@pytest.mark.filterwarnings("error")
def test_every_figure_can_be_drawn_from_one_run(name, tmp_path):
    figure = make_figure(name, runs=1, seed=3)
    assert len({len(values) for values in figure.numbers.values()}) == 1
    assert figure.save(tmp_path / "figure.png", dpi=40)[0].stat().st_size > 5000


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "sb6.3"}, "Did you mean 'sb-6.3'"),
        ({"runs": 0}, "runs"),
        ({"runs": 2.5}, "runs"),
        ({"runs": 10**12}, "runs"),
        ({"seed": -1}, "seed"),
        ({"workers": 0}, "workers"),
        ({"progress": True}, "progress"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make_figure(**{"name": "sb-6.3"} | options)


def test_listing_the_figures_loads_no_heavy_library():
    code = "import sys, gridrl_agents.figures; print({'matplotlib', 'numba', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_gallery_has_every_figure():
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "figures.md").read_text(encoding="utf-8")
    for name, entry in FIGURES.items():
        module, function = entry.code.split(":")
        runs = {0: "exact", 1: "one run"}.get(entry.runs or 0) or f"{entry.runs:,} runs"
        assert f"[`{function}`](../{module.replace('.', '/')}.py), {runs}." in page
        assert f"(figures.md#{name.replace('.', '')})" in (docs / "course.md").read_text(encoding="utf-8")
        assert f"(images/figures/{name}.png)" in page and (docs / f"images/figures/{name}.png").exists()
