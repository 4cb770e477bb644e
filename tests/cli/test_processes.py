import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gridrl_agents import load

SCRIPTS = Path(__file__).parents[2] / "scripts"
HEADLESS = {k: v for k, v in os.environ.items() if k not in ("SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY")}
GRIDRL = ("-m", "gridrl_agents")


def python(folder, *words):
    command = [sys.executable, *words]
    return subprocess.run(command, cwd=folder, env=HEADLESS, capture_output=True, text=True, timeout=170)


def imported_by(folder, *words):
    ended = python(folder, "-X", "importtime", *GRIDRL, *words)
    assert ended.returncode == 0, ended.stderr
    return {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}


def test_help_loads_no_heavy_library(tmp_path):
    loaded = imported_by(tmp_path, "--help")
    assert "typer" in loaded and not loaded & {"gymnasium", "numpy", "numba", "matplotlib", "rich"}


@pytest.mark.slow
def test_train_loads_nothing_for_pictures(tmp_path):
    loaded = imported_by(tmp_path, "train", "CliffWalk-v0")
    assert "numba" in loaded  # which imports scipy.linalg itself
    assert not loaded & {"matplotlib", "pygame", "PIL", "scipy.sparse", "scipy.stats"}


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar_and_ctrl_c_saves_the_run(tmp_path):
    screen, terminal = pty.openpty()
    command = [sys.executable, *GRIDRL, "train", "CliffWalk-v0", "--episodes", "1e8", "--out", "run.npz"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env=HEADLESS | {"TERM": "xterm"},
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        os.close(terminal)
        try:
            shown = b""
            while b"Training" not in shown:
                shown += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            while b"To go on" not in shown:
                shown += os.read(screen, 4096)
            assert process.wait(60) == 130
        finally:
            process.kill()
            os.close(screen)
    assert 0 < load(tmp_path / "run.npz").episodes < 1e8


@pytest.mark.slow
@pytest.mark.parametrize("words", [["watch"], ["play"], ["train", "--render"]])
def test_no_display_points_to_record(tmp_path, words):
    ended = python(tmp_path, *GRIDRL, *words, "CliffWalk-v0")
    assert ended.returncode == 1 and "--record" in ended.stderr and "Traceback" not in ended.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "printed", "files"),
    [
        ("train.py", "Exact value: -12, against an optimum of -12", 3),
        ("cliff_walk.py", "-12 ± 0", 4),
        ("forbidden_grid.py", "Off-policy Q-learning: the greedy policy is worth 3.4868", 15),
    ],
)
def test_the_scripts(tmp_path, script, printed, files):
    ended = python(tmp_path, SCRIPTS / script)
    assert ended.returncode == 0 and printed in ended.stdout, ended.stderr
    assert len(list(tmp_path.glob("*/*"))) == files


@pytest.mark.slow
@pytest.mark.parametrize("words", [["CliffWlk-v0"], ["Taxi"], ["--episodes", "-1"]])
def test_the_training_script_refuses_bad_input(tmp_path, words):
    ended = python(tmp_path, SCRIPTS / "train.py", *words)
    assert ended.returncode == 2 and "Traceback" not in ended.stderr and not list(tmp_path.iterdir())
