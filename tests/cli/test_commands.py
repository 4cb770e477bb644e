from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gridrl_agents import ALGORITHMS, Experience, load
from gridrl_agents.figures import FIGURES
from gridrl_envs import SUITE


def test_list_names_everything(gridrl):
    words = gridrl("list").out.split()
    assert all(name in words for name in (*SUITE, *ALGORITHMS, *FIGURES))
    assert "CliffWalk-v0" not in gridrl("list agents").out


def test_solve_prints_and_draws_without_replacing(gridrl):
    Path("line.txt").write_text("S..G")
    Path("line-solution.png").write_text("mine")
    text = gridrl("solve line.txt -e rewards.goal=8 --gamma 0.5").out
    assert "0.50 3.00 8.00 G" in text and "→ → → G" in text and "Wrote line-solution-2.png" in text
    assert Path("line-solution.png").read_text() == "mine" and Image.open("line-solution-2.png").width > 200


def test_a_terminal_without_arrows_still_shows_the_policy(gridrl, monkeypatch):
    with Path("out.txt").open("w", encoding="ascii") as file, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", file)
        gridrl("solve CliffWalk-v0 --no-picture")
    assert "> > v\n  ^ C" in Path("out.txt").read_text()


def test_solve_for_average_reward(gridrl):
    assert "Reward per step 2 " in gridrl("solve JumpGrid-v0 --criterion average").out
    assert "never ends" in gridrl("solve CliffWalk-v0 --criterion average", fails=True).err


def test_solve_other_envs(gridrl):
    assert "start 0.74419" in gridrl("solve FrozenLake-v1 --gamma 1 --horizon 100 --no-picture").out
    assert "more states" in gridrl("solve Taxi").out
    limited = gridrl("solve CliffWalk-v0 --method value-iteration --max-sweeps 3 --no-picture")
    assert "not converged" in limited.out and "Optimal" not in limited.out
    assert "Blackjack" in gridrl("solve Blackjack-v1", fails=True).err


def test_evaluate_and_show_a_saved_run(gridrl):
    gridrl("train CliffWalk-v0 --out run.npz")
    text = gridrl("evaluate run.npz --episodes 3").out
    assert "Mean return -12 " in text and "in steps 13 " in text and ": optimal" in text
    assert ": optimal" not in gridrl("evaluate run.npz CliffWalk-v0 -e slip=0.5 --episodes 3").out
    assert "(13 steps)" in gridrl("show run.npz --view actions --out slide.svg").out
    assert "<svg" in Path("slide.svg").read_text()
    assert "--overwrite" in gridrl("show run.npz --out slide.svg", fails=True).err
    assert "not a saved run" in gridrl("evaluate slide.svg", fails=True).err


def test_show_a_world(gridrl):
    assert "SCCCCCCCCCCG" in gridrl("show CliffWalk-v0 --no-picture").out
    assert ".H.H" in gridrl("show FrozenLake-v1 -e success_rate=0 --no-picture").out  # no World slips so


def test_collect_then_fit(gridrl):
    gridrl("collect ForbiddenGrid-v0 --steps 5000 --out walk.csv")
    assert len(Experience.load("walk.csv")) == 5000
    assert "0.3487 (optimum 0.3487" in gridrl("fit walk.csv ForbiddenGrid-v0 --out fitted.npz").out
    assert load("fitted.npz").steps == 500_000
    assert "actions are 0 to 3" in gridrl("fit walk.csv CliffWalk-v0", fails=True).err


def test_fit_says_why_it_went_badly(gridrl):
    gridrl("collect CliffWalk-v0 --steps 100 --out walk.csv")
    right = gridrl("fit walk.csv CliffWalk-v0")
    assert not right.err
    assert "cannot happen in DynaMaze-v0" in gridrl("fit walk.csv DynaMaze-v0").err
    assert "on-policy" in gridrl("fit walk.csv CliffWalk-v0 -a sarsa", fails=True).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("watch CliffWalk-v0 --view valeus", "unknown view"),
        ("play CliffWalk-v0 --view valeus", "unknown view"),
        ("watch CliffWalk-v0 --record a.gif --speed 5", "leave out --speed"),
        ("solve CliffWalk-v0 --out a.png --no-picture", "leave out --no-picture"),
        ("demo --seed -1", "seed must be"),
    ],
)
def test_bad_options_are_refused_before_any_work(gridrl, line, message):
    ended = gridrl(line, fails=True)
    assert message in ended.err and not ended.out and not list(Path().iterdir())


