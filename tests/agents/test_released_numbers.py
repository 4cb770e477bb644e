"""A built-in algorithm gives the same numbers for a seed in every release.

Running this file records the numbers of whichever gridrl is installed.
"""

import hashlib
import json
from pathlib import Path

import gymnasium as gym
import pytest

import gridrl_envs
from gridrl_agents import ALGORITHMS, Exponential, Linear, Visits, train

RECORDED = Path(__file__).parents[1] / "data" / "released_numbers.json"
FIRST_RELEASE = sorted(path.stem for path in Path(__file__).parent.glob("format_1/*.npz"))
ENVS = {
    "slippery cliff": lambda: gridrl_envs.make("CliffWalkTextbook-v0", slip=0.1, max_episode_steps=60),
    "changing maze": lambda: gridrl_envs.make("BlockingMaze-v0"),
    "masked taxi": lambda: gym.make(next(name for name in gym.registry if name.startswith("Taxi"))),
}
SETTINGS = {
    "softmax": {"temperature": Linear(2.0, 0.2, over=1500, unit="steps"), "q0": 1.0},
    "visits": {"alpha": Visits(power=0.7), "epsilon": Visits(1.0, 0.05, power=0.5)},
    "bonus": {"bonus": 0.5, "temperature": Visits(2.0, 0.1), "gamma": 0.9},
    "falling": {"alpha": Exponential(0.9, 0.1, decay=0.9), "epsilon": Linear(1.0, 0.1, over=20)},
    "behaviour": {"behaviour": "uniform"},
}
CASES = [(name, "defaults", env) for name in FIRST_RELEASE for env in ENVS]
CASES += [(name, "visits", "slippery cliff") for name in FIRST_RELEASE]
CASES += [
    (name, settings, "masked taxi" if settings == "bonus" else "slippery cliff")
    for name in ("q-learning", "expected-sarsa", "n-step-sarsa", "off-policy-monte-carlo")
    for settings in ("softmax", "bonus", "falling", "behaviour")
]


def digest(name, settings, env):
    agent = ALGORITHMS[name]()
    changes = {key: value for key, value in SETTINGS.get(settings, {}).items() if key in agent.settings}
    if name == "off-policy-monte-carlo":
        changes.pop("alpha", None)
    numbers = hashlib.sha256()
    for seed in (0, 1, 2):
        run = train(agent.replace(**changes), ENVS[env](), steps=3000, seed=seed)
        for table in (run.v if run.q is None else run.q, run.returns, run.lengths):
            numbers.update(table.tobytes())
    return numbers.hexdigest()[:16]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=", ".join)
def test_tables_and_returns_are_the_same_bit_for_bit(case):
    assert digest(*case) == json.loads(RECORDED.read_text())[", ".join(case)]


if __name__ == "__main__":
    RECORDED.write_text(json.dumps({", ".join(case): digest(*case) for case in CASES}, indent=1) + "\n")
