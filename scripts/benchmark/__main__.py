"""Times gridrl beside its peers: `python scripts/benchmark [GROUP ...]`. See docs/performance.md.

If the peers are missing, they are installed into .venv-benchmark in the checkout.
"""

import argparse
import importlib.util
import os
import platform
import subprocess
import sys
import venv
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).resolve().parent
RACES = [
    "jax_races",
    "python_races",
    "env_races",
    "everyday_races",
    "level_races",
    "solver_races",
    "tabulate_races",
    "startup_races",
    "rule_races",
]
TABLES = {"wide": "wide", "growth": "growth"}  # these have no peer
GROUPS = {name.removesuffix("_races"): name for name in RACES} | TABLES
PEERS = ["jax", "envpool", "minigrid", "quantecon", "mdpsolver", "tqdm", "pandas"]


def python_with_peers() -> str:
    if all(importlib.util.find_spec(name) for name in [*PEERS, "bettermdptools", "gridrl_agents"]):
        return sys.executable
    checkout = HERE.parents[1]
    folder = checkout / ".venv-benchmark"
    python = str(folder / ("Scripts" if os.name == "nt" else "bin") / "python")
    if not (folder / "ready").exists():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-e", checkout, *PEERS], check=True)
        # Its pins would bring an old NumPy and a second pygame, neither of which its learners need.
        subprocess.run([python, "-m", "pip", "install", "-q", "--no-deps", "bettermdptools"], check=True)
        (folder / "ready").touch()
    return python


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; by default the races")
    groups = parser.parse_args().groups or list(GROUPS)[: len(RACES)]
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"no group is called {unknown.pop()!r}; choose from {', '.join(GROUPS)}")
    python = python_with_peers()
    if python != sys.executable:
        return subprocess.run([python, HERE, *groups]).returncode

    names = ["gridrl", "numba", "numpy", "gymnasium", *PEERS[:-2], "bettermdptools"]
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(", ".join(f"{name} {version(name)}" for name in names), end="\n\n")
    if set(groups) - set(TABLES):
        print("| Work | gridrl | Peer | Its figure | Ratio | Target |\n" + "|---" * 6 + "|", flush=True)
    # A process for each group, so that no peer's threads or flags slow another's rows.
    return max(subprocess.run([python, HERE / f"{GROUPS[group]}.py"]).returncode != 0 for group in groups)


if __name__ == "__main__":
    sys.exit(main())
