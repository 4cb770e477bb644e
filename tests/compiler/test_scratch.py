"""A rule's arrays lie in slots that are used again, or in memory of our own, which must never show."""

import gc
import mmap
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import gridrl_envs  # noqa: F401
from gridrl_agents import Agent, study, train


class Hoarder(Agent):
    def scaled(self, s, factor):
        return self.q[s] * factor + 1

    def learn(self, s, a, reward, next_s, terminated):
        kept = [self.scaled(s, k) for k in range(3)]  # all from one place, and all alive
        previous = self.scaled(next_s, 0.5)
        for _ in range(2):
            current = previous[::-1] + kept[1]
            previous = current - previous
        long = np.arange(60 + self.t % 10) * 0.5  # sometimes too long for a slot
        self.update(s, a, reward + 0.01 * (previous[a] + kept[0][a] - kept[2][a] + long[-1] + long[0]))


def test_arrays_that_are_alive_together_keep_their_own_values():
    env = gym.make("CliffWalk-v0")
    compiled, plain = (train(Hoarder(), env, steps=500, debug=debug) for debug in (False, True))
    assert compiled.compiled and np.array_equal(compiled.q, plain.q)


@pytest.mark.slow
def test_runs_that_take_turns_and_threads_keep_theirs():
    env = gym.make("CliffWalk-v0")
    many = study(Hoarder(), env, runs=40, steps=500, keep="tables", workers=2).one()
    assert np.array_equal(many.q[31], train(Hoarder(), env, steps=500, seed=31, debug=True).q)


@pytest.mark.slow
@pytest.mark.parametrize("size", [4, 5000])
def test_an_array_in_an_error_outlives_its_run(size):
    class Complains(Agent):
        def learn(self, s, a, reward, next_s, terminated):
            raise KeyError(np.zeros(size + s - s) + 7)

    with pytest.raises(KeyError) as caught:
        train(Complains(), gym.make("CliffWalk-v0"), steps=1)
    (array,) = caught.value.args
    del caught
    gc.collect()
    filler = [np.ones(2312) for _ in range(50)]  # these would take the place of slots that were freed
    assert array.tolist() == [7] * size and all(each.all() for each in filler)


class Spender(Agent):
    """Makes about 50 kB of arrays a step, in NumPy's functions, in a list and in numba's own code."""

    def learn(self, s, a, reward, next_s, terminated):
        wide = np.ones((2, 1000 + self.t % 3)) * reward
        parts = [wide.sum(axis=0), np.sort(wide[0]), np.concatenate((wide[0], wide[1]))]
        self.update(s, a, parts[self.t % 3][a] + self.q[next_s : next_s + 1].min(axis=0).max())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the size of the process from /proc")
def test_large_arrays_are_freed():
    def megabytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6

    env = gym.make("CliffWalk-v0")
    compiled, plain = (
        train(Spender(), env, steps=300, compiled=True),
        train(Spender(), env, steps=300, debug=True),
    )
    assert np.array_equal(compiled.q, plain.q)
    before = megabytes()
    train(Spender(), env, steps=20_000)  # losing one array in each step would be 160 MB
    assert megabytes() - before < 50


RAISES_AN_ARRAY = """
import gc, gymnasium as gym, gridrl_envs
from gridrl_agents import Agent, train

class Complains(Agent):
    def learn(self, s, a, reward, next_s, terminated):
        if self.steps == 500:
            raise KeyError(0 * self.q[s] + 7)

train(Complains(), gym.make("CliffWalk-v0"), steps=1, compiled=True)
gc.collect()
try:
    train(Complains(), gym.make("CliffWalk-v0"), steps=1000)
except KeyError as error:
    print(error.args[0].tolist())
"""


@pytest.mark.slow
def test_a_rule_from_the_disk_cache_can_raise_an_array(tmp_path):
    (script := tmp_path / "rule.py").write_text(RAISES_AN_ARRAY)
    for _ in range(2):
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        printed = subprocess.check_output([sys.executable, script], env=variables, text=True)
        assert printed.strip() == "[7.0, 7.0, 7.0, 7.0]"
