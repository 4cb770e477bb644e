import csv
import re
import signal
import socket
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gridrl_envs
from gridrl_agents import QLearning, Sarsa, load_study, study, train
from gridrl_agents.cli import comparing, terminal
from gridrl_agents.studies import plan

SMALL = "compare CliffWalk-v0 --runs 30 --episodes 20"


def rows_of(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def interrupting_bar(label):
    """Presses Ctrl-C once, as soon as some work is done."""
    presses = [signal.SIGINT]
    return nullcontext(lambda share: share and presses and signal.raise_signal(presses.pop()))


def test_a_grid_gives_the_librarys_study_with_figures_and_csv(gridrl):
    command = f"{SMALL} -a sarsa -a q-learning,epsilon=0.2 --alpha 0.1,0.5 --seed 3 --out grid"
    text = gridrl(f"{command} --rescore").out
    assert "optimum -12" in text and "Best settings" in text and "fresh seeds" in text
    agents = {"sarsa": Sarsa(), "q-learning epsilon=0.2": QLearning(epsilon=0.2)}
    env = gridrl_envs.make("CliffWalk-v0")
    expected = study(agents, env, runs=30, episodes=20, seed=3, grid={"alpha": [0.1, 0.5]})
    written = {row["name"]: float(row["mean_return"]) for row in rows_of("grid/summary.csv")}
    assert written == pytest.approx({name: each.returns.mean() for name, each in expected.items()})
    assert len(rows_of("grid/runs.csv")) == 120
    assert all(Image.open(f"grid/{name}.png").width > 500 for name in ("curves", "sensitivity"))

    fresh = {row["name"]: float(row["mean_return"]) for row in rows_of("grid/rescored/summary.csv")}
    assert fresh == pytest.approx({name: each.returns.mean() for name, each in expected.rescore().items()})

    Path("grid/runs.csv").write_text("edited")
    assert "Kept" in gridrl(command).out and Path("grid/runs.csv").read_text() == "edited"
    assert "different study" in gridrl(f"{SMALL} --out grid", fails=True).err
    assert "sarsa alpha=0.5 30" in gridrl("show grid --no-picture").out


def test_grids_for_one_agent_and_for_the_env(gridrl):
    command = f"{SMALL} -a sarsa,alpha=0.1,0.5,epsilon=0.2 -a q-learning --set env.slip=0,0.2 --out grid"
    assert "Best settings by final return" in gridrl(f"{command} --measure final_return").out
    saved = load_study("grid")
    assert len(saved) == 6 and len(saved.best()) == 4
    run = train(
        Sarsa(alpha=0.5, epsilon=0.2), gridrl_envs.make("CliffWalk-v0", slip=0.2), episodes=20, seed=4
    )
    assert np.array_equal(saved["sarsa epsilon=0.2 alpha=0.5 env.slip=0.2"].returns[4], run.returns)


def test_a_folder_that_grows_gets_new_files_and_keeps_the_old(gridrl):
    command = "compare CliffWalk-v0 -a sarsa --alpha 0.1,0.5 --episodes 5 --out grid --rescore"
    gridrl(f"{command} --runs 3")
    gridrl(f"{command} --runs 5")
    assert [len(rows_of(f"grid/{name}runs.csv")) for name in ("earlier-results-1/", "")] == [6, 10]
    assert load_study("grid/rescored-2").one().seeds.tolist() == [5, 6, 7, 8, 9]


def test_ctrl_c_keeps_the_finished_runs_and_the_study_goes_on(gridrl, monkeypatch):
    monkeypatch.setattr(plan, "START_STEPS", 1)  # many batches
    whole = gridrl(SMALL).out
    assert "q-learning minus sarsa" in whole
    with monkeypatch.context() as patch:
        patch.setattr(terminal, "progress_bar", interrupting_bar)
        assert "compare-interrupted.csv" in gridrl(SMALL, fails=True).err
        assert gridrl(f"{SMALL} --out kept", fails=True).code == 130
    assert 0 < len(rows_of("compare-interrupted.csv")) < 60 and not load_study("kept").complete
    assert gridrl(f"{SMALL} --out kept --workers 1").out.startswith(whole)


def test_a_grid_too_large_to_draw_still_gives_its_csv(gridrl, monkeypatch):
    monkeypatch.setattr("gridrl_agents.views.axes.MOST_LINES", 1)
    assert "Left out" in gridrl(f"{SMALL} --alpha 0.1,0.5 --out grid").out
    assert len(rows_of("grid/summary.csv")) == 4


@pytest.mark.slow
def test_a_new_maze_for_each_run(gridrl):
    gridrl("compare RandomMaze-v0 -a sarsa --world-per-run --runs 3 --episodes 5 --out mazes")
    third = train(Sarsa(), gridrl_envs.make("RandomMaze-v0", seed=2), episodes=5, seed=2)
    assert np.array_equal(load_study("mazes")["sarsa"].returns[2], third.returns)


@pytest.mark.slow
@pytest.mark.parametrize("others", ["", "-a sarsa"])
def test_a_rule_that_always_fails_shows_its_line(gridrl, others):
    Path("rule.py").write_text(
        "from gridrl_agents import Agent\n"
        "class Swapped(Agent):\n"
        "    def learn(self, s, a, reward, next_s, terminated):\n"
        "        self.update(a, s, reward)\n"
    )
    assert 'rule.py", line 4' in gridrl(f"{SMALL} -a rule.py {others}", fails=True).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--alpha 0.1,2", "from 0 to 1"),
        ("--alpha 0.1,0.1", "both be called"),
        ("-a sarsa -a sarsa", "given twice"),
        ("-a sarsa,alpha=0.5 --alpha 0.1,0.2", "not as a list"),
        ("--lam 0.5", "setting 'lam'"),
        ("--workers 0", "workers"),
        ("--metric valu_error", "Did you mean 'value_error'"),
        ("--rescore", "needs a grid"),
        ("--measure final_retrun", "Did you mean 'final_return'"),
        ("--set env.slip=0,2", "slip"),
        ("-a td0 --policy optimal --set env.slip=0,0.5", "that of one env"),
        ("-a td0,policy=optimal --set env.slip=0,0.5", "that of one env"),
    ],
)
def test_bad_input(gridrl, words, message):
    assert message in gridrl(f"{SMALL} {words}", fails=True).err