def test_a_view_that_a_run_lacks_is_refused_before_any_work(gridrl):
    gridrl("train Blackjack-v1 --episodes 1 --debug --out cards.npz")
    gridrl("train CliffWalk-v0 -a td0 --episodes 1 --debug --out td.npz")
    for line, message in (("cards.npz --view map", "has no map"), ("td.npz --view actions", "--view values")):
        ended = gridrl(f"show {line}", fails=True)
        assert message in ended.err and not ended.out


def test_evaluate_looks_for_a_display_first(gridrl, monkeypatch):
    def refuse(advice):
        raise RuntimeError(advice)

    gridrl("train CliffWalk-v0 --episodes 1 --out run.npz")
    monkeypatch.setattr("gridrl_envs.render.window.need_display", refuse)
    ended = gridrl("evaluate run.npz --render", fails=True)
    assert "--record" in ended.err and not ended.out


def test_figure_keeps_earlier_numbers(gridrl):
    Path("mine.csv").write_text("mine")
    assert "mine.csv exists" in gridrl("figure sb-3.2 --out mine.png", fails=True).err
    assert "Wrote sb-3.2.png Wrote sb-3.2.csv" in gridrl("figure sb-3.2").out
    assert "8.789" in Path("sb-3.2.csv").read_text()


@pytest.mark.slow
def test_recordings(gridrl):
    gridrl("train CliffWalk-v0 --episodes 30 --record train.gif --out train.npz")
    gridrl("watch CliffWalk-v0 --episodes 30 --record watch.gif --out watch.npz")
    gridrl("watch CliffWalk-v0 -a sarsa -a value-iteration --episodes 30 --record both.gif")
    gridrl("evaluate train.npz --record greedy.gif")
    assert np.array_equal(load("train.npz").q, load("watch.npz").q)
    assert all(Image.open(f"{name}.gif").n_frames > 1 for name in ("train", "watch", "both", "greedy"))


@pytest.mark.slow
def test_training_in_a_window_learns_the_same(gridrl):
    Path("line.txt").write_text("S.G")
    gridrl("train line.txt --episodes 3 --render --out watched.npz")
    gridrl("train line.txt --episodes 3 --out plain.npz")
    assert np.array_equal(load("watched.npz").q, load("plain.npz").q)


def test_play_saves_the_moves(gridrl, monkeypatch):
    from gridrl_agents.viewer import Game

    monkeypatch.setattr(Game, "run", lambda game: [game.move(0), game.move(1), game.close()])
    assert "2 moves" in gridrl("play CliffWalk-v0 -a q-learning --alpha 1 --save me.csv --out me.npz").out
    assert Experience.load("me.csv").s.tolist() == [36, 24] and load("me.npz").q[36, 0] == -1
    assert "me.csv exists" in gridrl("play CliffWalk-v0 --save me.csv", fails=True).err


def test_size_sets_the_picture(gridrl, tmp_path):
    from PIL import Image

    gridrl("watch CornerGrid-v0 -a value-iteration --record a.gif --size 500x330")
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.size == (500, 330)
    assert "such as 1920x1080" in gridrl("play CliffWalk-v0 --size big", fails=True).err


def test_no_command_takes_another_random_lake_for_a_runs_own(gridrl):
    assert "exact value" in gridrl("train FrozenLake-v1 -e map_name=none --episodes 20 --out run.npz").out
    assert "exact value" not in gridrl("show run.npz --no-picture").out
    for line in ("show run.npz --view values", "evaluate run.npz", "train --resume run.npz"):
        assert "pass the env" in gridrl(line, fails=True).err
