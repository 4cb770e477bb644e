"""Finished work survives Ctrl-C and late errors, and replaces nobody else's."""

import errno
import shlex
import signal
import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import gridrl_envs
from gridrl_agents import Experience, QLearning, Run, collect, load, train
from gridrl_agents.cli import summary, terminal
from gridrl_agents.cli.keeping import command_line
from gridrl_agents.training.engine import RecordedDriver

CLIFF = gridrl_envs.make("CliffWalk-v0")


@pytest.fixture
def meanwhile(monkeypatch):
    """Has something happen in the middle of a command's work."""

    def arrange(event):
        monkeypatch.setattr(terminal, "progress_bar", lambda label: nullcontext(lambda share: event()))

    return arrange


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def test_the_command_printed_after_ctrl_c_finishes_the_run(gridrl, meanwhile):
    meanwhile(ctrl_c)
    ended = gridrl("train CliffWalk-v0 --steps 5e6", fails=True)
    assert ended.code == 130 and 0 < load("QLearning-interrupted.npz").steps < 5e6
    meanwhile(lambda: None)
    gridrl(ended.err.partition("To go on: gridrl ")[2])
    assert np.array_equal(load("QLearning-interrupted.npz").q, train(QLearning(), CLIFF, steps=5_000_000).q)


def test_ctrl_c_keeps_the_moves_and_the_fit(gridrl, meanwhile):
    meanwhile(ctrl_c)
    assert gridrl("collect CliffWalk-v0 --steps 1e7", fails=True).code == 130
    kept = Experience.load("experience.csv")  # the first chunk of steps
    assert 0 < len(kept) < 20_000 and kept == collect("uniform", CLIFF, steps=len(kept))
    ended = gridrl("fit experience.csv CliffWalk-v0 --out fit.npz", fails=True)
    assert 0 < load("fit.npz").steps <= RecordedDriver.work and "--resume" not in ended.err


def test_a_recording_that_fails_keeps_the_run(gridrl, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("gridrl_agents.viewer.record", fail)
    for command in ("train", "watch"):
        gridrl(f"{command} CliffWalk-v0 --episodes 5 --record a.gif --out {command}.npz", fails=True)
        assert load(f"{command}.npz").episodes == 5


@pytest.mark.parametrize("command", ["train CliffWalk-v0 --out a.npz", "collect CliffWalk-v0 --out a.csv"])
def test_a_name_taken_during_the_work_is_left_alone(gridrl, meanwhile, command):
    path = Path(command.split()[-1])
    meanwhile(lambda: path.write_text("another's"))
    assert f"Wrote a-2{path.suffix}" in gridrl(f"{command} --episodes 5").out
    assert path.read_text() == "another's" and Path(f"a-2{path.suffix}").stat().st_size > 100


def test_a_full_disk_sends_the_run_to_the_temporary_folder(gridrl, monkeypatch, tmp_path):
    def save_if_room(run, path, save=Run.save):
        if not path.is_absolute():
            raise OSError(errno.ENOSPC, "No space left on device")
        save(run, path)

    monkeypatch.setattr(Run, "save", save_if_room)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    ended = gridrl("train CliffWalk-v0 --episodes 5 --out run.npz", fails=True)
    (spare,) = tmp_path.glob("gridrl-*/run.npz")
    assert "cannot write run.npz: No space" in ended.err and str(spare) in ended.err
    assert load(spare).episodes == 5


def test_a_failure_in_the_summary_keeps_the_run(gridrl, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(summary, "score", fail)
    assert "Wrote QLearning-interrupted.npz" in gridrl("train CliffWalk-v0 --episodes 5", fails=True).out
    assert load("QLearning-interrupted.npz").episodes == 5


def test_a_runs_folder_names_a_policy(gridrl):
    train(QLearning(), CLIFF, episodes=500).save("results/run.npz")
    assert "mean return of -12" in gridrl("collect CliffWalk-v0 --policy results --episodes 2").out


def test_the_command_to_go_on_is_quoted_for_the_systems_shell():
    words = ["gridrl", "--resume", r"C:\runs\a.npz", "--out", r"C:\My runs\R&D.npz"]
    assert command_line(words, "win32") == r'gridrl --resume C:\runs\a.npz --out "C:\My runs\R&D.npz"'
    assert shlex.split(command_line(words, "linux")) == words
