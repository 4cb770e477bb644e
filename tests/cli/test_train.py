import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gridrl_envs
from gridrl_agents import ALGORITHMS, Exponential, Linear, QLearning, Sarsa, Visits, load, train
from gridrl_agents.cli import COMMANDS, agents, values

RULES = """\
from gridrl_agents import Agent

class Scaled(Agent):
    weight: float = 1.0

    def learn(self, s, a, reward, next_s, terminated):
        self.update(s, a, self.weight * reward)

class Swapped(Agent):
    def learn(self, s, a, reward, next_s, terminated):
        self.update(s, a, reward + self.q[a, next_s])

class Misspelt(Agent):
    def learn(self, s, a, reward, next_s, terminated):
        self.update(s, a, reward + self.gama)
"""


def test_every_command_has_help(gridrl):
    overview = gridrl("").out
    for name in COMMANDS:
        assert f" {name} " in overview and f"Usage: gridrl {name}" in gridrl(f"{name} --help").out


def test_every_setting_has_an_option(gridrl):
    text = gridrl("train --help").out
    for cls in ALGORITHMS.values():
        assert all(f"--{name.replace('_', '-')} " in text for name in cls().settings)


def test_the_summary_sets_the_path_beside_the_optimum(gridrl):
    text = gridrl("train CliffWalk-v0").out
    assert "(13 steps)" in text and "→ " * 11 + "↓ ↑ C" in text and "-12 (optimum -12" in text
    assert not list(Path().iterdir())


def test_the_summary_says_what_went_wrong(gridrl):
    text = gridrl("train DynaMaze-v0 --episodes 3 -e max_episode_steps=4").out
    assert "No reward was ever seen" in text and "hit the time limit" in text and "loops" in text


def test_options_give_the_librarys_run_and_resume_goes_on_exactly(gridrl):
    gridrl(
        "train CliffWalk-v0 -a sarsa --alpha 0.5 --epsilon linear:1:0.1:90 --seed 7 --episodes 60 "
        "-e slip=0.1 -e rewards.cliff=-50 --out half.npz"
    )
    gridrl("train --resume half.npz --episodes 4e1 --out whole.npz")
    env = gridrl_envs.make("CliffWalk-v0", slip=0.1, rewards={"cliff": -50})
    expected = train(Sarsa(alpha=0.5, epsilon=Linear(1, 0.1, over=90)), env, episodes=100, seed=7)
    assert np.array_equal(load("whole.npz").q, expected.q) and load("half.npz").episodes == 60
    assert "leave out alpha" in gridrl("train --resume half.npz --alpha 1", fails=True).err
    assert "leave out q0" in gridrl("train --resume half.npz -a sarsa,q0=1", fails=True).err
    assert "leave out --no-masks" in gridrl("train --resume half.npz --no-masks", fails=True).err
    assert "half.npz is unchanged" in gridrl("train --resume half.npz --episodes 1").out
    assert "another env" in gridrl("train CliffWalk-v0 --resume half.npz", fails=True).err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("linear:1:0.1:90:steps", Linear(1, 0.1, 90, "steps")),
        ("Exponential:1:0.05:0.9", Exponential(1, 0.05, 0.9)),
        ("visits", Visits()),
        ("visits:power=0.8", Visits(power=0.8)),
    ],
)
def test_schedules_as_text(text, expected):
    assert values.schedule("alpha", text) == expected


def test_values_as_text():
    typed = ["False", "none", "1e3", "[1, 2]", "[S..,...,..G]", "8x8", "__import__('os')"]
    expected = [False, None, 1000, [1, 2], ["S..", "...", "..G"], "8x8", "__import__('os')"]
    assert list(map(values.literal, typed)) == expected


def test_agents_by_any_spelling_and_grids():
    assert {agents.agent_class(name) for name in ("QLearning", "q_learning", "Q-Learning")} == {QLearning}
    made, grid = agents.make_grid(["sarsa", "n-step-sarsa,n=2"], {"alpha": "0.2,visits", "q0": "3"}, None)
    assert grid == {"alpha": [0.2, Visits()]} and list(made) == ["sarsa", "n-step-sarsa n=2"]
    assert made["n-step-sarsa n=2"] == ALGORITHMS["n-step-sarsa"](alpha=0.2, n=2, q0=3)


def test_an_env_from_a_module_in_the_current_folder(gridrl, monkeypatch):
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder not in ("", ".")])
    Path("envs_of_mine.py").write_text("import gridrl_envs\n")
    assert "1 episode" in gridrl("train envs_of_mine:CliffWalk-v0 --episodes 1").out