@pytest.mark.slow
def test_a_dask_scheduler_gives_the_same_table(gridrl, monkeypatch):
    from distributed import LocalCluster

    quiet = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    # Even with no dashboard a scheduler serves status pages, by default on every interface.
    quiet["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **quiet) as cluster:
        assert gridrl(f"{SMALL} --scheduler {cluster.scheduler_address}").out == gridrl(SMALL).out
    monkeypatch.setattr(comparing, "CONNECT_SECONDS", 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "cannot reach" in gridrl(f"{SMALL} --scheduler {address}", fails=True).err


@pytest.mark.slow
def test_the_demo_shows_the_textbook_result_and_can_be_run_twice(gridrl):
    text = gridrl("demo").out
    online = dict(reversed(re.findall(r"(Q-learning|Sarsa) 200 (\S+) ±", text)))  # of the first table
    assert float(online["Sarsa"]) > float(online["Q-learning"]) + 5
    assert "greedy path (13 steps)" in text and "optimum -12" in text and "optimum 0.34868" in text
    assert 15 <= int(re.search(r"loops in (\d+) of 200", text)[1]) <= 50
    assert int(re.search(r"away from the goal in (\d+)", text)[1]) > 0
    assert "gridrl-demo-2" in gridrl("demo --runs 1").out
    assert len(list(Path().glob("gridrl-demo*/*.png"))) == 8
