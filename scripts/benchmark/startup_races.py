"""Whole processes, against the imports that they cannot do without."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from race import Side, against_the_clock, race

GRIDRL = shutil.which("gridrl", path=Path(sys.executable).parent)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the peers have their bytecode, as an installed gridrl does
EDIT = """
import gymnasium as gym, gridrl_envs, random
from gridrl_agents import Agent, train

BONUS = random.random() * 1e-6  # so that no compiled code is on disk yet

class Mine(Agent):
    def learn(self, s, a, reward, next_s, terminated):
        future = 0.0 if terminated else self.q[next_s].max()
        self.q[s, a] += self.alpha * (reward + BONUS + self.gamma * future - self.q[s, a])

assert train(Mine(alpha=0.5), gym.make("CliffWalk-v0"), episodes=500).compiled
"""


def process(name: str, *command: str, cache: Path | None = None, cold: bool = False) -> Side:
    def run() -> int:
        with tempfile.TemporaryDirectory() as folder:
            env = os.environ | ({"NUMBA_CACHE_DIR": folder if cold else str(cache)} if cache else {})
            return subprocess.run(command, cwd=folder, env=env, stdout=subprocess.DEVNULL).returncode

    return Side(name, run, lambda code: (1, code))


def importing(modules: str) -> Side:
    return process(f"`import {modules}`", sys.executable, "-c", f"import {modules}")


def three_times(side: Side) -> list[float]:
    seconds, codes = zip(*(side.measure() for _ in range(3)), strict=True)
    assert not any(codes)
    return list(seconds)


def edit_in_this_process() -> float:
    began = time.perf_counter()
    exec(EDIT, {"__name__": "__main__"})
    return time.perf_counter() - began


if __name__ == "__main__":
    rule = {"truth": 0, "at_most": True}
    race("`import gridrl_envs`", importing("gridrl_envs"), [importing("gymnasium")], 1.3, **rule)
    race("`gridrl --help`", process("gridrl", GRIDRL, "--help"), [importing("gymnasium")], 2, **rule)
    with tempfile.TemporaryDirectory() as cache:
        for state, target in (("warm", 3), ("cold", 10)):
            side = process("gridrl", GRIDRL, "train", "CliffWalk-v0", cache=Path(cache), cold=state == "cold")
            work = f"`gridrl train CliffWalk-v0`, cache {state}"
            race(work, side, [importing("gymnasium, numba")], target, **rule)
        work, edited = "editing a rule and training 500 episodes", process("", sys.executable, "-c", EDIT)
        against_the_clock(f"{work}, new process", three_times(edited), 1.4)
        against_the_clock(f"{work}, warm process", [edit_in_this_process() for _ in range(6)][1:], 0.65)
        demo = process("", GRIDRL, "demo", cache=Path(cache), cold=True)
        against_the_clock("`gridrl demo`, cache cold", three_times(demo), 9)