def test_a_world_file_and_users_text(gridrl):
    Path("[red]$地图.txt").write_text("S..\n.CG\n")
    assert "QLearning on [red]$地图:" in gridrl("train '[red]$地图.txt'").out


def test_a_folder_gets_figures_and_is_never_overwritten_unasked(gridrl):
    gridrl("train CliffWalk-v0 --episodes 20 --out results")
    table = np.loadtxt("results/episodes.csv", delimiter=",", skiprows=1)
    assert np.array_equal(table[:, 1], load("results/run.npz").returns)
    assert all(Image.open(f"results/{name}.png").width > 500 for name in ("curves", "policy"))
    assert "--overwrite" in gridrl("train CliffWalk-v0 --out results", fails=True).err
    assert load("results/run.npz").episodes == 20
    gridrl("train --resume results --episodes 5 --out results/run.npz --overwrite")
    assert load("results/run.npz").episodes == 25


def test_an_unwritable_output_is_noticed_before_training(gridrl):
    Path("taken").write_text("")
    assert "cannot write" in gridrl("train CliffWalk-v0 --steps 1e14 --out taken/run.npz", fails=True).err


def test_a_users_rule_with_a_setting_of_its_own(gridrl):
    Path("rules.py").write_text(RULES)
    gridrl("train CliffWalk-v0 -a rules.py:Scaled --set weight=3 --alpha 1 --episodes 9 --out a.npz --debug")
    assert load("a.npz").q[36, 0] == -3
    assert "add --agent" in gridrl("train --resume a.npz", fails=True).err
    assert "10 episodes" in gridrl("train --resume a.npz -a rules:Scaled --episodes 1 --debug").out
    assert "Scaled, Swapped" in gridrl("train CliffWalk-v0 -a rules.py", fails=True).err


@pytest.mark.slow
@pytest.mark.parametrize(("name", "line"), [("Swapped", 11), ("Misspelt", 15)])
def test_a_mistake_in_a_rule_shows_its_line(gridrl, name, line):
    Path("rules.py").write_text(RULES)
    assert f'rules.py", line {line}' in gridrl(f"train CliffWalk-v0 -a rules.py:{name}", fails=True).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "name an env"),
        ("CliffWlk-v0", "Did you mean 'CliffWalk-v0'"),
        ("missing.txt", "missing.txt: No such file"),
        ("CartPole-v1", "finite observation space"),
        ("CliffWalk-v0 -a sarza", "Did you mean 'sarsa'"),
        ("CliffWalk-v0 -a missing.py:Mine", "missing.py: No such file"),
        ("CliffWalk-v0 -a sarsa -a q-learning", "takes one --agent"),
        ("CliffWalk-v0 -a value-iteration", "gridrl solve"),
        ("CliffWalk-v0 --render --no-masks", "cannot go with"),
        ("CliffWlk-v0 --debug", "Did you mean"),
        ("FrozenLake-v1 -e is_slippery=no", "is_slippery must be true or false"),
        ("CliffWalk-v0 --alpha 2", "from 0 to 1"),
        ("CliffWalk-v0 --alpha nan", "alpha must be a number"),
        ("CliffWalk-v0 --alpha 0,5", "decimal point"),
        ("CliffWalk-v0 --alpha 1 --set alpha=0.5", "given twice"),
        ("CliffWalk-v0 --epsilon linear:1:0.1", "linear:START:END:OVER"),
        ("CliffWalk-v0 --lam 0.5", "QLearning setting 'lam'"),
        ("CliffWalk-v0 --episodes 2.5", "not a whole number"),
        ("CliffWalk-v0 --episodes 1e30", "200,000,000"),
        ("CliffWalk-v0 --seed -1", "seed"),
        ("CliffWalk-v0 -e slp=0.1", "Did you mean 'slip'"),
        ("CliffWalk-v0 -e slip", "NAME=VALUE"),
        ("CliffWalk-v0 -e max_episode_steps=0", "max_episode_steps must be"),
        ("CliffWalk-v0 --out run.png", "must end in .npz"),
        ("CliffWalk-v0 --record run.mp4", "must end in .gif"),
    ],
)
def test_bad_input_gets_one_message(gridrl, words, message):
    ended = gridrl(f"train {words}", fails=True)
    assert message in ended.err and ended.err.count("Error:") == 1 and not ended.out
