"""Whole processes, against the imports that they cannot do without."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from race import Side, race

GRIDRL = shutil.which("gridrl", path=Path(sys.executable).parent)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the peers have their bytecode, as an installed gridrl does


def process(name: str, *command: str, cache: Path | None = None, cold: bool = False) -> Side:
    def run() -> int:
        with tempfile.TemporaryDirectory() as folder:
            env = os.environ | ({"NUMBA_CACHE_DIR": folder if cold else str(cache)} if cache else {})
            return subprocess.run(command, cwd=folder, env=env, stdout=subprocess.DEVNULL).returncode

    return Side(name, run, lambda code: (1, code))


def importing(modules: str) -> Side:
    return process(f"`import {modules}`", sys.executable, "-c", f"import {modules}")


if __name__ == "__main__":
    rule = {"truth": 0, "at_most": True}
    race("`import gridrl_envs`", importing("gridrl_envs"), [importing("gymnasium")], 1.3, **rule)
    race("`gridrl --help`", process("gridrl", GRIDRL, "--help"), [importing("gymnasium")], 2, **rule)
    with tempfile.TemporaryDirectory() as cache:
        for state, target in (("warm", 3), ("cold", 10)):
            side = process("gridrl", GRIDRL, "train", "CliffWalk-v0", cache=Path(cache), cold=state == "cold")
            work = f"`gridrl train CliffWalk-v0`, cache {state}"
            race(work, side, [importing("gymnasium, numba")], target, **rule)
