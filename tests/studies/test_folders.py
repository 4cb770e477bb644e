"""A study's folder, Ctrl-C and kill -9."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from gridrl_agents import (
    QLearning,
    Sarsa,
    StudyFolderError,
    StudyInterrupted,
    StudyWarning,
    load_study,
    study,
)
from gridrl_agents.studies import plan

AGENTS = {"sarsa": Sarsa(alpha=0.5), "q": QLearning(alpha=0.5)}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(plan, "START_STEPS", 1)
    monkeypatch.setattr(plan, "PAUSE_STEPS", 1)


def run(folder, **changes):
    given = {"agents": AGENTS, "env": gym.make("CliffWalk-v0"), "runs": 48, "episodes": 30} | changes
    return study(**given, folder=folder)


def interrupt_at(share):
    sent = []

    def progress(done):
        if done >= share and not sent:
            sent.append(signal.raise_signal(signal.SIGINT))

    return progress


@pytest.mark.parametrize("keep", ["summary", "curves", "episodes", "tables"])
def test_an_interrupted_study_carries_on_to_the_same_results(tmp_path, keep):
    options = {"keep": keep, "metrics": {"q/max": lambda run: run.q.max()}, "checkpoints": 10}
    with pytest.raises(StudyInterrupted) as stopped:
        run(tmp_path, progress=interrupt_at(0.3), workers=2, **options)
    partial, whole = stopped.value.study, run(None, **options)
    assert not partial.complete and "Unfinished" in str(partial)
    assert load_study(tmp_path).table() == partial.table()
    assert np.array_equal(partial["q"].measure(), whole["q"].measure()[partial["q"].seeds])
    written = {file: file.stat().st_ino for file in tmp_path.glob("parts/*.npz")}

    for result in (run(tmp_path, workers=1, **options), load_study(tmp_path)):
        assert result.complete and str(result) == str(whole)
        assert result["q"].baselines() == whole["q"].baselines()
        for name in whole["q"].measures:
            assert np.array_equal(result["q"].measure(name), whole["q"].measure(name))
        for name in whole["q"].curves:
            assert np.array_equal(result["q"].curve(name).high, whole["q"].curve(name).high)
    assert written and all(file.stat().st_ino == inode for file, inode in written.items())


def test_a_study_stopped_before_every_agent_has_run_still_shows_itself(tmp_path):
    with pytest.raises(StudyInterrupted) as stopped:
        run(None, grid={"alpha": np.linspace(0.1, 1, 10)}, workers=1, progress=interrupt_at(0.01))
    partial = stopped.value.study
    assert min(results.runs for results in partial.values()) == 0
    assert "Unfinished" in str(partial)
    assert partial._repr_png_().startswith(b"\x89PNG")
    assert partial.to_csv(tmp_path / "runs.csv").read_text().count("\n") > 1
    assert all(difference.n for difference in partial.differences())


def scaled(factor):
    return gym.wrappers.TransformReward(gym.make("CliffWalk-v0"), lambda reward: reward * factor)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({}, {"seed": 1}, "first_seed"),
        ({}, {"agents": AGENTS | {"q": QLearning(alpha=0.4)}}, "alpha is 0.5 there, not 0.4"),
        ({}, {"agents": {"other": QLearning()}}, "it has sarsa, q too"),
        ({}, {"agents": {"q": QLearning(alpha=0.5, q0=np.ones((48, 4)))}}, "q0 is 0.0 there"),
        ({}, {"env": gym.make("CliffWalk-v0", slip=0.1)}, "CliffWalk-v0/"),
        ({}, {"env": gym.make("CliffWalk-v0", max_episode_steps=9)}, "time_limit"),
        ({"env": scaled(1)}, {"env": scaled(2)}, "now gives mean_return"),
        (
            {"metrics": {"m": lambda run: run.q.max()}},
            {"metrics": {"m": lambda run: run.q.min()}},
            "now gives m ",
        ),
    ],
)
def test_a_folder_refuses_a_different_study(tmp_path, first, second, words):
    common = {"runs": 2, "episodes": 2, "workers": 1}
    kept = run(tmp_path, **common | first).table()
    with pytest.raises(StudyFolderError, match=words):
        run(tmp_path, **common | second)
    assert run(tmp_path, **common | first).table() == kept


def test_a_metric_that_keeps_notes_does_not_lock_its_own_folder(tmp_path):
    seen = []
    options = {"runs": 2, "checkpoints": 30, "metrics": {"m": lambda run: seen.append(run.seed) or 1}}
    assert run(tmp_path, **options).table() == run(tmp_path, **options).table()


class Unseeded:
    def act(self, s):
        return secrets.randbelow(4)

    def learn(self, *transition):
        pass


def test_a_learner_that_is_not_reproducible_carries_on_only_if_asked(tmp_path):
    options = {"agents": Unseeded, "runs": 2, "workers": 1, "score": False}
    kept = run(tmp_path, **options).table()
    with pytest.raises(StudyFolderError, match="verify=False"):
        run(tmp_path, **options)
    assert run(tmp_path, verify=False, **options).table() == kept
    with pytest.raises(StudyFolderError, match="episodes is 30"):
        run(tmp_path, verify=False, episodes=3, **options)


def test_two_studies_cannot_share_a_folder(tmp_path):
    def intrude(_):
        with pytest.raises(StudyFolderError, match="another study is running"):
            run(tmp_path, agents=QLearning(alpha=0.9))

    assert run(tmp_path, progress=intrude).table() == load_study(tmp_path).table()


class Clumsy:
    def act(self, s):
        return 1 / 0

    learn = act


def test_a_study_that_gave_nothing_leaves_its_folder_free_for_the_mended_one(tmp_path):
    with pytest.raises(AttributeError):
        run(tmp_path, runs=2, metrics={"m": lambda run: run.qq.max()})
    with pytest.raises(RuntimeError, match="every run failed"):
        run(tmp_path, runs=2, workers=1, agents=Clumsy)
    mended = run(tmp_path, runs=2, metrics={"m": lambda run: run.q.max()})
    with pytest.raises(ZeroDivisionError):  # but a later failure takes nothing away
        run(tmp_path, runs=2, metrics={"m": lambda run: run.q.max()}, progress=lambda _: 1 / 0)
    assert load_study(tmp_path).table() == mended.table()


def test_a_study_with_no_seed_carries_on_with_the_one_it_drew(tmp_path):
    first, second = (run(tmp_path, runs=2, seed=None)["q"].seeds for _ in range(2))
    assert np.array_equal(first, second)


def test_a_folder_that_cannot_be_written_is_noticed_before_training(tmp_path):
    (tmp_path / "file").write_text("")
    shares = []
    with pytest.raises(OSError, match="file"):
        run(tmp_path / "file" / "study", progress=shares.append)
    assert not shares


def test_damage_is_reported_on_loading_and_mended_by_running_again(tmp_path):
    whole = run(tmp_path)
    part = tmp_path / "parts" / "1-0.npz"
    part.write_bytes(part.read_bytes()[:-100])
    with pytest.raises(StudyFolderError, match=r"1-0\.npz is damaged"):
        load_study(tmp_path)
    run(tmp_path)
    assert np.array_equal(load_study(tmp_path)["q"].returns, whole["q"].returns)
    for text, words in (("{", "damaged"), ('{"format": 1}', "damaged"), ('{"format": 99}', "upgrade")):
        (tmp_path / "study.json").write_text(text)
        with pytest.raises(StudyFolderError, match=words):
            load_study(tmp_path)
    with pytest.raises(FileNotFoundError, match="holds no study"):
        load_study(tmp_path / "parts")


def test_format_1_stays_readable(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "study")
    assert json.loads((folder / "study.json").read_text())["format"] == 1
    results = load_study(folder).one("q", alpha=0.5)
    assert results.returns.shape == (2, 30)
    assert np.array_equal(results.returns, 1 - results.lengths)  # each step costs 1, but for the last
    assert results.measure("greedy_value").tolist() == [-2, -2]
    assert results.metric("optimal_share").shape == (2, 3)
    assert results.baselines()["optimal"] == -2


def assert_same(result, fresh):
    assert list(result) == list(fresh) and str(result) == str(fresh)
    for name, results in fresh.items():
        assert sorted(result[name].measures) == sorted(results.measures)
        for measure in results.measures:
            np.testing.assert_allclose(result[name].measure(measure), results.measure(measure), rtol=1e-12)
        for curve in results.curves:
            np.testing.assert_allclose(result[name].curve(curve).high, results.curve(curve).high, atol=1e-9)


@pytest.mark.parametrize("options", [{"keep": "curves"}, {"episodes": None, "steps": 300}])
def test_a_folder_grows_by_only_the_new_work(tmp_path, options):
    trained = []
    options = options | {"metrics": {"m": lambda run: trained.append(run.seed) or 1}, "checkpoints": []}
    run(tmp_path, agents={"q": AGENTS["q"]}, runs=10, **options)
    larger = {"runs": 13, "grid": {"q": {"alpha": [0.5, 0.2]}}} | options
    trained.clear()
    grown = run(tmp_path, verify=False, **larger)
    assert len(trained) == 3 + 13 + 13
    trained.clear()
    run(tmp_path, **larger)
    assert 3 <= len(trained) <= 9  # the first, the best and the worst of each
    fresh = run(None, **larger)
    assert_same(grown, fresh)
    assert_same(
        run(tmp_path, agents={"sarsa": AGENTS["sarsa"]}, runs=5, **options),
        run(None, agents={"sarsa": AGENTS["sarsa"]}, runs=5, **options),
    )
    assert_same(load_study(tmp_path), fresh)


def test_a_refused_study_leaves_the_folder_as_it_was(tmp_path):
    run(tmp_path, env=scaled(1), runs=2, episodes=2, workers=1)
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*")}
    with pytest.raises(StudyFolderError, match="now gives"):
        run(tmp_path, env=scaled(100), runs=4, episodes=2, workers=1)
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.*")} == before


def test_tables_as_settings_are_told_apart(tmp_path):
    low, high = np.zeros((48, 4)), np.full((48, 4), 5.0)
    result = run(tmp_path, agents=QLearning(), runs=2, grid={"q0": [low, high]})
    assert (
        result.one(q0=high).returns.tolist()
        == run(None, agents=QLearning(q0=5), runs=2).one().returns.tolist()
    )
    assert load_study(tmp_path).one(q0=low).name == result.one(q0=low).name != result.one(q0=high).name
    run(tmp_path / "one", agents=QLearning(q0=low), runs=2)
    with pytest.raises(StudyFolderError, match="q0 is"):
        run(tmp_path / "one", agents=QLearning(q0=high), runs=2, verify=False)


def test_format_1_grows_and_keeps_its_runs_where_their_scores_mean_the_same(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("format_1_discounted"), tmp_path / "study")
    before = {file: file.stat().st_ino for file in folder.glob("parts/*")}
    options = {"env": gym.make("GridWorld-v0", layout=["S..G"], gamma=0.9), "runs": 5, "episodes": 10}
    assert_same(run(folder, **options), run(None, **options))
    assert_same(load_study(folder), run(None, **options))
    assert before and all(file.stat().st_ino == inode for file, inode in before.items())


def test_format_1_is_redone_and_set_aside_where_its_scores_mean_something_else(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "study")
    before = load_study(folder)
    options = {"agents": {"q": QLearning()}, "env": gym.make("GridWorld-v0", layout=["S..G"]), "runs": 3}
    options |= {"grid": {"alpha": [0.5]}, "metrics": "optimal_share", "checkpoints": 10}
    with pytest.warns(StudyWarning, match="earlier-1"):
        grown = run(folder, **options)
    assert_same(load_study(folder), run(None, **options))
    assert_same(load_study(folder / "earlier-1"), before)
    assert (before.one().scoring.limit, grown.one().scoring.limit) == (None, 1000)


SCRIPT = """
import os, pathlib, signal, sys, warnings
import gymnasium as gym
from gridrl_agents import NotCompiledWarning, QLearning, StudyInterrupted, study

