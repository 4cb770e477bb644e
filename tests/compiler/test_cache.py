"""The cache of compiled code is never a reason to fail, or to run the wrong code."""

import os
import subprocess
import sys
from types import FunctionType

import numba
import pytest

from gridrl_envs.jit import kernel


def double(x):
    return 2 * x


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Gives the kernel as a new process would find it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return lambda: kernel(FunctionType(double.__code__, globals()))


def was_cached(compiled, x=3):
    assert compiled(x) == 2 * x
    return bool(compiled.stats.cache_hits)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-50],
        lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:],
    ],
)
def test_a_damaged_entry_is_compiled_again_and_replaced(fresh, tmp_path, damage):
    assert not was_cached(fresh())
    (entry,) = tmp_path.rglob("*.nbc")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [was_cached(fresh()), was_cached(fresh())] == [False, True]


def test_an_entry_is_not_taken_for_another_processors_or_types(fresh, tmp_path, monkeypatch):
    was_cached(fresh())
    (ours,) = tmp_path.rglob("*.nbc")
    with monkeypatch.context() as patch:
        patch.setattr(type(fresh().targetctx.codegen()), "magic_tuple", lambda self: ("another", "processor"))
        assert not was_cached(fresh())
    assert not was_cached(fresh(), 0.25)
    for other in set(tmp_path.rglob("*.nbc")) - {ours}:
        ours.write_bytes(other.read_bytes())
        assert not was_cached(fresh())


def test_a_cache_that_cannot_be_written_costs_only_time(fresh, tmp_path):
    was_cached(fresh())
    (entry,) = tmp_path.rglob("*.nbc")
    entry.unlink()
    entry.mkdir()
    assert not was_cached(fresh())


WITHOUT_JIT = """
import gymnasium as gym, gridrl_envs, gridrl_agents as rl
env, many = gym.make("CliffWalk-v0", slip=0.1), gym.make_vec("CliffWalk-v0", 3, slip=0.1)
many.reset(seed=0)
print(rl.train(rl.Sarsa(), env, episodes=5).returns, [many.step([1, 2, 0])[0].tolist() for _ in range(9)])
print(rl.study(rl.Sarsa(), env, runs=2, episodes=3)["Sarsa"].returns)
print(round(rl.solve(gym.make("RandomMaze-v0", size=31, slip=0.1)).start_value, 6))
"""


@pytest.mark.slow
def test_everything_runs_with_numba_switched_off():
    def output(**variables):
        command = [sys.executable, "-c", WITHOUT_JIT]
        return subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, check=True).stdout

    assert output(NUMBA_DISABLE_JIT="1") == output()


TRAINING = """
import sys, gymnasium as gym, gridrl_envs, gridrl_agents as rl
print(rl.train(rl.QLearning(), gym.make("CliffWalk-v0"), episodes=5).returns)
print(*sorted({"numba.np.arraymath", "scipy.linalg"} & set(sys.modules)))
"""
LINKING = """
import numpy as np
from gridrl_envs.jit import kernel

def with_hash(x):
    return hash("text") != x

def with_lapack(x):
    return np.linalg.solve(np.eye(2) * x, np.ones(2))[0] + np.correlate(np.ones(3), np.ones(3))[0]

for function in with_lapack, with_hash:
    compiled = kernel(function)
    print(compiled(4), len(compiled.stats.cache_hits))
"""


def cold_and_warm(script, folder):
    """The lines that a script prints with an empty cache, and then with the cache that it left."""
    (path := folder / "script.py").write_text(script)
    env = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    return [subprocess.check_output([sys.executable, path], env=env, text=True).splitlines() for _ in "12"]


@pytest.mark.slow
def test_cached_code_is_loaded_without_the_parts_of_numba_that_compile(tmp_path):
    cold, warm = cold_and_warm(TRAINING, tmp_path)
    assert cold[0] == warm[0]
    assert (cold[1], warm[1]) == ("numba.np.arraymath", "")


@pytest.mark.slow
def test_cached_code_still_finds_all_that_it_links_to(tmp_path):
    assert cold_and_warm(LINKING, tmp_path) == [["3.25 0", "True 0"], ["3.25 1", "True 1"]]