warnings.simplefilter("ignore", NotCompiledWarning)
env = gym.make("CliffWalk-v0", slip=0.1)
env = gym.wrappers.TransformReward(env, float) if sys.argv[2] == "foreign" else env
runs, episodes = (48, 800) if sys.argv[2] == "foreign" else (1200, 3000)
parts = lambda: len(list(pathlib.Path(sys.argv[1]).glob("parts/*.npz")))
before, ending = parts(), sys.argv[3]

def end_after_two_parts(done):
    global ending
    if ending and parts() >= before + 2:
        if ending == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        os.killpg(os.getpid(), signal.SIGINT)  # a terminal sends it to the workers too
        ending = ""

try:
    options = {"keep": "curves", "workers": 2, "folder": sys.argv[1], "progress": end_after_two_parts}
    study(QLearning(), env, runs=runs, episodes=episodes, **options)
except StudyInterrupted as stopped:
    print("kept", stopped.study.one().runs)
"""


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("kind", ["compiled", "foreign"])
def test_a_study_survives_ctrl_c_and_kill_9(tmp_path, kind):
    def printed(folder, ending=""):
        """The pipes close only once no worker is left behind."""
        command = [sys.executable, "-c", SCRIPT, tmp_path / folder, kind, ending]
        done = subprocess.run(command, capture_output=True, start_new_session=True, timeout=300, check=False)
        return done.stdout, done.stderr

    assert printed("broken", "ctrl-c") == (b"kept %d\n" % load_study(tmp_path / "broken").one().runs, b"")
    printed("broken", "kill")
    assert not load_study(tmp_path / "broken").complete

    for folder in ("broken", "whole"):
        assert printed(folder) == (b"", b"")
    broken, whole = (load_study(tmp_path / folder).one() for folder in ("broken", "whole"))
    assert np.array_equal(broken.curve().low, whole.curve().low)
    assert np.array_equal(broken.measure(), whole.measure())
